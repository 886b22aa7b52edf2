"""Reductions over chosen rows, and over the cells of each row of a sparse tensor."""

from __future__ import annotations

from headrace._src.autodiff.overrides import stop_gradient
from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import sqrt
from headrace._src.ops.indexing import gather
from headrace._src.ops.ragged import splits
from headrace._src.ops.segments import combine_segments, sorted_operands, totals_and_divisors
from headrace._src.ops.sorting import unique
from headrace._src.ops.sparse import layout
from headrace._src.ops.sparse.tensor import SparseTensor, require_sparse
from headrace._src.ops.transcendental import exp
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import Dim


def _chosen_rows(
    data: TensorLike,
    indices: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike,
    sparse_gradient: bool,
) -> tuple[Tensor, Tensor, Dim]:
    """The rows, their segments, and the number of segments."""
    if sparse_gradient:
        rows = gather(data, indices)
    else:  # Only along a first axis is the gradient IndexedSlices.
        rows = shaping.row(gather(shaping.expand(convert(data), 0), indices, axis=1), 0)
    rows, ids, count = sorted_operands(rows, segment_ids)
    return rows, ids, count if num_segments is None else shaping.to_dim(num_segments)


@public
def segment_sum(
    data: TensorLike,
    indices: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike = None,
    name: str | None = None,
    sparse_gradient: bool = False,
) -> Tensor:
    """`tf.math.segment_sum` of the rows `indices`. A `sparse_gradient` is IndexedSlices."""
    return combine_segments(
        "sum", *_chosen_rows(data, indices, segment_ids, num_segments, sparse_gradient)
    )


@public
def segment_mean(
    data: TensorLike,
    indices: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike = None,
    name: str | None = None,
    sparse_gradient: bool = False,
) -> Tensor:
    """As `segment_sum`, divided by the size of each segment."""
    rows = _chosen_rows(data, indices, segment_ids, num_segments, sparse_gradient)
    totals, sizes = totals_and_divisors(*rows)
    return totals / sizes


@public
def segment_sqrt_n(
    data: TensorLike,
    indices: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike = None,
    name: str | None = None,
    sparse_gradient: bool = False,
) -> Tensor:
    """As `segment_sum`, divided by the square root of the size of each segment."""
    rows = _chosen_rows(data, indices, segment_ids, num_segments, sparse_gradient)
    totals, sizes = totals_and_divisors(*rows)
    return totals / sqrt(sizes)


@public
def softmax(sp_input: SparseTensor, name: str | None = None) -> SparseTensor:
    """The softmax of the stored values along the last axis."""
    x = require_sparse(sp_input)
    if len(x._dims) < 2:
        raise ShapeError(f"`softmax` needs a rank of 2 or more, and got shape {x.shape}.")
    used, rows = unique(layout.flat_places(x._columns[:-1], x._dims[:-1]), dtypes.int64)

    def of_row(kind: str, values: Tensor) -> Tensor:
        return splits.take(combine_segments(kind, values, rows, splits.length(used)), rows)

    odds = exp(x._values - of_row("max", stop_gradient(x._values)))
    return x.with_values(odds / of_row("sum", odds))
