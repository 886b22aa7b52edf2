"""The values that each line makes in compiled code, and the first eager one that is not there."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Hashable, Sequence

import numpy as np

from headrace._src.backends.cpu.program import Program
from headrace._src.core.sites import Site
from headrace._src.ir.clone import clone_into
from headrace._src.ir.nodes import Function, Region
from headrace._src.ir.primitive import Opaque
from headrace._src.ir.types import role_of
from headrace._src.prims.cells import Write
from headrace._src.prims.control import HostCall
from headrace._src.prims.layout import Constant
from headrace._src.tools.comparison.eager import MOST_BYTES, MOST_VALUES, Event
from headrace._src.tools.comparison.values import agree, difference

_SLACK = 4  # A line has several ops.
_LOOKAHEAD = 256


class _LogIsFull(BaseException):
    """Ends the run. No `except Exception` of the user's takes it."""


def _digest(array: np.ndarray) -> Hashable:
    content = tuple(array.flat) if array.dtype.hasobject else array.tobytes()
    return array.dtype, array.shape, hash(content)


class CompiledLog:
    """Runs a copy of a traced function that hands each op's results to Python."""

    def __init__(self, function: Function, arrays: Sequence[np.ndarray]) -> None:
        self._by_line: dict[Hashable, list[np.ndarray]] = collections.defaultdict(list)
        self._lines = {op.site[:2] for op in function.walk()}
        constants = [op.attrs["value"] for op in function.walk() if op.primitive is Constant]
        self._anywhere = {_digest(x) for x in (*arrays, *constants) if x.dtype != object}
        self._count = self._bytes = 0
        self._is_whole = True
        tapped = Function(function.name, [parameter.type for parameter in function.parameters])
        tapped.argument_count = function.argument_count
        tapped.results = clone_into(tapped, function, tapped.parameters, {})
        self._tap(tapped)
        with contextlib.suppress(Exception, _LogIsFull):  # What it logged until then still counts.
            Program(tapped).run(arrays)

    def _tap(self, region: Region) -> None:
        ops, region.ops = region.ops, []
        for op in ops:
            for inner in op.regions:
                self._tap(inner)
            region.ops.append(op)
            values = op.operands[1:] if op.primitive is Write else op.results
            values = [value for value in values if not role_of(value.type.dtype)]
            if values and op.site.line:
                log = Opaque(functools.partial(self._log, op.site))
                region.add(HostCall, values, {"function": log, "types": ()})

    def _log(self, site: Site, *arrays: np.ndarray) -> tuple[()]:
        for array in arrays:
            self._by_line[site[:2], array.dtype, array.shape].append(array)
            self._anywhere.add(_digest(array))
            self._count, self._bytes = self._count + 1, self._bytes + array.nbytes
        if self._count > _SLACK * MOST_VALUES or self._bytes > _SLACK * MOST_BYTES:
            self._is_whole = False
            raise _LogIsFull
        return ()

    def first_missing(
        self, events: Sequence[Event], tolerance: float | None
    ) -> tuple[Site, str] | None:
        """The line of the first eager value that compiled code did not make there, and how so."""
        starts: dict[Hashable, int] = collections.defaultdict(int)
        strides: dict[Hashable, int] = {}
        visits = collections.Counter((e.site[:2], e.value.dtype, e.value.shape) for e in events)
        for event in events:
            value = event.value
            key = event.site[:2], value.dtype, value.shape
            made = self._by_line.get(key, [])
            nearby = made[starts[key] : starts[key] + _LOOKAHEAD]
            place = next((p for p, x in enumerate(nearby) if agree(value, x, tolerance)), None)
            if place is not None:
                strides[key] = place
                starts[key] += place
            elif _digest(value) in self._anywhere and not (made and value.size == 1):
                continue  # It was made elsewhere, and only named here.
            elif not self._is_whole and len(nearby) < _LOOKAHEAD:
                return None
            elif made:
                # Its counterpart is the last that the line made on this visit.
                stride = strides.get(key) if starts[key] else None
                first = max(len(made) // visits[key], 1) * (1 + (key in strides)) - 1
                other = nearby[min(stride or first, len(nearby) - 1)]
                return event.site, f"{event.what} {difference(value, other, tolerance)}."
            elif event.is_derived and self._was_traced(event):
                return event.site, self._absence(event)
        return None

    def _was_traced(self, event: Event) -> bool:
        """Whether its function was, as against a callback or a generator, which run as Python."""
        lines = {line for _, _, line in event.code.co_lines()}
        return any((event.site.file, line) in self._lines for line in lines)

    def _absence(self, event: Event) -> str:
        if any(key[0] == event.site[:2] for key in self._by_line):  # type: ignore[index]
            kind = f"{event.value.dtype}{list(event.value.shape)}"
            return f"{event.what} is {kind} eagerly, and compiled code makes no such value here."
        return "Only the eager run came to this line."
