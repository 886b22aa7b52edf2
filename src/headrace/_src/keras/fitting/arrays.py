"""Batches of arrays. Keras would build and trace a dataset for them in every call."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import Any

import keras
import numpy as np
from keras.src.trainers.data_adapters import array_slicing

from headrace._src.core import devices, dtypes, trees
from headrace._src.core.protocols import StagedIterator
from headrace._src.core.specs import TensorSpec
from headrace._src.data.engine.structure import Structure, normalized, parts_of
from headrace._src.ops.creation import range as range_
from headrace._src.ops.elementwise import minimum
from headrace._src.ops.indexing import gather
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.variable import Variable


class ArrayBatches:
    """The batches that Keras's adapter of arrays would give, in the same order."""

    def __init__(self, adapter: Any, arrays: Any) -> None:
        count, size = adapter._num_samples, adapter._batch_size
        self._columns = tuple(parts_of(arrays))
        self._structure = _structure_of(*_outline(arrays))
        self._size = convert(size, dtypes.int64)
        self.are_even = count <= size or count % size == 0
        order = range_(count, dtype=dtypes.int64)
        self._order = adapter._tf_shuffle(order) if adapter._shuffle else order

    @staticmethod
    def of(adapter: Any, may_borrow: bool) -> ArrayBatches | None:
        """None for what only Keras's dataset handles, such as sparse or ragged inputs.

        If it `may_borrow`, nothing will change the arrays meanwhile, so they are not copied.
        """
        if adapter._shuffle == "batch" or adapter._num_data_shards > 1:
            return None
        arrays = array_slicing.convert_to_sliceable(adapter._inputs, target_backend="tensorflow")
        leaves = keras.tree.flatten(arrays)
        if any(leaf is None or isinstance(leaf, trees.Composite) for leaf in leaves):
            return None
        arrays = keras.tree.lists_to_tuples(arrays)
        if may_borrow:
            arrays = trees.map_leaves(_borrowed, arrays)
        return ArrayBatches(adapter, normalized(arrays))

    def __iter__(self) -> ArrayIterator:
        with devices.feeding():
            position = Variable(0, trainable=False, dtype=dtypes.int64)
        return ArrayIterator(self._structure, position, self._size, self._order, self._columns)


def _borrowed(array: Any) -> Any:
    if type(array) is not np.ndarray or array.dtype.kind not in "biuf" or not array.flags.carray:
        return array
    dtype = dtypes.BY_NUMPY.get(array.dtype)
    return array if dtype is None else Tensor(array.view(), dtype)


def _outline(arrays: Any) -> tuple[trees.Tree, tuple[Any, ...]]:
    leaves, tree = trees.flatten(arrays)
    return tree, tuple((leaf.dtype, leaf._value.shape[1:]) for leaf in leaves)


@functools.lru_cache(maxsize=64)
def _structure_of(tree: trees.Tree, rows: tuple[Any, ...]) -> Structure:
    return Structure(tree.build(TensorSpec([None, *shape], dtype) for dtype, shape in rows))


class ArrayIterator(trees.Composite, StagedIterator):
    def __init__(
        self,
        structure: Structure,
        position: Variable,
        size: Tensor,
        order: Tensor,
        columns: tuple[Tensor, ...],
    ) -> None:
        self._structure, self._position, self._size = structure, position, size
        self._order, self._columns = order, columns

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        return self._structure, (self._position, self._size, self._order, self._columns)

    def _open_parts(self) -> tuple[Any, ...]:
        return self._order, *self._columns

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> ArrayIterator:
        return cls(static, *parts)

    def _pull(self) -> tuple[Tensor, Any]:
        with devices.feeding():
            start = self._position.read_value()
            count = minimum(self._size, shaping.dims_of(self._order)[0] - start)
            self._position.assign(start + count)
            places = shaping.block(self._order, [shaping.to_dim(start)], [shaping.to_dim(count)])
            # Even rows in order are gathered: a slice would share the memory of a borrowed array.
            rows = [gather(column, places) for column in self._columns]
            return count > 0, self._structure.build(rows)

    def __iter__(self) -> ArrayIterator:
        return self

    def __next__(self) -> Any:
        found, batch = self._pull()
        if not found:
            raise StopIteration
        return batch
