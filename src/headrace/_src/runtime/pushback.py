"""An iterator's push-back buffer: what its pipeline has made for a device, and nobody has used.

It lies in a cell of the iterator, which is null while there is none. `pipelines.advance` empties
it before it asks the pipeline, and until then no function runs with that pipeline inlined.
"""

from __future__ import annotations

import collections
import threading
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from headrace._src.ir import types
from headrace._src.ir.types import BOOL, INDEX, TensorType, object_scalar, role_of
from headrace._src.runtime.handles import Handle
from headrace._src.runtime.records import record_of

FIELD = 3  # After the table, its entries and the dataset.
_PYTHON = TensorType(types.PYTHON)
_FIRST_CELLS = types.handle(types.CELLS, [_PYTHON, INDEX, TensorType(types.handle("any")), _PYTHON])
# The ids of all buffers, so that a program that uses no device has nothing to look up.
in_existence: set[int] = set()
# Held to move a chunk's start. A launch does so without its iterator's lock, which a stager has.
moving = threading.RLock()


class Chunk:
    """Rows `start` to `stop` of a column for each tensor of an element."""

    def __init__(self, columns: Sequence[np.ndarray], stop: int) -> None:
        self.columns = columns
        self.start, self.stop = 0, stop
        self.copies: dict[Any, Any] = {}  # Of columns, on devices.

    @staticmethod
    def of_one(element: Sequence[np.ndarray]) -> Chunk:
        return Chunk([array[None] for array in element], 1)

    def __len__(self) -> int:
        return self.stop - self.start

    def element(self, place: int) -> list[np.ndarray]:
        return [column[self.start + place, ...].copy() for column in self.columns]


Entry = Chunk | BaseException


class _Buffer:
    def __init__(self, element_types: Sequence[TensorType]) -> None:
        self.entries: collections.deque[Entry] = collections.deque()
        self._record = record_of((BOOL, *element_types))
        in_existence.add(id(self))

    def __del__(self, forget: Any = in_existence.discard) -> None:
        forget(id(self))

    def __call__(self, site: int, iterator: Any, *unused: int) -> Any:
        """Compiled code, which has locked the iterator, asks for the results of a `next`.

        It gets an empty record if a device has used up the buffer after all.
        """
        from headrace._src.runtime import bridge

        with moving:
            self._drop_spent()
            first = self.entries[0] if self.entries else None
            if isinstance(first, Chunk):
                reply = bridge.pack_record(self._record, [np.array(True), *first.element(0)])
                first.start += 1
            elif first is None:
                reply = bridge.pack_record(record_of(()), [])
            else:
                self.entries.popleft()
            self._drop_spent()
        if not self.entries:
            bridge.store(iterator, _FIRST_CELLS, FIELD, object_scalar(None))
        if isinstance(first, BaseException):
            raise first
        return reply

    def _drop_spent(self) -> None:
        while self.entries and _is_spent(self.entries[0]):
            self.entries.popleft()


def _is_spent(entry: Entry) -> bool:
    return isinstance(entry, Chunk) and not len(entry)


def entries_of(iterator: Handle) -> list[Entry]:
    """What waits to be read, in order."""
    if not in_existence or role_of(iterator.dtype) not in (types.ITERATOR, types.CELLS):
        return []
    buffer: Any = iterator.seen_as(_FIRST_CELLS).load(FIELD)[()]
    return [entry for entry in list(buffer.entries) if not _is_spent(entry)] if buffer else []


def replace(
    iterator: Handle, element_types: Sequence[TensorType], entries: Iterable[Entry]
) -> None:
    """Makes these the entries. The caller holds the iterator's lock."""
    buffer = _Buffer(element_types)
    buffer.entries.extend(entry for entry in entries if not _is_spent(entry))
    former = entries_of(iterator)
    with moving:  # A loop may still be using a chunk that is dropped here.
        for old in former:
            if isinstance(old, Chunk) and old not in buffer.entries:
                old.start = old.stop
    iterator.seen_as(_FIRST_CELLS).store(FIELD, object_scalar(buffer if buffer.entries else None))
