"""Snapshots of the Variables, tables, random streams and iterators that a call can reach."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from headrace._src.core.dtypes import DType
from headrace._src.data.iterator_state import states
from headrace._src.data.iterator_state.catalog import Catalog
from headrace._src.data.iterator_state.writing import dataset_of
from headrace._src.data.stages.shuffling import EPOCHS
from headrace._src.ir import types
from headrace._src.runtime.handles import Handle
from headrace._src.tensor.box import Tensor


def reachable(tensors: Iterable[Tensor]) -> tuple[list[Handle], list[Handle]]:
    """The cells and the iterators behind some tensors."""
    found: dict[str | None, dict[int, Handle]] = {types.VARIABLE: {}, types.ITERATOR: {}}

    def visit(handle: Handle, dtype: DType) -> None:
        role = types.role_of(dtype)
        if role not in found or handle.identity in found[role]:
            return
        found[role][handle.identity] = handle
        if role == types.ITERATOR:
            visit_dataset(dataset_of(handle))

    def visit_dataset(dataset: Handle) -> None:
        for held in Catalog(dataset).handles.values():
            visit(*held)

    for tensor in tensors:
        role = types.role_of(tensor.dtype)
        for handle in filter(None, tensor._concrete("a comparison").flat if role else ()):
            visit_dataset(handle) if role == types.DATASET else visit(handle, tensor.dtype)
    return list(found[types.VARIABLE].values()), list(found[types.ITERATOR].values())


def is_users(cells: Handle) -> bool:
    """Whether they are a Variable or a table, and not random state."""
    return type(cells) is Handle and cells.holds_only_data and cells.dtype is not EPOCHS


class Snapshot:
    """It holds arrays, not copies: nothing is updated in place while another holds it."""

    def __init__(self, cells: Iterable[Handle], iterators: Iterable[Handle]) -> None:
        self.positions = {
            iterator: states.save_iterator(iterator, for_checkpoint=False) for iterator in iterators
        }
        self.values: dict[Handle, list[np.ndarray]] = {each: each.fields() for each in cells}

    def include(self, cells: Handle) -> None:
        """Adds cells that are about to change."""
        if cells not in self.values:
            self.values[cells] = cells.fields()

    def again(self) -> Snapshot:
        return Snapshot(self.values, self.positions)

    def restore(self) -> None:
        for iterator, position in self.positions.items():
            states.prepare_iterator(iterator, position)()
        # Two handles may be of the same cells. Then the earlier has the older values.
        for cells, fields in reversed(self.values.items()):
            for field, value in enumerate(fields):
                cells.store(field, value)
