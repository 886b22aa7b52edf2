"""Sums and products of sparse tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.autodiff.indexed_slices import IndexedSlices
from headrace._src.core import dtypes, shapes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops import elementwise, reductions
from headrace._src.ops.elementwise import conjugate, select
from headrace._src.ops.ragged import splits
from headrace._src.ops.sparse import layout
from headrace._src.ops.sparse.tensor import SparseTensor, from_columns, require_sparse
from headrace._src.prims.indexing import Scatter
from headrace._src.prims.selection import Nonzero
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.subscripts import masked


def coalesced(x: SparseTensor, kind: str) -> SparseTensor:
    """`x` in order, with the values of each repeated cell combined by "sum" or "max"."""
    x = layout.reorder(x)
    is_first = layout.first_of_equal_cells(x)
    firsts = bind(Nonzero, is_first)
    groups = splits.from_lengths(cast(is_first, dtypes.int64))[1:] - 1
    start = splits.take(x._values, firsts)
    if kind == "sum":
        start = shaping.zeros(shaping.dims_of(firsts), x.dtype)
    values = bind(Scatter, start, x._values, groups, axis=0, combine=kind)
    return SparseTensor(splits.take(x._indices, firsts), values, x._dims)


def _reduce(x: SparseTensor, axis: Any, keepdims: Any, output_is_sparse: bool, kind: str) -> Any:
    columns, dims = require_sparse(x)._columns, x._dims
    every = range(len(dims))
    named = every if axis is None else shaping.to_dims(axis)
    axes = {shapes.normalize_axis(one, len(dims)) for one in named}
    for one in axes:
        columns[one], dims[one] = columns[one] * 0, 1
    kept = [one for one in every if keepdims or one not in axes]
    shape = [dims[one] for one in kept]
    if kind == "sum" and not output_is_sparse:  # It needs no order, and has a dense gradient.
        totals = bind(
            Scatter, shaping.zeros(dims, x.dtype), x._values, *columns, axis=0, combine=kind
        )
        return shaping.reshape(totals, shape)
    result = coalesced(from_columns(columns, x._values, dims), kind)
    if not output_is_sparse:
        return shaping.reshape(layout.to_dense(result, validate_indices=False), shape)
    if not kept:
        return SparseTensor(result._indices[:, :0], result._values, [])
    return from_columns([result._indices[:, one] for one in kept], result._values, shape)


@public
def reduce_sum(
    sp_input: SparseTensor,
    axis: Any = None,
    keepdims: bool | None = None,
    output_is_sparse: bool = False,
    name: str | None = None,
) -> Any:
    """The sums along `axis`."""
    return _reduce(sp_input, axis, keepdims, output_is_sparse, "sum")


@public
def reduce_max(
    sp_input: SparseTensor,
    axis: Any = None,
    keepdims: bool | None = None,
    output_is_sparse: bool = False,
    name: str | None = None,
) -> Any:
    """The largest stored values along `axis`, or 0 where there is none."""
    return _reduce(sp_input, axis, keepdims, output_is_sparse, "max")


@public
def add(a: Any, b: Any, threshold: TensorLike = 0) -> Any:
    """The sum. It is sparse if both are, and then drops a cell that both have if its sum's
    magnitude is under `threshold`."""
    a, b = (a, b) if isinstance(a, SparseTensor) else (b, a)
    require_sparse(a)
    other = b if isinstance(b, SparseTensor) else convert(b, a.dtype)
    dims = other._dims if isinstance(other, SparseTensor) else shaping.dims_of(other)
    for mine, theirs in zip(a._dims, dims, strict=True):
        check(mine == theirs, "Cannot add a dimension of {} to one of {}.", mine, theirs)
    if not isinstance(other, SparseTensor):
        return bind(Scatter, other, a._values, *a._columns, axis=0, combine="sum")
    indices = shaping.concat([a._indices, other._indices])
    both = SparseTensor(indices, shaping.concat([a._values, other._values]), a._dims)
    total = coalesced(both, "sum")
    if isinstance(threshold, int | float) and threshold <= 0:
        return total
    ones = shaping.zeros(shaping.dims_of(both._values), dtypes.int32) + 1
    is_shared = coalesced(SparseTensor(indices, ones, a._dims), "sum")._values > 1
    return layout.retain(total, ~(is_shared & (abs(total._values) < threshold)))


@public
def sparse_dense_matmul(
    sp_a: Any, b: Any, adjoint_a: bool = False, adjoint_b: bool = False, name: str | None = None
) -> Tensor:
    """The matrix product of a sparse and a dense matrix, in either order."""
    if isinstance(b, SparseTensor) and not isinstance(sp_a, SparseTensor):
        flipped = sparse_dense_matmul(b, sp_a, not adjoint_b, not adjoint_a)
        return conjugate(shaping.transpose(flipped, (1, 0)))
    dense = convert(b, require_sparse(sp_a).dtype)
    if len(sp_a._dims) != 2 or shaping.rank_of(dense) != 2:
        raise ShapeError(f"Expected two matrices, and got shapes {sp_a.shape} and {dense.shape}.")
    (rows, inner), (height, depth), values = sp_a._columns, sp_a._dims, sp_a._values
    if adjoint_a:
        rows, inner, height, depth, values = inner, rows, depth, height, conjugate(values)
    if adjoint_b:
        dense = conjugate(shaping.transpose(dense, (1, 0)))
    found, width = shaping.dims_of(dense)
    check(depth == found, "Cannot multiply {} columns by {} rows.", depth, found)
    terms = values[:, None] * splits.take(dense, inner)
    start = shaping.zeros([height, width], dense.dtype)
    return bind(Scatter, start, terms, rows, axis=0, combine="sum")


def _cellwise(combine: Callable[[Tensor, Tensor], Tensor], a: Any, b: Any) -> SparseTensor:
    """`combine` at each cell that either tensor stores, where the other counts as 0."""
    dims = require_sparse(a)._dims
    if len(dims) != len(require_sparse(b)._dims):
        raise ShapeError(f"Expected equal shapes, and got {a.shape} and {b.shape}.")
    for mine, theirs in zip(dims, b._dims, strict=True):
        check(mine == theirs, "Expected equal dimensions, and got {} and {}.", mine, theirs)
    indices = shaping.concat([a._indices, b._indices])
    values = shaping.concat([a._values, b._values])
    is_from_a = shaping.iota(splits.length(values)) < splits.length(a._values)
    left, right = (
        coalesced(SparseTensor(indices, select(is_own, values, 0), dims), "sum")
        for is_own in (is_from_a, ~is_from_a)
    )
    return left.with_values(combine(left._values, right._values))


@public
def maximum(sp_a: SparseTensor, sp_b: SparseTensor, name: str | None = None) -> SparseTensor:
    """The larger of two sparse tensors of one shape, at each cell that either stores."""
    return _cellwise(elementwise.maximum, sp_a, sp_b)


@public
def minimum(sp_a: SparseTensor, sp_b: SparseTensor, name: str | None = None) -> SparseTensor:
    """The smaller of two sparse tensors of one shape, at each cell that either stores."""
    return _cellwise(elementwise.minimum, sp_a, sp_b)


@public
def mask(a: IndexedSlices, mask_indices: TensorLike, name: str | None = None) -> IndexedSlices:
    """`a` without the rows whose index is among `mask_indices`."""
    dropped = shaping.expand(convert(mask_indices, a.indices.dtype), 1)
    is_kept = ~reductions.reduce_any(dropped == a.indices, 0)
    return IndexedSlices(masked(a.values, is_kept), masked(a.indices, is_kept), a.dense_shape)
