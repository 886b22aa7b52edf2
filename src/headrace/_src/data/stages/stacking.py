"""Batches that are made once all their elements are there: padded, ragged and sparse ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.shapes import TensorShape
from headrace._src.core.specs import TensorSpec
from headrace._src.data.engine.columns import Column, column_type, too_long
from headrace._src.data.engine.computed import Computed, Tensors, flat_structure
from headrace._src.data.engine.element_buffer import ElementBuffer
from headrace._src.data.engine.stage import UNKNOWN, Cell, Stage, State, Step, argument
from headrace._src.data.engine.structure import Structure, map_parts
from headrace._src.data.methods.recipe import DatasetSpec
from headrace._src.data.stages.counting import ceiling_divide, if_finite
from headrace._src.ops.ragged import splits
from headrace._src.ops.ragged.spec import RaggedTensorSpec
from headrace._src.ops.sparse.layout import columns_of
from headrace._src.ops.sparse.tensor import SparseTensorSpec, from_columns
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check
from headrace._src.tensor.shaping import Dim


class Collect(Stage):
    """Gives the columns of each `size` elements. A vector of sizes is used in turn."""

    def __init__(self, source: Stage, size: Dim, drop_remainder: bool) -> None:
        super().__init__(flat_structure([*map(column_type, source.structure.types)]), source)
        self.size, self.drop_remainder = size, drop_remainder
        self.has_turns = isinstance(size, Tensor) and shaping.rank_of(size) == 1

    def cardinality(self) -> Dim:
        if self.has_turns:
            return UNKNOWN
        count = self.source.cardinality()
        whole = count // self.size if self.drop_remainder else ceiling_divide(count, self.size)
        return if_finite(count, whole)

    def start(self) -> State:
        buffer = ElementBuffer(self.source.structure.types)
        return State(upstream=self.source.started(), buffer=buffer, batches=Cell(0))

    def next(self, state: State) -> Step:
        size = argument(self.size, [None] * self.has_turns)
        if self.has_turns:
            size = shaping.row(size, state.batches.get() % splits.length(size))
        filled, filling = shaping.dim_tensor(0), size > 0
        while filling:
            given = state.upstream.next()
            if given.found:
                state.buffer.reserve(filled + 1)
                state.buffer.put(filled, given.tensors)
                filled += 1
            filling = given.found & (filled < size)
        if filled == size if self.drop_remainder else (filled == size) | (filled > 0):
            state.batches.add(1)
            rows = [shaping.block(column.get(), [0], [filled]) for column in state.buffer.columns]
            step = self.element(rows)
        else:
            step = self.end()
        return step


def stacked_structure(structure: Structure, size: int | None) -> Structure:
    return Structure(map_parts(lambda spec: _stacked_spec(spec, size), structure.spec))


def _stacked_spec(spec: Any, size: int | None) -> Any:
    if isinstance(spec, DatasetSpec):
        return DatasetSpec(spec.element_spec, [size, *spec.shape])
    if not isinstance(spec, TensorSpec | RaggedTensorSpec | SparseTensorSpec):
        raise TypeError(f"Elements of {spec} cannot be batched.")
    shape = TensorShape([size]).concatenate(spec.shape)
    if isinstance(spec, RaggedTensorSpec):
        return RaggedTensorSpec(shape, spec.dtype, spec.ragged_rank + 1, spec.row_splits_dtype)
    return type(spec)(shape, spec.dtype)


def stacked(structure: Structure, rows: Tensors) -> list[Tensor]:
    """The tensors of the batch that columns of elements of `structure` make."""
    tensors = []
    for part, own in zip(structure.parts, structure.split(rows), strict=True):
        columns = list(map(Column, own, part.types))
        if isinstance(part.spec, RaggedTensorSpec):
            tensors += _stacked_ragged(*columns)
        elif isinstance(part.spec, SparseTensorSpec):
            tensors += _stacked_sparse(*columns)
        else:
            tensors.append(columns[0].stacked())
    return tensors


def _stacked_ragged(flat: Column, *levels: Column) -> list[Tensor]:
    values, bounds = flat.joined()
    tensors = [values]
    for level in levels:
        lengths, bounds = level.joined(splits.lengths)
        tensors.append(splits.from_lengths(lengths))
    return [*tensors, bounds]


def _stacked_sparse(indices: Column, values: Column, *axes: Column) -> list[Tensor]:
    cells, bounds = indices.joined()
    cells = shaping.concat([shaping.expand(splits.row_ids(bounds), 1), cells], 1)
    dims = [indices.length, *(axis.largest([1])[1] for axis in axes)]
    return [cells, values.joined()[0], *(shaping.zeros([0, dim], dtypes.bool_) for dim in dims)]


def batch_of_any(source: Stage, size: Dim, drop_remainder: bool, rows: int | None) -> Stage:
    """`rows` is the static size of a batch."""
    structure, collected = source.structure, Collect(source, size, drop_remainder)
    return Computed(stacked_structure(structure, rows), collected, lambda x: stacked(structure, x))


def as_ragged(source: Stage, index_dtype: DType) -> Stage:
    """Describes the unknown axes of dense tensors by row splits, so that they batch as ragged."""

    def ragged_spec(spec: Any) -> Any:
        if isinstance(spec, RaggedTensorSpec):
            return RaggedTensorSpec(spec.shape, spec.dtype, spec.ragged_rank, index_dtype)
        if not isinstance(spec, TensorSpec) or not spec.shape.rank or spec.shape.is_fully_defined():
            return spec
        last = max(axis for axis, dim in enumerate(spec.shape) if dim is None)
        return RaggedTensorSpec(spec.shape, spec.dtype, last, index_dtype)

    before = source.structure
    after = Structure(map_parts(ragged_spec, before.spec))

    def compute(tensors: Tensors) -> Tensors:
        pairs = zip(before.split(tensors), after.parts, strict=True)
        return [x for own, part in pairs for x in _with_splits(own, len(part.types) - len(own))]

    return Computed(after, source, compute)


def _with_splits(tensors: Tensors, depth: int) -> Tensors:
    if not depth:
        return tensors
    dims = shaping.dims_of(tensors[0])
    flat = shaping.reshape(tensors[0], [shaping.product(dims[: depth + 1]), *dims[depth + 1 :]])
    axes = range(depth, 0, -1)
    return [flat, *(splits.evenly(shaping.product(dims[:axis]), dims[axis]) for axis in axes)]


def as_sparse(source: Stage, shape: Sequence[Dim | None]) -> Stage:
    """Each dense element as a sparse one of `shape` that has all its cells."""
    (type_,) = source.structure.types
    static = [dim if isinstance(dim, int) else None for dim in shape]
    structure = Structure(SparseTensorSpec(static, type_.dtype))

    def compute(tensors: Tensors) -> Tensors:
        dense = shaping.fit(tensors[0], type_.with_shape([None] * len(shape)))
        dims, limits = shaping.dims_of(dense), []
        for own, dim in zip(dims, shape, strict=True):
            limits.append(own if dim is None else shaping.choose(dim < 0, own, dim))
            check(own <= limits[-1], too_long, own, limits[-1])
        places = columns_of(shaping.iota(shaping.product(dims)), dims)
        return structure.flatten(from_columns(places, shaping.flatten(dense), limits))

    return Computed(structure, source, compute)
