"""Makes one tensor out of a column of `Slots`, whose tensors may differ in shape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.control import regions
from headrace._src.core import dtypes, shapes
from headrace._src.core.errors import DataLossError, InvalidArgumentError
from headrace._src.data.engine import element_buffer
from headrace._src.ir.types import INDEX, TensorType
from headrace._src.prims.arithmetic import Maximum
from headrace._src.prims.layout import Room
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check, host_call
from headrace._src.tensor.shaping import Dim


def column_type(type_: TensorType) -> TensorType:
    kept = element_buffer.stored_type(type_)
    return kept.with_shape((None, *kept.dims))


def room(dims: Sequence[Dim], dtype: dtypes.DType) -> Tensor:
    shape, sizes = shaping.split_dims(dims)
    return bind(Room, *sizes, shape=shape, dtype=dtype)


def _unequal(first: Any, other: Any) -> Exception:
    return InvalidArgumentError(
        f"Cannot batch tensors with different shapes: one has {first} where another has {other}. "
        "Use `padded_batch` or `ragged_batch`."
    )


def too_long(found: Any, limit: Any) -> Exception:
    return DataLossError(
        f"Attempted to pad to a smaller size than the input element: a dimension of {found} does "
        f"not fit in {limit}. Cut the element first, or pad to a larger shape."
    )


class Column(NamedTuple):
    """Tensors of `type`, as `element_buffer.stored` gives them, stacked in `rows`."""

    rows: Tensor
    type: TensorType

    @property
    def length(self) -> Dim:
        return shaping.dims_of(self.rows)[0]

    @property
    def is_stacked(self) -> bool:
        return element_buffer.stored_type(self.type) is self.type

    def fold(self, step: Callable[..., Sequence[Tensor]], *start: Tensor) -> Sequence[Tensor]:
        """Replaces the tensors `start` by `step(place, tensor, *them)`, for each tensor."""
        length = self.length

        def advance(place: Tensor, *carried: Tensor) -> list[Tensor]:
            tensor = element_buffer.restored(shaping.row(self.rows, place), self.type)
            return [place + 1, *step(place, tensor, *carried)]

        first, types = [shaping.dim_tensor(0), *start], [INDEX, *(x._type for x in start)]
        return regions.repeat(lambda place, *_: place < length, advance, first, types)[1:]

    def largest(self, axes: Sequence[int]) -> list[Dim]:
        """The type's dimensions, in which each of `axes` that is unknown is the largest found."""
        dims: list[Dim] = list(self.type.dims)
        axes = [axis for axis in axes if dims[axis] is None]

        def widen(place: Tensor, tensor: Tensor, *most: Tensor) -> list[Tensor]:
            found = shaping.dims_of(tensor)
            return [bind(Maximum, dim, found[axis]) for axis, dim in zip(axes, most, strict=True)]

        if axes:
            most = self.fold(widen, *[shaping.dim_tensor(0)] * len(axes))
            for axis, dim in zip(axes, most, strict=True):
                dims[axis] = dim
        return dims

    def padded(self, dims: Sequence[Dim | None], fill: Tensor) -> Tensor:
        """Stacks them, padded to `dims`. None, or a negative number, is the largest found."""
        if self.is_stacked and all(
            dim is None or shaping.same_dim(dim, own)
            for dim, own in zip(dims, self.type.dims, strict=True)
        ):
            return self.rows
        most = self.largest(range(len(dims)))
        limits = []
        for dim, found in zip(dims, most, strict=True):
            limits.append(found if dim is None else shaping.choose(dim < 0, found, dim))
            if dim is not None:
                check(found <= limits[-1], too_long, found, limits[-1])
        return self.fold(_put_row, shaping.broadcast(fill, [self.length, *limits]))[0]

    def stacked(self) -> Tensor:
        """Stacks them, if they have one shape."""
        if self.is_stacked:
            return self.rows
        if self.type.shape is None:
            return host_call(_stack_boxes, [self.rows], [self.type])[0]
        dims = self.largest(range(self.type.rank))

        def put(place: Tensor, tensor: Tensor, rows: Tensor) -> list[Tensor]:
            _require_dims(shaping.dims_of(tensor), dims)
            return _put_row(place, tensor, rows)

        return self.fold(put, room([self.length, *dims], self.type.dtype))[0]

    def joined(self, piece_of: Callable[[Tensor], Tensor] = Tensor.__copy__) -> list[Tensor]:
        """Each tensor's piece, concatenated; and the row splits that tell them apart.

        A piece has the dtype of its tensor, and is a vector or has its inner dimensions.
        """
        length, ranks = self.length, set()

        def measure(place: Tensor, tensor: Tensor, bounds: Tensor, total: Tensor) -> list[Tensor]:
            dims = shaping.dims_of(piece_of(tensor))
            ranks.add(len(dims))
            total += dims[0]
            return [shaping.with_row(bounds, place + 1, total), total]

        empty = shaping.zeros([length + 1], dtypes.int64)
        bounds, total = self.fold(measure, empty, shaping.dim_tensor(0))
        inner = [] if ranks == {1} else self.largest(range(1, self.type.rank))[1:]

        def put(place: Tensor, tensor: Tensor, values: Tensor) -> list[Tensor]:
            piece = piece_of(tensor)
            _require_dims(shaping.dims_of(piece)[1:], inner)
            return [shaping.with_block(values, piece, [shaping.row(bounds, place)])]

        return [self.fold(put, room([total, *inner], self.type.dtype))[0], bounds]

    def shapes(self) -> Tensor:
        """The unknown dimensions of each, in one vector."""
        axes = [axis for axis, dim in enumerate(self.type.dims) if dim is None]
        if shapes.is_static(self.type.shape):
            return shaping.zeros([0], dtypes.int64)

        def put(place: Tensor, tensor: Tensor, table: Tensor) -> list[Tensor]:
            dims = shaping.dims_of(tensor)
            for offset, axis in enumerate(axes):
                table = shaping.with_row(table, place * len(axes) + offset, dims[axis])
            return [table]

        return self.fold(put, room([self.length * len(axes)], dtypes.int64))[0]


def _put_row(place: Tensor, tensor: Tensor, rows: Tensor) -> list[Tensor]:
    return [shaping.with_row(rows, place, tensor)]


def _require_dims(found: Sequence[Dim], wanted: Sequence[Dim]) -> None:
    for own, other in zip(found, wanted, strict=True):
        check(own == other, _unequal, own, other)


def _stack_boxes(boxes: np.ndarray) -> list[np.ndarray]:
    arrays = [box.load(0) for box in boxes]
    for array in arrays:
        if array.shape != arrays[0].shape:
            raise _unequal(arrays[0].shape, array.shape)
    return [np.stack(arrays) if arrays else np.empty(0)]
