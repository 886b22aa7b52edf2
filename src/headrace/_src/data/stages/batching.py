"""Batches: each element is written straight into its row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import shapes
from headrace._src.core.errors import InvalidArgumentError
from headrace._src.core.specs import TensorSpec
from headrace._src.data.engine import element_buffer
from headrace._src.data.engine.stage import Stage, State, Step, argument
from headrace._src.data.engine.structure import Structure, map_parts
from headrace._src.data.stages.counting import ceiling_divide, if_finite
from headrace._src.ir.types import TensorType
from headrace._src.prims.layout import Room
from headrace._src.pylang.conversion import converted
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check, host_call
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.placeholders import blank
from headrace._src.tensor.shaping import Dim
from headrace._src.tensor.subscripts import clamp

# A batch larger than this starts at this many rows and grows, as `batch(10**9)` means "all".
_MOST_ROWS_AHEAD = 4096


def _unequal_shapes(first: Any, other: Any) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"Cannot batch tensors with different shapes: {[*map(int, first)]} and "
        f"{[*map(int, other)]}. Use `padded_batch` or `ragged_batch`."
    )


def _room(dims: Sequence[Dim], like: Tensor | TensorType) -> Tensor:
    shape, sizes = shaping.split_dims(dims)
    return bind(Room, *sizes, shape=shape, dtype=like.dtype)


class _Column:
    """Collects one tensor of each element. Those of unknown rank are stacked by Python."""

    def __init__(self, type_: TensorType) -> None:
        self.type = type_
        self.row = element_buffer.stored_type(type_) if type_.shape is None else type_

    def first(self, capacity: Dim) -> Tensor:
        if shapes.is_static(self.row.shape):
            return _room([capacity, *self.row.dims], self.row)
        open_type = self.row.with_shape((None, *self.row.dims))
        return shaping.as_shape(blank(open_type), open_type.shape)

    def put(self, rows: Tensor, place: Tensor, tensor: Tensor, capacity: Dim) -> Tensor:
        if self.type.shape is None:
            tensor = element_buffer.stored(tensor, self.type)
        elif not shapes.is_static(self.type.shape):
            rows = converted(_fitting)(rows, place, tensor, capacity)
        return shaping.with_row(rows, place, tensor)

    def finished(self, rows: Tensor, count: Dim) -> Tensor:
        rows = shaping.block(rows, [0], [count])
        return host_call(self._stack, [rows], [self.type])[0] if self.type.shape is None else rows

    def _stack(self, boxes: np.ndarray) -> list[np.ndarray]:
        arrays = [box.load(0) for box in boxes]
        for array in arrays:
            if array.shape != arrays[0].shape:
                raise _unequal_shapes(arrays[0].shape, array.shape)
        return [np.stack(arrays)]


def _fitting(rows: Tensor, place: Tensor, tensor: Tensor, capacity: Dim) -> Tensor:
    """The first element decides the shape of the rows."""
    if place == 0:
        rows = _room([capacity, *shaping.dims_of(tensor)], tensor)
    wanted = [shaping.dim_tensor(dim) for dim in shaping.dims_of(rows)[1:]]
    found = [shaping.dim_tensor(dim) for dim in shaping.dims_of(tensor)]
    check(convert(wanted) == convert(found), _unequal_shapes, wanted, found)
    return rows


def batched_spec(spec: Any, size: int | None) -> Any:
    if not isinstance(spec, TensorSpec):
        raise TypeError(f"Elements of {spec} cannot be batched.")
    return TensorSpec(None if spec.shape.rank is None else [size, *spec.shape], spec.dtype)


class Batch(Stage):
    """An error from upstream loses the batch that was being filled, as in TensorFlow."""

    def __init__(self, source: Stage, size: Dim, drop_remainder: bool) -> None:
        self.size, self.drop_remainder = size, drop_remainder
        self.static_size = size if drop_remainder and isinstance(size, int) else None
        spec = map_parts(lambda part: batched_spec(part, self.static_size), source.structure.spec)
        super().__init__(Structure(spec), source)
        self.columns = [_Column(type_) for type_ in source.structure.types]
        self.grows = not isinstance(size, int) or size > _MOST_ROWS_AHEAD

    def cardinality(self) -> Dim:
        count = self.source.cardinality()
        whole = count // self.size if self.drop_remainder else ceiling_divide(count, self.size)
        return if_finite(count, whole)

    def start(self) -> State:
        return State(upstream=self.source.started())

    def next(self, state: State) -> Step:
        size = self.static_size or argument(self.size)
        capacity = clamp(size, 0, _MOST_ROWS_AHEAD) if self.grows else size
        rows = tuple(column.first(capacity) for column in self.columns)
        filled, filling = shaping.dim_tensor(0), convert(True)
        while filling:
            given = state.upstream.next()
            if given.found:
                rows = self._with_element(rows, filled, given.tensors, capacity)
                filled += 1
            filling = given.found & (filled < size)
        if filled == size if self.drop_remainder else filled > 0:
            count = self.static_size or filled
            step = self.element(
                [c.finished(x, count) for c, x in zip(self.columns, rows, strict=True)]
            )
        else:
            step = self.end()
        return step

    def _with_element(
        self, rows: Sequence[Tensor], place: Tensor, tensors: Sequence[Tensor], capacity: Dim
    ) -> tuple[Tensor, ...]:
        if self.grows:
            rows = [converted(_with_room_for)(column, place) for column in rows]
        triples = zip(self.columns, rows, tensors, strict=True)
        return tuple(column.put(held, place, tensor, capacity) for column, held, tensor in triples)


def _with_room_for(rows: Tensor, place: Tensor) -> Tensor:
    if place == shaping.dims_of(rows)[0]:
        rows = element_buffer.grown(rows, 2 * place)
    return rows
