"""Sums of cotangents. Those of slices and gathers stay small until they can be added in place."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.autodiff.indexed_slices import IndexedSlices
from headrace._src.autodiff.steps import cotangent_type, is_variable
from headrace._src.control import regions
from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.prims.arithmetic import Add, Select
from headrace._src.prims.cells import Read
from headrace._src.prims.indexing import Scatter, checked_key
from headrace._src.prims.slicing import UpdateSlice
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim
from headrace._src.tensor.trace import current


class SliceCotangent(NamedTuple):
    """Zero but for a strided block."""

    values: Tensor
    starts: Sequence[Dim]
    steps: Sequence[Dim]

    def added_to(self, total: Tensor, is_zero: bool) -> Tensor:
        values = self.values
        if not is_zero:
            values = shaping.block(total, self.starts, shaping.dims_of(values), self.steps) + values
        return shaping.with_block(total, values, self.starts, self.steps)


class GatherCotangent(NamedTuple):
    """Zero but for the places that a gather read."""

    values: Tensor
    indices: Sequence[Tensor]
    axis: int

    def added_to(self, total: Tensor, is_zero: bool) -> Tensor:
        return bind(Scatter, total, self.values, *self.indices, axis=self.axis, combine="sum")


def dims_like(primal: Tensor) -> list[Dim]:
    """The dimensions of a value's cotangent."""
    shape = cotangent_type(primal._type).shape
    if shape is not None and None not in shape:
        return list(shape)
    return shaping.dims_of(_value_of(primal))


def _value_of(primal: Tensor) -> Tensor:
    return bind(Read, primal, field=0) if is_variable(primal._type) else primal


def filled_like(primal: Tensor, number: int) -> Tensor:
    """A cotangent for `primal` that is `number` everywhere."""
    type_ = cotangent_type(primal._type)
    if type_.shape is None and current.trace is not None:
        return host_call(lambda x: [np.full_like(x, number)], [_value_of(primal)], [type_])[0]
    return shaping.broadcast(convert(number, type_.dtype), dims_like(primal))


class Cotangent:
    """The sum of a dense part and any number of sparse ones.

    A value that only some paths use has a `condition`: a bool scalar that says whether this run
    did. If not, eager mode would never have gone on from it, and so never multiplied its zero by
    an infinite slope. Until it `is_masked`, the sum may hold such NaNs.
    """

    __slots__ = ("condition", "dense", "is_masked", "sparse")

    def __init__(self, dense: Tensor | None = None, condition: Tensor | None = None) -> None:
        self.dense = dense
        self.sparse: list[SliceCotangent | GatherCotangent] = []
        self.condition, self.is_masked = condition, True

    def add(self, part: Any) -> None:
        if type(part) is Cotangent:
            self.sparse += part.sparse
            part = part.dense
        if isinstance(part, IndexedSlices):
            part = GatherCotangent(part.values, [part.indices], 0)
        if isinstance(part, SliceCotangent | GatherCotangent):
            self.sparse.append(part)
        elif part is not None:
            self.dense = part if self.dense is None else bind(Add, self.dense, part)

    def add_under(self, condition: Tensor | None, part: Any) -> None:
        """Adds a part that counts only if `condition` holds."""
        other = Cotangent(condition=condition)
        other.add(part)
        other.is_masked = condition is None
        if condition is not self.condition:
            self.mask()
            other.mask()
            self.condition = either_of([self.condition, condition])
        self.is_masked &= other.is_masked
        self.add(other)

    def mask(self) -> None:
        """Makes the sum zero where its condition does not hold."""
        if self.condition is not None and not self.is_masked:
            if self.dense is not None:
                self.dense = _where(self.condition, self.dense)
            self.sparse = [p._replace(values=_where(self.condition, p.values)) for p in self.sparse]
        self.is_masked = True

    def as_dense(self, primal: Tensor) -> Tensor:
        """The whole sum, of whose static shape at least as much is known as of the primal's."""
        total = filled_like(primal, 0) if self.dense is None else self.dense
        is_zero = self.dense is None
        if self.sparse and current.trace is None and not current.recorders:
            total = _added_in_one_copy(total, self.sparse)
        elif is_zero and (whole := _pieced_together(self.sparse, total.shape)) is not None:
            total = whole
        else:
            for part in self.sparse:
                total, is_zero = part.added_to(total, is_zero), False
        if current.trace is not None:
            known = shapes.merge(cotangent_type(primal._type).shape, total._value.shape)
            total = shaping.as_shape(total, known)
        self.dense, self.sparse = total, []
        return total

    def as_carried(self, primal: Tensor) -> Tensor:
        """The whole sum, with exactly the primal's static shape."""
        return shaping.as_shape(self.as_dense(primal), cotangent_type(primal._type).shape)

    def as_gradient(self, primal: Tensor) -> Tensor | IndexedSlices:
        """The sum as users get it: IndexedSlices if it is nothing but whole rows."""
        rows = [
            p
            for p in self.sparse
            if type(p) is GatherCotangent and not p.axis and len(p.indices) == 1
        ]
        if self.dense is not None or not rows or len(rows) < len(self.sparse):
            return self.as_dense(primal).__copy__()
        dims = dims_like(primal)
        kinds = {part.indices[0].dtype for part in rows}
        values, indices = self.as_rows(dims[1:], kinds.pop() if len(kinds) == 1 else dtypes.int64)
        dense_shape = convert([shaping.dim_tensor(dim, dtypes.int32) for dim in dims])
        return IndexedSlices(values, indices, dense_shape)

    def as_rows(self, row: Sequence[Dim], index_dtype: DType) -> tuple[Tensor, Tensor]:
        """A sum of whole rows as their values, one after another, and a vector of their indices."""
        values, indices = [], []
        for part in self.sparse:
            assert type(part) is GatherCotangent
            count = shaping.product(shaping.dims_of(part.indices[0]))
            values.append(shaping.reshape(part.values, [count, *row]))
            indices.append(cast(shaping.reshape(part.indices[0], [count]), index_dtype))
        return _joined(values), _joined(indices)


def either_of(conditions: Sequence[Tensor | None]) -> Tensor | None:
    """The condition that one of them holds. None is the one that always does."""
    distinct = {id(condition): condition for condition in conditions if condition is not None}
    if not distinct or any(condition is None for condition in conditions):
        return None
    return functools.reduce(operator.or_, distinct.values())


def _where(condition: Tensor, values: Tensor) -> Tensor:
    if values._type.shape is None:
        return regions.either(condition, lambda: [values], lambda: [filled_like(values, 0)])[0]
    return bind(Select, condition, values, convert(0, values.dtype))


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else shaping.concat(parts)


def _pieced_together(parts: Sequence[Any], shape: Any) -> Tensor | None:
    """Their concatenation, if they are the blocks of a split: then no zeros need be written."""
    if len(parts) < 2 or not shape.is_fully_defined():
        return None
    for part in parts:
        if type(part) is not SliceCotangent or not part.values.shape.is_fully_defined():
            return None
        if not all(type(n) is int for n in (*part.starts, *part.steps)) or set(part.steps) != {1}:
            return None
    parts, reached = sorted(parts, key=lambda part: tuple(part.starts)), 0
    axis = int(np.argmax(parts[-1].starts))
    for part in parts:
        sizes = [*shape[:axis], part.values.shape[axis], *shape[axis + 1 :]]
        if part.values.shape != sizes or part.starts[axis] != reached:
            return None
        reached += sizes[axis]
    return shaping.concat([part.values for part in parts], axis) if reached == shape[axis] else None


def _added_in_one_copy(total: Tensor, parts: Sequence[SliceCotangent | GatherCotangent]) -> Tensor:
    """An eager op would copy the whole tensor for each part."""
    array = np.array(total)
    with np.errstate(all="ignore"):
        for part in parts:
            values = part.values._concrete("a cotangent")
            if type(part) is SliceCotangent:
                starts, steps = tuple(map(int, part.starts)), tuple(map(int, part.steps))
                update: Any = UpdateSlice
                array[update.block_of(array, values, starts=starts, steps=steps)] += values
            elif type(part) is GatherCotangent:
                indices = [index._concrete("an index") for index in part.indices]
                np.add.at(array, checked_key(array, indices, part.axis), values)
    return Tensor(array, total.dtype)
