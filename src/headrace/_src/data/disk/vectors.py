"""Many elements as a few vectors, so that Python is called once for them all.

Each tensor of the element has two vectors: all its values, and its unknown dimensions.
"""

from __future__ import annotations

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.data.engine.columns import Column, room
from headrace._src.data.engine.computed import Tensors
from headrace._src.data.engine.element_buffer import ElementBuffer
from headrace._src.data.engine.structure import Structure
from headrace._src.ir.types import INDEX, TensorType
from headrace._src.prims.reductions import Reduce
from headrace._src.prims.strings import CountBytes
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.conversion import cast
from headrace._src.tensor.shaping import Dim

NUMBERS = INDEX.with_shape([None])
_BYTES_BESIDES = 16  # Counted for each tensor and string, so that empty ones fill a chunk too.


def _vector(type_: TensorType) -> TensorType:
    return type_.with_shape([None])


def _taken_apart(array: np.ndarray) -> list[np.ndarray]:
    return [array.reshape(-1), np.array(array.shape, np.int64)]


def _put_together(values: np.ndarray, shape: np.ndarray) -> list[np.ndarray]:
    return [values.reshape(shape.tolist())]


def _bytes_in(x: Tensor) -> Dim:
    count = shaping.product(shaping.dims_of(x))
    if x.dtype is not dtypes.string:
        return _BYTES_BESIDES + count * x.dtype.size
    lengths = cast(bind(CountBytes, shaping.flatten(x)), dtypes.int64)
    return (count + 1) * _BYTES_BESIDES + bind(Reduce, lengths, axes=(0,), kind="sum")


class VectorLayout:
    """Elements are kept in `ElementBuffer` of the `ranked` types, and joined into `vectors`.

    If it `copies` them out again, an element that is kept does not keep all the others alive.
    """

    def __init__(self, structure: Structure, copies: bool = False) -> None:
        self._types, self._copies = structure.types, copies
        # A tensor of unknown rank is kept as two: its values and its shape.
        pairs = ([t] if t.shape is not None else [_vector(t), NUMBERS] for t in self._types)
        self.ranked = [type_ for pair in pairs for type_ in pair]
        self.vectors = [each for type_ in self.ranked for each in (_vector(type_), NUMBERS)]

    def keep(self, chunk: ElementBuffer, place: Tensor, tensors: Tensors) -> Dim:
        """Puts an element in its place, and gives its size in bytes."""
        ranked: list[Tensor] = []
        for x, type_ in zip(tensors, self._types, strict=True):
            has_rank = type_.shape is not None
            ranked += [x] if has_rank else host_call(_taken_apart, [x], [_vector(type_), NUMBERS])
        chunk.reserve(place + 1)
        chunk.put(place, ranked)
        return sum(map(_bytes_in, ranked))

    def joined(self, chunk: ElementBuffer, count: Tensor) -> list[Tensor]:
        """The vectors of the first `count` elements."""
        vectors = []
        for cell, type_ in zip(chunk.columns, self.ranked, strict=True):
            column = Column(shaping.block(cell.get(), [0], [count]), type_)
            values = column.rows if column.is_stacked else column.joined(shaping.flatten)[0]
            vectors += [shaping.flatten(values), column.shapes()]
        return vectors

    def element(
        self, vectors: Tensors, place: Tensor, offsets: Tensors
    ) -> tuple[list[Tensor], list[Tensor]]:
        """The element at `place`, whose values start at `offsets`, and the next one's offsets."""
        ranked, following = [], []
        for field, (type_, offset) in enumerate(zip(self.ranked, offsets, strict=True)):
            values, table = vectors[2 * field : 2 * field + 2]
            unknown = type_.dims.count(None)
            found = (shaping.row(table, place * unknown + axis) for axis in range(unknown))
            dims = [next(found) if dim is None else dim for dim in type_.dims]
            size, is_static = shaping.product(dims), shapes.is_static(type_.dims)
            start = place * size if is_static else offset
            own = shaping.block(values, [start], [size])
            if self._copies and dims:
                own = shaping.with_block(room([size], own.dtype), own, [0])
            ranked.append(shaping.reshape(own, dims))
            following.append(offset if is_static else offset + size)
        each = iter(ranked)
        tensors = [
            next(each)
            if type_.shape is not None
            else host_call(_put_together, [next(each), next(each)], [type_])[0]
            for type_ in self._types
        ]
        return tensors, following
