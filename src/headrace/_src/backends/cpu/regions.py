"""Machine code for branches, loops and handlers."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from headrace._src.backends.cpu import tensor_slots
from headrace._src.backends.cpu.arrays import Array, Scalar, Storage
from headrace._src.backends.cpu.tensor_slots import TensorSlot
from headrace._src.ir import types
from headrace._src.ir.nodes import Region, Value
from headrace._src.kernel.values import Val
from headrace._src.prims.control import Usually
from headrace._src.runtime import blocks, threads

if TYPE_CHECKING:
    from headrace._src.backends.cpu.lowering import Lowering

# A test of up to this many ops is emitted twice, so that entering the loop needs no safepoint.
_SHORT_TEST = 8


class Regions:
    def __init__(self, k: Lowering) -> None:
        self.k = k

    @contextlib.contextmanager
    def _scope(self, inherited: Sequence[Storage] = ()) -> Iterator[None]:
        """Values from outside outlive it, but for those whose blocks it has `inherited`."""
        frame = self.k.frame
        values, owned = frame.values, frame.owned
        frame.values, frame.owned = values.copy(), dict.fromkeys(inherited)
        yield
        frame.values, frame.owned = values, owned

    def _hand_over(self, dying: Sequence[Value]) -> list[Storage]:
        """What only an op's regions still need is theirs, so they can update it in place."""
        frame, later = self.k.frame, self.k.frame.values.copy()
        later.forget(dying)
        inherited = [storage for storage in frame.owned if storage not in later.holders]
        for storage in inherited:
            del frame.owned[storage]
        return inherited

    def _result_places(self) -> list[TensorSlot]:
        return [TensorSlot.in_frame(self.k, value.type) for value in self.k.op.results]

    def _yield(
        self, region: Region, targets: Sequence[TensorSlot], dying: Sequence[Value] = ()
    ) -> None:
        tensor_slots.move_into(self.k, targets, self.k.run(region, dying), ends_region=True)

    def branch(self, condition: Array, then: Region, otherwise: Region) -> list[Array]:
        k = self.k
        targets, dying, test = self._result_places(), k.dying, k.op.operands[0].op
        likely = True if test and test.primitive is Usually else None
        inherited = self._hand_over(dying)

        def emit(region: Region) -> None:
            with self._scope(inherited):
                self._yield(region, targets, dying)

        k.code.either(condition.value, lambda: emit(then), lambda: emit(otherwise), likely)
        return [place.adopt(k) for place in targets]

    def loop(self, initial: Sequence[Array], condition: Region, body: Region) -> list[Array]:
        k, code, site = self.k, self.k.code, self.k.op
        carried = self._result_places()
        tensor_slots.move_into(k, carried, initial)
        k.frame.release_dead()
        for number, place in enumerate(carried):
            is_buffer = place.slot is not None and bool(place.type.shape)
            place.is_sole &= is_buffer and k.ownership.is_only_updated(site, number)
        sole = [place for place in carried if place.is_sole]
        head, inside, after = code.label(), code.label(), code.label()

        def leave_unless_condition() -> None:
            with self._scope():
                arrays = [place.read() for place in carried]
                k.frame.values.update(zip(condition.parameters, arrays, strict=True))
                (goes_on,) = k.run(condition)
                k.frame.release_dead()
            code.jump_if(~goes_on.value, after)

        is_short = len(condition.ops) <= _SHORT_TEST and not any(o.regions for o in condition.ops)
        code.continue_at(head)
        leave_unless_condition()
        code.continue_at(inside)
        outer_cost, k.static_cost = k.static_cost, 0
        with self._scope():
            arrays = [place.adopt(k) for place in carried]
            k.frame.values.update(zip(body.parameters, arrays, strict=True))
            self._yield(body, carried)
        k.op = site
        for place in sole:
            if not place.is_sole:  # The body has counted on it.
                k.unshared(place.read(), place.hold)
                place.is_sole = True
        if is_short:
            leave_unless_condition()
        k.op = site
        self.poll(1 + k.static_cost // 8)
        k.static_cost = outer_cost
        code.jump(inside if is_short else head)
        code.continue_at(after)
        return [place.adopt(k) for place in carried]

    def poll(self, cost: int) -> None:
        k = self.k
        k.fuel.value -= cost
        with k.code.when(k.fuel.value < 0, likely=False), k.calls.synchronising() as outcome:
            outcome.append(k.call(threads.safepoint, k.context))

    def guard(self, body: Region, handler: Region) -> list[Array]:
        k, code = self.k, self.k.code
        targets, first_slot, after = self._result_places(), k.frame.slot_count, code.label()
        kept = set(k.fusion.free_values[handler])
        dying = [value for value in k.dying if value not in kept]
        inherited = self._hand_over(dying)
        slots = [storage.slot for storage in inherited]
        with k.calls.catching() as caught, self._scope(inherited):
            self._yield(body, targets, dying)
        code.jump(after)
        code.continue_at(caught)
        k.frame.release_slots(first_slot)
        for slot in slots:
            k.call(blocks.release_all, k.context, k.frame.slots + slot, 1)
        error: Val = k.call(threads.take_error, k.context)
        k.require(k.call(threads.take_back, k.context))
        k.cells.reload()
        with self._scope():
            k.frame.values[handler.parameters[0]] = Scalar(types.PYTHON, error, k.frame.own(error))
            self._yield(handler, targets)
        code.continue_at(after)
        return [place.adopt(k) for place in targets]

    def holding(self, record: Array, body: Region) -> Any:
        k, value = self.k, self.k.op.operands[0]
        if value.op is not None or value.region is not k.cells.function:
            k.require(k.call(threads.hold, k.context, record.value))
            k.cells.reload()
        k.cells.pinned.append(record.value)
        results = k.run(body)
        k.cells.pinned.pop()
        k.cells.secure_borrowed(value, results)
        return results
