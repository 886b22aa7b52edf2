"""Looking up a bag of ids for each row, and combining their embeddings."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import divide_no_nan, sqrt
from headrace._src.ops.neural.embedding import embedding_lookup
from headrace._src.ops.ragged import splits
from headrace._src.ops.reductions import widened
from headrace._src.ops.segments import combine_segments
from headrace._src.ops.sparse import layout
from headrace._src.ops.sparse.features import Features, features_of, weights_of
from headrace._src.ops.sparse.tensor import SparseTensor
from headrace._src.prims.selection import Nonzero
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim, dims_of


def _bags(ids: Any) -> tuple[Features, list[Dim]]:
    """The ids with one number for each bag, and the dimensions that those bags fill."""
    if isinstance(ids, SparseTensor) and len(ids._dims) > 1:
        leading = ids._dims[:-1]
        numbers = layout.flat_places(ids._columns[:-1], leading)
        return Features(ids._values, numbers, shaping.product(leading)), leading
    bags = features_of(ids)
    return bags, [bags.rows]


def _combined(
    params: Any, bags: Features, weights: Tensor | None, combiner: str | None, max_norm: TensorLike
) -> Tensor:
    if combiner not in (None, "mean", "sum", "sqrtn"):
        raise ValueError(f'`combiner` must be "mean", "sum" or "sqrtn", and is {combiner!r}.')
    found = embedding_lookup(params, bags.values, max_norm)
    rows = widened(found)
    if weights is None:
        weights = shaping.broadcast(convert(1, rows.dtype), dims_of(bags.values))
    weights = shaping.along(cast(weights, rows.dtype), 0, shaping.rank_of(rows))

    def totals(x: Tensor) -> Tensor:
        return combine_segments("sum", x, bags.row_ids, bags.rows)

    result = totals(rows * weights)
    if combiner != "sum":
        divisors = sqrt(totals(weights * weights)) if combiner == "sqrtn" else totals(weights)
        result = divide_no_nan(result, divisors)
    return cast(result, found.dtype)


@public
def embedding_lookup_sparse(
    params: Any,
    sp_ids: Any,
    sp_weights: Any,
    combiner: str | None = None,
    max_norm: TensorLike = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """The weighted "mean", "sum" or "sqrtn" of the embeddings in each row of sparse or ragged ids.

    The result ends at the last row that holds an id.
    """
    if isinstance(sp_ids, SparseTensor):
        ids, row_ids = sp_ids._values, sp_ids._columns[0]
    else:
        ids, row_ids, _ = features_of(sp_ids)
    weights = None if sp_weights is None else weights_of(sp_ids, sp_weights)
    bags = Features(ids, row_ids, splits.largest(row_ids + 1))
    return _combined(params, bags, weights, combiner, max_norm)


@public
def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: Any,
    sparse_weights: Any = None,
    combiner: str | None = "mean",
    default_id: TensorLike = None,
    max_norm: TensorLike = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """As `embedding_lookup_sparse`, along the last axis of the ids, and with a result for each row.

    Negative ids are left out, and so are weights that are not positive, unless `combiner` is "sum".
    An empty row gets the embedding of `default_id`, or zeros.
    """
    (ids, row_ids, rows), leading = _bags(sparse_ids)
    weights = None if sparse_weights is None else weights_of(sparse_ids, sparse_weights)
    is_kept = ids >= 0 if weights is None or combiner == "sum" else (ids >= 0) & (weights > 0)
    kept = bind(Nonzero, is_kept)
    ids, row_ids = splits.take(ids, kept), splits.take(row_ids, kept)
    weights = None if weights is None else splits.take(weights, kept)
    if default_id is not None:
        empty = bind(Nonzero, splits.histogram(row_ids, rows) == 0)

        def extended(x: Tensor, filler: TensorLike) -> Tensor:
            more = shaping.broadcast(
                cast(convert(filler, hint=dtypes.int64), x.dtype), dims_of(empty)
            )
            return shaping.concat([x, more])

        ids, row_ids = extended(ids, default_id), shaping.concat([row_ids, empty])
        weights = None if weights is None else extended(weights, 1)
    result = _combined(embedding_weights, Features(ids, row_ids, rows), weights, combiner, max_norm)
    return shaping.reshape(result, [*leading, *dims_of(result)[1:]])
