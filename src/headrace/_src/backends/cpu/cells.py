"""Machine code for cells.

Cells that never leave their function live in its frame. Those that it is given stay locked from
its start, and their numbers have copies in registers: a write goes to both, so memory is right
whenever anything else looks, and the copies are loaded again after anything else may have run.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from headrace._src.backends.cpu import tensor_slots
from headrace._src.backends.cpu.arrays import Array, Buffer, Lazy, Scalar, Storage
from headrace._src.backends.cpu.tensor_slots import TensorSlot
from headrace._src.core import shapes
from headrace._src.core.errors import FailedPreconditionError
from headrace._src.ir import types
from headrace._src.ir.nodes import Effect, Function, Op, Value
from headrace._src.ir.types import contents_of, role_of
from headrace._src.kernel.code import Variable
from headrace._src.kernel.values import Val
from headrace._src.prims.cells import NewCells, Read, Write
from headrace._src.prims.control import Notice, While
from headrace._src.prims.pipelines import Holding, Peek
from headrace._src.prims.schedules import Schedule
from headrace._src.runtime import blocks, schedules, structs, threads
from headrace._src.runtime.handles import NO_VALUE
from headrace._src.runtime.records import is_inline, record_of

if TYPE_CHECKING:
    from headrace._src.backends.cpu.lowering import Lowering

Cell = tuple[Value, int]
_MOST_COPIES = 64  # More would not stay in registers, and each is loaded again in many places.


def _local_cells(function: Function) -> set[Value]:
    made = {op.results[0] for op in function.walk() if op.primitive is NewCells}
    made -= set(function.results)
    for op in function.walk():
        made -= set(op.operands[1:] if op.primitive in (Read, Write, Peek) else op.operands)
        made -= {value for region in op.regions for value in region.results}
    return made


def may_synchronise(op: Op) -> bool:
    """Whether other threads, Python or unknown code may run during an op."""
    if op.primitive in (Read, Write):
        return _is_locked_late(op.operands[0])
    return (
        op.primitive in (While, Notice)
        or bool(op.primitive.effects_of(op) & Effect.HOST)
        or not op.primitive.can_lower(op)
    )


def _is_given(value: Value) -> bool:
    return value.op is None and isinstance(value.region, Function)


def _is_locked_late(value: Value) -> bool:
    return role_of(value.type.dtype) == types.VARIABLE and not _is_given(value)


class Cells:
    def __init__(self, k: Lowering, function: Function) -> None:
        self.k = k
        self.function = function
        self.local = _local_cells(function)
        self._captures = set(function.parameters[function.argument_count :])
        self._local_places: dict[Value, list[TensorSlot]] = {}
        self._given: dict[Value, Array] = {}
        self._copies: dict[Cell, Variable] = {}
        self.pinned: list[Val] = []

    def lock_given(self) -> None:
        """At the function's start."""
        k = self.k
        self._lock_for_schedules()
        for op in self.function.walk():
            record = op.operands[0] if op.primitive in (Read, Write, Holding) else None
            if record is None or not _is_given(record):
                continue
            if record not in self._given:
                array = self._given[record] = k.frame.values[record]
                if k.takes_locks:
                    k.check(array.value != 0, NO_VALUE, error=FailedPreconditionError)
                    if op.primitive is Holding or role_of(record.type.dtype) == types.VARIABLE:
                        k.require(k.call(threads.hold, k.context, array.value))
            is_number = op.primitive is Read and is_inline(op.results[0].type)
            if is_number and len(self._copies) < _MOST_COPIES:
                kind = k.lane_type(op.results[0].type.dtype)
                self._copies[record, op.attrs["field"]] = Variable(k.code, kind)
        self.reload()

    def _lock_for_schedules(self) -> None:
        """Which Variables their kernels use is data, like the rest of a schedule."""
        k, found = self.k, [op for op in self.function.walk() if op.primitive is Schedule]
        for op in found:
            table = k.calls.launch_table(op.attrs["number"])
            outcome = k.call(schedules.hold_all, k.context, table, k.arguments)
            k.check(outcome != schedules.MISSING, NO_VALUE, error=FailedPreconditionError)
            k.require(outcome == schedules.HELD)

    def reload(self, only: Any = None) -> None:
        for (record, field), copy in self._copies.items():
            if only is None or only((record, field)):
                copy.value = self._place(record, self._given[record], field).read().value

    def _may_alias(self, a: Cell, b: Cell) -> bool:
        if a[1] != b[1] or a[0].type != b[0].type:
            return False
        distinct = a[0] in self.local or b[0] in self.local or {a[0], b[0]} <= self._captures
        return a[0] is b[0] or not distinct

    def _place(self, value: Value, record: Array, field: int) -> TensorSlot:
        if value in self.local:
            return self._local_places[value][field]
        layout = record_of(contents_of(value.type.dtype))
        payload = self.k.call(structs.payload, record.value)
        place = TensorSlot.in_record(payload, layout.types[field], layout.positions[field])
        place.length, place.has_all_dims = self.k.length, False  # The static ones are there.
        return place

    def before(self, op: Op, operands: Sequence[Array]) -> None:
        """Secures what is borrowed from the cells that an op, or those inside it, may change."""
        if not op.primitive.regions and not may_synchronise(op):
            return
        borrowed = list(self.k.frame.borrowed_from_cells(operands))
        inside = op.walk() if borrowed else []
        written = [(o.operands[0], o.attrs["field"]) for o in inside if o.primitive is Write]
        synchronises = any(map(may_synchronise, inside))
        for storage, cell in borrowed:
            is_shared = role_of(cell[0].type.dtype) == types.VARIABLE and cell[0] not in self.local
            if (is_shared and synchronises) or any(self._may_alias(cell, w) for w in written):
                self.k.frame.secure(storage)

    def secure_borrowed(self, record: Value, arrays: Sequence[Array]) -> None:
        for storage, cell in list(self.k.frame.borrowed_from_cells(arrays)):
            if cell[0] is record:
                self.k.frame.secure(storage)

    def _open(self, record: Array, field: int) -> tuple[Cell, TensorSlot]:
        k, value = self.k, self.k.op.operands[0]
        if value not in self.local and value not in self._given:
            k.check(record.value != 0, NO_VALUE, error=FailedPreconditionError)
            if _is_locked_late(value):
                k.require(k.call(threads.hold, k.context, record.value))
                self.reload()
        return (value, field), self._place(value, record, field)

    def new(self, values: Sequence[Array]) -> Array:
        k, result = self.k, self.k.op.results[0]
        layout = record_of(contents_of(result.type.dtype))
        if result in self.local:
            fields = [TensorSlot.in_frame(k, type_, may_be_small=False) for type_ in layout.types]
            self._local_places[result] = fields
            owners = [place.slot for place in fields if place.slot is not None]
            tensor_slots.move_into(k, fields, values)
            # The handle stands for its fields' blocks, which are released when it dies.
            held = [k.frame.own(None, slot) for slot in owners]  # type: ignore[arg-type]
            return Scalar(result.type.dtype, k.literal(0, result.type.dtype), sources=held)
        return k.calls.new_record(layout, values, result.type.dtype)

    def peek(self, record: Array, field: int) -> Array:
        place = self._place(self.k.op.operands[0], record, field)
        return place.read(functools.partial(Storage, parents=record.sources))

    def read(self, record: Array, field: int) -> Array:
        cell, place = self._open(record, field)
        if cell in self._copies:
            return Scalar(place.type.dtype, self._copies[cell].value)
        changes = role_of(record.dtype) != types.BOX
        array = place.read(
            lambda block: Storage(block, None, record.sources, cell if changes else None)
        )
        if isinstance(array, Buffer) and changes:
            array.content_of = cell, place
        return array

    def write(self, record: Array, field: int, value: Array) -> list[Array]:
        k = self.k
        cell, place = self._open(record, field)
        if place.owner is None:
            place.describe(value)
            if cell in self._copies:
                self._copies[cell].value = value.value
            self.reload(lambda other: other != cell and self._may_alias(cell, other))
            return []
        held = getattr(value, "content_of", None)
        if held and held[0] == cell and value.storage and value.storage.cell == cell:
            return []
        keeps_shape = shapes.is_static(place.type.shape) or place.length is not None
        overwrites = bool(place.type.shape) and keeps_shape
        overwrites &= not value.dtype.is_handle and (isinstance(value, Lazy) or not value.storage)
        self.secure_others(cell, value.skewed if overwrites else frozenset())
        if overwrites:
            self._overwrite(place, value)
            k.note("in place")
        else:
            old = place.block()
            tensor_slots.move_into(k, [place], [value])
            k.call(blocks.release, k.context, old)
        return []

    def secure_others(self, cell: Cell, also: frozenset[Storage] = frozenset()) -> None:
        """Before a cell changes: secures the blocks that later ops, and `also`, borrow from it."""
        borrowed = [storage for storage, _ in self.k.frame.borrowed_from_cells()]
        for storage in dict.fromkeys([*borrowed, *sorted(also, key=lambda s: s.number)]):
            if storage.cell is not None and self._may_alias(storage.cell, cell):
                self.k.frame.secure(storage)

    def _overwrite(self, place: TensorSlot, value: Array) -> None:
        k = self.k
        old = place.read()
        assert old.storage is not None
        data = k.code.variable(old.data)
        is_shared = ~k.call(blocks.is_unique, old.storage.block)
        with k.code.when(is_shared, likely=False):
            block = k.new_block(value.dtype, value.size)
            data.value = k.call(structs.payload, block)
            place.owner[0] = block
        target = Buffer(value.dtype, old.dims, data.value)
        k.copy(value, target)
        with k.code.when(is_shared, likely=False):
            place.describe(target)
            k.call(blocks.release, k.context, old.storage.block)

    def writes_back(self, x: Array) -> Any:
        """The cell and place that `x` is borrowed from, if the next op stores the result there."""
        held, following = getattr(x, "content_of", None), self.k.following
        if not held or not x.storage or x.storage.cell != held[0] or following is None:
            return None
        stores = following.primitive is Write and following.operands[1] is self.k.op.results[0]
        return (
            held
            if stores and (following.operands[0], following.attrs["field"]) == held[0]
            else None
        )
