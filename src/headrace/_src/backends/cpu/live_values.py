"""The values that later ops still use, and the blocks that those keep alive."""

from __future__ import annotations

from collections.abc import Iterable

from headrace._src.backends.cpu.arrays import Array, Storage
from headrace._src.ir.nodes import Value


def reachable(arrays: Iterable[Array]) -> set[Storage]:
    found: set[Storage] = set()
    for array in arrays:
        found |= array.sources
    pending = [storage for storage in found if storage.parents]
    while pending:
        parents = set(pending.pop().parents) - found
        found |= parents
        pending += parents
    return found


class LiveValues:
    """It counts the holders of each block, so an op costs the same however many values live."""

    def __init__(self) -> None:
        self.arrays: dict[Value, Array] = {}
        self.holders: dict[Storage, int] = {}  # Only those that have any.
        self.from_cells: set[Storage] = set()  # Those of them that began as borrowed from a cell.
        self._parents: dict[Storage, tuple[Storage, ...]] = {}  # As they were counted.

    def copy(self) -> LiveValues:
        twin = LiveValues()
        vars(twin).update({name: held.copy() for name, held in vars(self).items()})
        return twin

    def __getitem__(self, value: Value) -> Array:
        return self.arrays[value]

    def __setitem__(self, value: Value, array: Array) -> None:
        self._hold(array.sources)
        self.forget([value])
        self.arrays[value] = array

    def update(self, pairs: Iterable[tuple[Value, Array]]) -> None:
        for value, array in pairs:
            self[value] = array

    def forget(self, values: Iterable[Value]) -> None:
        for value in values:
            if value in self.arrays:
                self._let_go(self.arrays.pop(value).sources)

    def orphan(self, storage: Storage) -> None:
        """It no longer needs its parents, or its cell."""
        self.from_cells.discard(storage)
        self._let_go(self._parents.pop(storage, ()))

    def _hold(self, storages: Iterable[Storage]) -> None:
        for storage in storages:
            count = self.holders[storage] = self.holders.get(storage, 0) + 1
            if count == 1 and storage.cell is not None:
                self.from_cells.add(storage)
            if count == 1 and storage.parents:
                self._parents[storage] = storage.parents
                self._hold(storage.parents)

    def _let_go(self, storages: Iterable[Storage]) -> None:
        for storage in storages:
            self.holders[storage] -= 1
            if not self.holders[storage]:
                del self.holders[storage]
                self.orphan(storage)
