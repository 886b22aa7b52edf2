"""Entries for sparse and ragged tensors, which a graph holds as their parts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.formats import sparse_protos
from headrace._src.ops import indexing, scattering, sorting
from headrace._src.ops.ragged import creation, splits
from headrace._src.ops.ragged.tensor import RaggedTensor, rank_of
from headrace._src.ops.sparse import arithmetic, layout, segments
from headrace._src.ops.sparse.tensor import SparseTensor
from headrace._src.raw_ops.arrays import count_bins
from headrace._src.raw_ops.lists import concatenated
from headrace._src.raw_ops.table import direct, entry
from headrace._src.raw_ops.variants import Columns, RaggedRows, packed
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import cast

Tensors = Sequence[Tensor]


def parts_of(x: SparseTensor) -> tuple[Tensor, Tensor, Tensor]:
    return x.indices, x.values, x.dense_shape


def sparse(indices: Tensor, values: Tensor, shape: Tensor) -> SparseTensor:
    """Either of `indices` and `shape` may be the one that tells the rank."""
    rank = (indices._type.shape or [None])[-1]
    shape = shape if rank is None else shaping.fit(shape, shape._type.with_shape([rank]))
    return SparseTensor(cast(indices, dtypes.int64), values, cast(shape, dtypes.int64))


@entry("SparseToDense")
def _to_dense(
    indices: Tensor, shape: Tensor, values: Tensor, default: Tensor, *, validate_indices: bool
) -> Tensor:
    if shaping.rank_of(indices) < 2:
        indices = shaping.expand(shaping.flatten(indices), 1)
    values = shaping.broadcast(values, shaping.dims_of(indices)[:1])
    return layout.to_dense(sparse(indices, values, shape), default, validate_indices)


@entry("SparseReshape")
def _reshape(indices: Tensor, shape: Tensor, new_shape: Tensor) -> tuple[Tensor, Tensor]:
    marks = shaping.zeros(shaping.dims_of(indices)[:1], dtypes.bool_)
    return parts_of(layout.reshape(sparse(indices, marks, shape), new_shape))[::2]


@entry("SparseConcat")
def _concat(indices: Tensors, values: Tensors, shapes: Tensors, *, concat_dim: int) -> Any:
    return parts_of(layout.concat(concat_dim, list(map(sparse, indices, values, shapes))))


@entry("SparseFillEmptyRows")
def _fill_empty_rows(indices: Tensor, values: Tensor, shape: Tensor, default: Tensor) -> Any:
    filled, was_empty = layout.fill_empty_rows(sparse(indices, values, shape), default)
    rows = indices[:, 0]
    added_before = splits.take(splits.from_lengths(cast(was_empty, dtypes.int64)), rows)
    places = sorting.invert_permutation(sorting.argsort(rows, stable=True))
    return filled.indices, filled.values, was_empty, cast(places, dtypes.int64) + added_before


@entry("SparseTensorDenseMatMul")
def _matmul(
    indices: Tensor, values: Tensor, shape: Tensor, b: Tensor, *, adjoint_a: bool, adjoint_b: bool
) -> Tensor:
    return arithmetic.sparse_dense_matmul(sparse(indices, values, shape), b, adjoint_a, adjoint_b)


@entry("SparseAdd")
def _add(a: Tensor, b: Tensor, c: Tensor, d: Tensor, e: Tensor, f: Tensor, least: Tensor) -> Any:
    return parts_of(arithmetic.add(sparse(a, b, c), sparse(d, e, f), least))


def _at_cells(indices: Tensor, shape: Tensor, dense: Tensor) -> Tensor:
    return indexing.gather_nd(shaping.broadcast(dense, shaping.to_dims(shape)), indices)


def _of_both(combine: Callable[..., SparseTensor]) -> Callable[..., Any]:
    return lambda a, b, c, d, e, f: parts_of(combine(sparse(a, b, c), sparse(d, e, f)))[:2]


def by_part(tensors: Sequence[SparseTensor]) -> list[list[Tensor]]:
    """All indices, all values and all shapes."""
    return [[parts_of(x)[place] for x in tensors] for place in range(3)]


@entry("SparseSplit")
def _split(axis: Tensor, indices: Tensor, values: Tensor, shape: Tensor, *, num_split: int) -> Any:
    return by_part(layout.split(sparse(indices, values, shape), num_split, axis))


def _reduction(reduce: Callable[..., Any], is_sparse: bool) -> Callable[..., Any]:
    def apply(i: Tensor, values: Tensor, shape: Tensor, axes: Tensor, *, keep_dims: bool) -> Any:
        result = reduce(sparse(i, values, shape), shaping.to_dims(axes), keep_dims, is_sparse)
        return parts_of(result) if is_sparse else result

    return apply


direct(
    SparseReorder=lambda i, x, shape: parts_of(layout.reorder(sparse(i, x, shape)))[:2],
    SparseSlice=lambda i, x, shape, at, size: parts_of(layout.slice(sparse(i, x, shape), at, size)),
    SparseTensorDenseAdd=lambda i, x, shape, b: scattering.tensor_scatter_nd_add(b, i, x),
    SparseDenseCwiseAdd=lambda i, x, shape, dense: x + _at_cells(i, shape, dense),
    SparseDenseCwiseMul=lambda i, x, shape, dense: x * _at_cells(i, shape, dense),
    SparseDenseCwiseDiv=lambda i, x, shape, dense: x / _at_cells(i, shape, dense),
    SparseSoftmax=lambda i, x, shape: segments.softmax(sparse(i, x, shape)).values,
    SparseSparseMaximum=_of_both(arithmetic.maximum),
    SparseSparseMinimum=_of_both(arithmetic.minimum),
    SerializeSparse=lambda i, x, shape, *, out_type: sparse_protos.serialize_sparse(
        sparse(i, x, shape), out_type
    ),
    SerializeManySparse=lambda i, x, shape, *, out_type: sparse_protos.serialize_many_sparse(
        sparse(i, x, shape), out_type
    ),
    DeserializeManySparse=lambda rows, *, dtype: sparse_protos.deserialized_parts(
        rows, dtype, None
    ),
    SparseReduceSum=_reduction(arithmetic.reduce_sum, False),
    SparseReduceMax=_reduction(arithmetic.reduce_max, False),
    SparseReduceSumSparse=_reduction(arithmetic.reduce_sum, True),
    SparseReduceMaxSparse=_reduction(arithmetic.reduce_max, True),
)


@entry("SparseBincount")
def _sparse_bincount(
    indices: Tensor, x: Tensor, shape: Tensor, size: Tensor, weights: Tensor, *, binary_output: bool
) -> Tensor:
    dims = sparse(indices, x, shape)._dims
    if len(dims) == 1:
        return count_bins(x, size, weights, binary_output)[0]
    return count_bins(x, size, weights, binary_output, indices[:, 0], dims[0])


@entry("RaggedBincount")
def _ragged_bincount(
    bounds: Tensor, x: Tensor, size: Tensor, weights: Tensor, *, binary_output: bool
) -> Tensor:
    rows = RaggedTensor.from_row_splits(x, bounds).value_rowids()
    return count_bins(x, size, weights, binary_output, rows, splits.length(bounds) - 1)


@entry("RaggedRange")
def _range(starts: Tensor, limits: Tensor, deltas: Tensor, *, Tsplits: DType) -> Any:
    rows = creation.range(starts, limits, deltas, row_splits_dtype=Tsplits)
    return rows.row_splits, rows.values


@entry("RaggedGather")
def _gather(nested: Tensors, values: Tensor, indices: Tensor) -> Any:
    found: Any = indexing.gather(RaggedTensor.from_nested_row_splits(values, nested), indices)
    count, bounds = len(nested) + rank_of(indices) - 1, []
    for _ in range(count):
        bounds.append(cast(found.row_splits, nested[0].dtype))
        found = found.values
    return bounds, found


@entry("RaggedTensorToSparse")
def _to_sparse(nested: Tensors, values: Tensor) -> Any:
    return parts_of(RaggedTensor.from_nested_row_splits(values, nested).to_sparse())


@entry("RaggedTensorToTensor")
def _to_tensor(
    shape: Tensor, values: Any, default: Tensor, partitions: Tensors, *, row_partition_types: Any
) -> Tensor:
    for place, kind in reversed(list(enumerate(row_partition_types))):
        if kind == "ROW_SPLITS":
            values = RaggedTensor.from_row_splits(values, partitions[place])
        elif kind == "VALUE_ROWIDS":  # The partition before it says how many rows there are.
            outer, outer_kind = partitions[place - 1], row_partition_types[place - 1]
            if outer_kind == "VALUE_ROWIDS":
                count = splits.length(outer)
            else:
                count = outer[-1] if outer_kind == "ROW_SPLITS" else outer
            values = RaggedTensor.from_value_rowids(values, partitions[place], count)
    return values.to_tensor(default, shape=shape if shape.shape.rank else None)


@entry("RaggedFillEmptyRows")
def _fill_ragged_rows(rows: Tensor, values: Tensor, count: Tensor, default: Tensor) -> Any:
    indices = shaping.stack([rows, shaping.iota(splits.length(rows))], 1)
    shape = shaping.dims_tensor([shaping.to_dim(count), splits.length(rows) + 1], dtypes.int64)
    indices, *rest = _fill_empty_rows(indices, values, shape, default)
    return indices[:, 0], *rest


@entry("RaggedTensorToVariant")
def _pack(nested: Tensors, values: Tensor, *, batched_input: bool) -> Any:
    rows: Any = RaggedTensor.from_nested_row_splits(values, nested) if nested else values
    if not batched_input:
        return packed(rows)
    count = splits.length(nested[0]) - 1 if nested else splits.length(values)
    return RaggedRows(rows, shaping.dim_tensor(count))


@entry("RaggedTensorFromVariant")
def _unpack(given: Any, *, input_ragged_rank: int, Tsplits: DType) -> tuple[Tensors, Tensor]:
    if isinstance(given, Columns):
        joined = list(map(concatenated, given.columns))
        *lengths, values = joined[0][1], *(part for part, _ in joined)
    else:
        whole: Any = packed(given.rows) if isinstance(given, RaggedRows) else given
        *lengths, values = whole.parts
    return [cast(splits.from_lengths(cast(x, dtypes.int64)), Tsplits) for x in lengths], values
