"""Machine code that leaves the function: failures, host calls, and calls of other functions."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from headrace._src.backends.cpu import tensor_slots
from headrace._src.backends.cpu.arrays import Array, Scalar
from headrace._src.backends.cpu.elements import BLOCK
from headrace._src.backends.cpu.tensor_slots import TensorSlot
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import FailedPreconditionError
from headrace._src.ir.nodes import Function
from headrace._src.ir.types import TensorType
from headrace._src.kernel.code import Variable
from headrace._src.kernel.types import BOOL, BYTE, INT, POINTER, pointer_to
from headrace._src.kernel.values import Val
from headrace._src.runtime import blocks, marshal, pipelines, schedules, stacks, structs, threads
from headrace._src.runtime.handles import NO_VALUE
from headrace._src.runtime.records import Record, record_of

if TYPE_CHECKING:
    from headrace._src.backends.cpu.lowering import Lowering

_DETAILS = 3
_STACK_AFTER_RECURSION = 128 << 10  # For whatever the innermost call does.


class _Catcher:
    """Where failures go. Those that have no exception yet pass through `fault` to get one."""

    def __init__(self, k: Lowering) -> None:
        self.label, self.fault, self.is_used = k.code.label(), k.code.label(), False


class Calls:
    def __init__(self, k: Lowering) -> None:
        self.k = k
        self._catcher = _Catcher(k)
        self._fault = [Variable(k.code, INT) for _ in range(1 + _DETAILS)]

    @contextlib.contextmanager
    def catching(self) -> Iterator[Any]:
        """Failures in this block go to the label that it yields."""
        k, outer = self.k, self._catcher
        self._catcher = catcher = _Catcher(k)
        yield catcher.label
        self._catcher = outer
        with k.code.aside(catcher.fault):
            if catcher.is_used:
                details = k.code.stack(INT, _DETAILS)
                for place, variable in enumerate(self._fault[1:]):
                    details[place] = variable.value
                site = k.site_value(self._fault[0].value)
                k.call(marshal.call_python, k.context, k.linkage, site, 0, details)
                k.code.jump(catcher.label)

    def close(self) -> None:
        for label in (self._catcher.label, self._catcher.fault):
            with self.k.code.aside(label):
                pass

    def require(self, ok: Val) -> None:
        self.k.code.jump_if(~ok.to(BOOL), self._catcher.label, likely=False)

    def check(self, ok: Any, text: str, details: Sequence[Any], error: type[Exception]) -> None:
        k, code = self.k, self.k.code
        ok = code.value(ok, BOOL)
        if ok.known:
            return
        assert len(details) <= _DETAILS
        values = [code.value(detail) for detail in details]
        kinds = "".join(value.type.kind for value in values)
        site = k.add_site(error.__name__, text, kinds)
        failing = code.label()
        code.jump_if(~ok, failing, likely=False)
        with code.aside(failing):
            numbers = [v.to(float).bitcast(INT) if v.type.kind == "f" else v for v in values]
            for variable, number in zip(self._fault, [site, *numbers], strict=False):
                variable.value = number
            self._catcher.is_used = True
            code.jump(self._catcher.fault)

    @contextlib.contextmanager
    def synchronising(self) -> Iterator[list[Val]]:
        """Around a call that may wait, or run Python. Put whether it succeeded in the list."""
        k = self.k
        fuel = k.context.field("fuel")
        fuel[0] = k.fuel.value
        for block in k.cells.pinned:
            block.field("pins")[0] += 1
        outcome: list[Val] = []
        yield outcome
        for block in k.cells.pinned:
            block.field("pins")[0] -= 1
        k.fuel.value = fuel[0]
        for ok in outcome:
            self.require(ok)
        k.cells.reload()

    def new_record(self, layout: Record, values: Sequence[Array], dtype: DType) -> Scalar:
        k = self.k
        block = k.call(blocks.allocate, k.context, layout.size, layout.handles)
        self.require(block)
        record = Scalar(dtype, block, k.frame.own(block))
        tensor_slots.move_into(k, fields_at(k.call(structs.payload, block), layout), values)
        return record

    def _results_in(self, payload: Val, layout: Record) -> list[Array]:
        """Takes over the tensors of a record that is about to go."""
        return self._taken_from(fields_at(payload, layout))

    def _taken_from(self, fields: Sequence[TensorSlot]) -> list[Array]:
        results = [field.read(self.k.frame.own) for field in fields]
        for field in fields:
            if field.owner is not None:
                field.owner[0] = 0
        return results

    def host(self, operands: Sequence[Array]) -> list[Array]:
        """Has Python run the current op."""
        k = self.k
        record = self.new_record(_record(k.op.operands), operands, k.any_handle)
        assert record.storage is not None
        del k.frame.owned[record.storage]
        k.frame.slots[record.storage.slot] = 0
        with self.synchronising() as outcome:
            site = k.site_value(k.add_site())
            reply = k.call(marshal.call_python, k.context, k.linkage, site, record.value, 0)
            outcome.append(reply)
        results = self._results_in(k.call(structs.payload, reply), _record(k.op.results))
        k.call(blocks.release, k.context, reply)
        return results

    def host_once(self) -> list[Array]:
        """Like `host`, for an op without operands or results that only matters the first time."""
        k = self.k
        flags = k.linkage.to(pointer_to(structs.Linkage)).field("has_run")[0].field("data")[0]
        flag = flags + k.module.numbers[k.op]
        with k.code.when(flag[0] == 0, likely=False):
            flag[0] = 1
            self._host_aside([])
        return []

    def _host_aside(self, operands: Sequence[Array]) -> None:
        """`host` on a path of its own, which leaves what the frame owns alone."""
        frame = self.k.frame
        owned, frame.owned = frame.owned, {}
        self.host(operands)
        frame.owned = owned

    def raise_unless(self, ok: Array, details: Sequence[Array]) -> list[Array]:
        k = self.k
        with k.code.when(~ok.value, likely=False):
            self._host_aside([ok, *details])
            self.require(k.code.value(False))
        return []

    def _call(self, enter: Any, arguments: Val) -> list[Array]:
        k, layout = self.k, _record(self.k.op.results)
        results = k.code.stack(BYTE, layout.size)
        with self.synchronising() as outcome:
            outcome.append(enter(k.context, k.linkage, arguments, results))
        return self._results_in(results, layout)

    def launch_table(self, number: int) -> Val:
        kind = pointer_to(pointer_to(schedules.LaunchTable))
        return self.k.code.external_data(schedules.TABLES_SYMBOL, kind)[number]

    def schedule(self, number: int, operands: Sequence[Array]) -> list[Array]:
        k, layout = self.k, _record([*self.k.op.operands, *self.k.op.results])
        table = self.launch_table(number)
        frame = k.call(schedules.new_frame, k.context, table, k.arguments)
        self.require(frame)
        holder = Scalar(k.any_handle, frame, k.frame.own(frame))
        fields = fields_at(k.call(schedules.record_in, table, frame), layout)
        tensor_slots.move_into(k, fields[: len(operands)], operands)
        k.frame.release_dead([holder])  # So that kernels may update the operands in place.
        with self.synchronising() as outcome:
            outcome.append(k.call(schedules.run, k.context, k.linkage, table, frame))
        k.static_cost += threads.FUEL
        return self._taken_from(fields[len(operands) :])

    def through_table(self, function: str, record: Array) -> list[Array]:
        k = self.k
        k.check(record.value != 0, NO_VALUE, error=FailedPreconditionError)
        arguments = k.code.stack(BLOCK)
        arguments[0] = record.value
        return self._call(lambda *given: k.call(getattr(pipelines, function), *given), arguments)

    def recurse(self, callee: Function, arguments: Sequence[Array]) -> list[Array]:
        k = self.k
        has_room = k.call(stacks.has_room, k.context, _STACK_AFTER_RECURSION)
        k.check(has_room, "Recursion is too deep for this thread's stack.", error=RecursionError)
        k.regions.poll(16)
        record = self.new_record(_record(callee.parameters), arguments, k.any_handle)
        name = k.symbol_of(callee)
        return self._call(
            lambda *given: k.code.call_symbol(name, BOOL, given),
            k.call(structs.payload, record.value).to(POINTER),
        )


def _record(values: Sequence[Any]) -> Record:
    types: tuple[TensorType, ...] = tuple(value.type for value in values)
    return record_of(types)


def fields_at(payload: Val, layout: Record) -> list[TensorSlot]:
    payload = payload.to(pointer_to(BYTE))
    return [
        TensorSlot.in_record(payload, *field)
        for field in zip(layout.types, layout.positions, strict=True)
    ]
