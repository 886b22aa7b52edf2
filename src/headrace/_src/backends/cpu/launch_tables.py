"""A program's plans as the tables that `runtime.schedules` runs."""

from __future__ import annotations

import collections
import hashlib
from collections.abc import Sequence

import numpy as np

from headrace._src.backends.cpu import kernel_code
from headrace._src.core.shapes import typical_size
from headrace._src.ir.nodes import Value
from headrace._src.ir.types import VARIABLE, TensorType, role_of
from headrace._src.kernel import jit
from headrace._src.prims.schedules import KernelFunction, Launch, Plan
from headrace._src.runtime import sampling, schedules
from headrace._src.runtime.records import Record, is_inline, record_of

# The site of a kernel is its own, plus this times its launch's number, counted from 1.
SITES_PER_LAUNCH = 1 << 32


class LaunchTables:
    """It keeps the kernels loaded. Those of one `key` have the same content."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        jit.expect(schedules.__name__)
        self.codes = kernel_code.load(_busiest_first(plans))
        self._launch_count = 0
        self._tables = [np.array(self._words(plan), np.int64) for plan in plans]
        self._addresses = np.array([table.ctypes.data for table in self._tables], np.int64)
        self.address: int = self._addresses.ctypes.data
        self.key = hashlib.sha256(np.concatenate(self._tables).tobytes()).hexdigest()

    def _words(self, plan: Plan) -> list[int]:
        outer = plan.operands + plan.results
        made = dict.fromkeys(value for launch in plan.launches for value in launch.results)
        for value in plan.results:
            del made[value]
        inner, record = Record(_types(made)), record_of(_types(outer))
        arguments = record_of(_types(plan.parameters))
        # The record's handles follow the others, so that the frame owns them all.
        start, end = 8 * inner.handles, inner.size + record.size
        offsets = _offsets(made, inner, 0, record.size) | _offsets(outer, record, start, start)
        offsets |= _offsets(plan.parameters, arguments, end, end)
        reach = jit.address_of(sampling.reach) if plan.is_profiled else 0
        handles = inner.handles + record.handles
        used = dict.fromkeys(value for launch in plan.launches for value in launch.operands)
        variables = [offsets[v][0] - end for v in used if role_of(v.type.dtype) == VARIABLE]
        words = [len(variables), len(plan.launches), end + arguments.size, handles, start, end]
        words += reach, *variables
        for launch in plan.launches:
            words += self._row(launch, offsets)
        return words

    def _row(self, launch: Launch, offsets: dict[Value, tuple[int, int]]) -> list[int]:
        self._launch_count += 1
        tensors = launch.operands + launch.results
        dying = [offsets[value][0] for value in launch.dying if not is_inline(value.type)]
        return [
            *(self.codes[launch.kernel.key].entry, self._launch_count * SITES_PER_LAUNCH),
            *(launch.length, launch.place, len(tensors), len(dying)),
            *(offset for value in tensors for offset in offsets[value]),
            *dying,
        ]


def _types(values: Sequence[Value] | dict[Value, None]) -> tuple[TensorType, ...]:
    return tuple(value.type for value in values)


def _offsets(
    values: Sequence[Value] | dict[Value, None], record: Record, owners: int, contents: int
) -> dict[Value, tuple[int, int]]:
    return {
        value: (owners + 8 * (owner or 0), contents + (offset or 0))
        for value, (owner, offset) in zip(values, record.positions, strict=True)
    }


def work_of(launch: Launch) -> int:
    """A guess at the elements that it visits."""
    return max(typical_size(v.shape) for op in launch.ops for v in (*op.operands, *op.results))


def _busiest_first(plans: Sequence[Plan]) -> list[KernelFunction]:
    work: collections.Counter[KernelFunction] = collections.Counter()
    for plan in plans:
        for launch in plan.launches:
            work[launch.kernel] += work_of(launch) * len(launch.ops)
    return [kernel for kernel, _ in work.most_common()]
