"""Which blocks a function owns, and when it lets go of them.

Each owned block has a slot in one array on the stack, null while empty. So after a failure
anywhere, releasing every slot cleans up.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from headrace._src.backends.cpu.arrays import Array, Storage
from headrace._src.backends.cpu.elements import BLOCK
from headrace._src.backends.cpu.live_values import LiveValues, reachable
from headrace._src.kernel.values import Val
from headrace._src.runtime import blocks

if TYPE_CHECKING:
    from headrace._src.backends.cpu.lowering import Lowering


class Frame:
    def __init__(self, k: Lowering) -> None:
        self.k = k
        self.slots = k.code.stack(BLOCK)
        self.slot_count = 0
        self.values = LiveValues()
        self.owned: dict[Storage, None] = {}  # Those that the current region must release.

    def finish(self) -> None:
        """Sizes and clears the slots, now that their number is known."""
        self.k.code.resize(self.slots, self.slot_count)
        with self.k.code.in_prologue():
            self.k.code.fill_bytes(self.slots, 0, 8 * self.slot_count)

    def new_slot(self) -> int:
        self.slot_count += 1
        return self.slot_count - 1

    def own(self, block: Val, slot: int | None = None, is_sole: bool = False) -> Storage:
        """Takes over a reference. With a `slot`, the block is there already."""
        storage = Storage(block, slot)
        storage.is_sole = is_sole
        if slot is None:
            storage.slot = self.new_slot()
            self.slots[storage.slot] = block
        self.owned[storage] = None
        return storage

    def secure(self, storage: Storage) -> None:
        """Turns a borrowed reference into one of the function's own."""
        self.k.call(blocks.retain, storage.block)
        storage.slot, storage.parents, storage.cell = self.new_slot(), (), None
        self.slots[storage.slot] = storage.block
        self.owned[storage] = None
        self.values.orphan(storage)

    def borrowed_from_cells(self, also: Iterable[Array] = ()) -> Iterator[tuple[Storage, Any]]:
        for storage in _in_order(self.values.from_cells | reachable(also)):
            if storage.cell is not None:
                yield storage, storage.cell

    def release_dead(self, keep: Iterable[Array] = ()) -> None:
        unheld = itertools.filterfalse(self.values.holders.__contains__, self.owned)
        for storage in _in_order(set(unheld) - reachable(keep)):
            del self.owned[storage]
            block = self.slots[storage.slot] if storage.block is None else storage.block
            self.slots[storage.slot] = 0
            self.k.call(blocks.release, self.k.context, block)

    def release_slots(self, start: int = 0) -> None:
        """After a failure: releases whatever the slots from `start` on may hold."""
        if self.slot_count > start:
            self.k.call(
                blocks.release_all, self.k.context, self.slots + start, self.slot_count - start
            )

    def is_last_holder(self, storage: Storage | None) -> bool:
        """Whether the op being lowered may take this reference for itself."""
        return storage in self.owned and storage not in self.values.holders


def _in_order(storages: set[Storage]) -> list[Storage]:
    """Sets iterate in any order, and the same IR should give the same code."""
    return sorted(storages, key=lambda storage: storage.number)
