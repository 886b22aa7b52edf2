"""Places that hold a tensor across control flow: a record's field, or what a region yields."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from headrace._src.backends.cpu import elements
from headrace._src.backends.cpu.arrays import Array, Buffer, Scalar, Storage, is_small
from headrace._src.backends.cpu.elements import BLOCK, memory_type
from headrace._src.backends.cpu.live_values import reachable
from headrace._src.ir.types import TensorType
from headrace._src.kernel.types import BYTE, INT, pointer_to
from headrace._src.kernel.values import Val
from headrace._src.prims.stacking import MANY
from headrace._src.runtime import blocks
from headrace._src.runtime.records import Position, is_inline

if TYPE_CHECKING:
    from headrace._src.backends.cpu.lowering import Lowering


class TensorSlot:
    """The addresses of a tensor's parts: its `owner`, and its `content`, which is a number, the
    address of its data followed by its dimensions, or, for a `small` tensor, the data itself."""

    def __init__(
        self,
        type_: TensorType,
        owner: Any,
        content: Any,
        slot: int | None = None,
        small: bool = False,
    ) -> None:
        self.type, self.owner, self.content = type_, owner, content
        self.slot, self.small = slot, small
        self.is_sole = True  # All that was moved into it came with its block's only reference.
        self.has_all_dims = slot is None  # Python reads the static ones too.
        self.length: Val | None = None  # A flat kernel sees any shape as a vector of this length.

    @staticmethod
    def in_record(record: Val, type_: TensorType, position: Position) -> TensorSlot:
        """`record` is the address of a record's payload."""
        owner, offset = position
        return TensorSlot(
            type_,
            None if owner is None else record.moved(8 * owner, pointer_to(BLOCK)),
            None if offset is None else record.moved(offset, pointer_to(BYTE)),
        )

    @staticmethod
    def in_frame(k: Lowering, type_: TensorType, may_be_small: bool = True) -> TensorSlot:
        if is_inline(type_) or (may_be_small and is_small(type_.dtype, type_.shape)):
            count = elements_in(type_)
            return TensorSlot(
                type_, None, k.code.stack(memory_type(type_.dtype), count), small=bool(type_.shape)
            )
        slot = k.frame.new_slot()
        content = k.code.stack(INT, 1 + len(type_.shape)) if type_.shape else None
        return TensorSlot(type_, k.frame.slots + slot, content, slot)

    def _typed(self) -> Val:
        return self.content.to(pointer_to(memory_type(self.type.dtype)))

    def _data(self) -> Val:
        return self.content.to(pointer_to(pointer_to(memory_type(self.type.dtype))))

    def block(self) -> Val:
        return self.owner[0]

    def read(self, storage_for: Any = Storage) -> Array:
        """`storage_for(block)` says how the reader holds the block."""
        dtype, shape = self.type
        if self.small:
            return Buffer(dtype, self.type.dims, self._typed())
        if self.owner is None:
            return Scalar(dtype, elements.from_memory(self._typed()[0], dtype))
        storage = storage_for(self.block())
        if not shape:
            return Scalar(dtype, storage.block, storage)
        if self.length is not None:
            return Buffer(dtype, [self.length], self._data()[0], storage)
        words = self.content.to(pointer_to(INT))
        dims = [words[1 + axis] if dim is None else dim for axis, dim in enumerate(shape)]
        return Buffer(dtype, dims, self._data()[0], storage)

    def adopt(self, k: Lowering) -> Array:
        """Reads a place in the frame, whose block the current region must then release."""
        return self.read(lambda block: k.frame.own(block, self.slot, self.is_sole))

    def hold(self, block: Val, array: Array) -> None:
        self.owner[0] = block
        self.describe(array)

    def describe(self, array: Array) -> None:
        """Stores everything but the owner."""
        if is_inline(self.type):
            self._typed()[0] = elements.to_memory(array.value, array.dtype)
        elif self.type.shape:
            self._data()[0] = array.data
            for axis, dim in enumerate(array.dims if self.length is None else ()):
                if self.has_all_dims or self.type.shape[axis] is None:
                    self.content.to(pointer_to(INT))[1 + axis] = dim


def elements_in(type_: TensorType) -> int:
    count = 1
    for dim in type_.dims:
        count *= dim or 0
    return count


def move_into(
    k: Lowering, places: Sequence[TensorSlot], arrays: Sequence[Array], ends_region: bool = False
) -> None:
    """Gives each place, whose owner is empty or among `arrays`, a reference to its array.

    All are read before any is written, so the arrays may be what the places held before.
    """
    frame = k.frame
    ready = [
        k.dense(array) if place.small else array if place.owner is None else k.on_heap(array)
        for place, array in zip(places, arrays, strict=True)
    ]
    moves: list[tuple[TensorSlot, Array, Any]] = []
    retain = blocks.retain if len(places) < MANY else blocks.retain_apart
    last_holders = {storage: n for n, array in enumerate(ready) for storage in reachable([array])}
    for number, (place, array) in enumerate(zip(places, ready, strict=True)):
        if place.small:
            count = elements_in(place.type)
            whole = array.data.to(pointer_to(memory_type(array.dtype)))
            lanes = count * (2 if array.dtype.is_complex else 1)
            if array.dtype.is_complex:
                whole = whole.to(pointer_to(memory_type(array.dtype.real_dtype)))
            moves.append((place, array, k.code.load(whole, lanes) if count else None))
        elif place.owner is None:
            moves.append((place, array, None))
        else:
            is_last = array.storage is not None and last_holders[array.storage] == number
            moves.append((place, array, _reference(k, place, array, is_last, retain)))
    if ends_region:
        frame.release_dead()
    for place, array, held in moves:
        if place.small:
            if held is not None:
                k.code.store(place.content.to(pointer_to(held.type.wide(1))), held)
            continue
        if held is not None:
            place.owner[0] = held
        place.describe(array)


def _reference(
    k: Lowering, place: TensorSlot, array: Array, is_last: bool, retain: Any
) -> Val | None:
    """A reference to an array's block for the place; None if it has that very one."""
    block = array.storage.block if isinstance(array, Buffer) and array.storage else array.value
    storage = array.storage
    if storage is None or not is_last or not k.frame.is_last_holder(storage):
        k.call(retain, block)
        place.is_sole = False
        if storage is not None:
            storage.is_sole = False
        return block
    place.is_sole &= storage.is_sole
    del k.frame.owned[storage]
    if storage.slot == place.slot:
        return None
    k.frame.slots[storage.slot] = 0
    return block
