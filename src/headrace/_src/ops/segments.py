"""Reductions of the rows that share a segment id."""

from __future__ import annotations

from headrace._src.core import dtypes, shapes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import maximum, select, sqrt, truncatediv
from headrace._src.ops.hot_ops import compiled_when_hot
from headrace._src.ops.reductions import reduce_max, widened
from headrace._src.ops.versions import ragged_ops
from headrace._src.prims.indexing import Scatter
from headrace._src.prims.reductions import identity
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert, static_value
from headrace._src.tensor.shaping import Dim, block, broadcast, dims_of, rank_of, reshape, to_dim


def _operands(data: TensorLike, segment_ids: TensorLike) -> tuple[Tensor, Tensor]:
    x, ids = convert(data), convert(segment_ids, hint=dtypes.int32)
    x._type.require("iufc", "a segment reduction")
    ids._type.require("iu", "segment_ids")
    if not shapes.are_compatible(x._type.dims[: rank_of(ids)], ids._type.dims):
        raise ShapeError(
            f"data.shape = {x.shape} does not start with segment_ids.shape = {ids.shape}."
        )
    return x, cast(ids, dtypes.int64)


def _combined(kind: str, x: Tensor, ids: Tensor, count: Dim, start: float) -> Tensor:
    wide = widened(x)
    initial = broadcast(convert(start, wide._dtype), [count, *dims_of(x)[rank_of(ids) :]])
    return cast(bind(Scatter, initial, wide, ids, axis=0, combine=kind), x._dtype)


def combine_segments(kind: str, x: Tensor, ids: Tensor, count: Dim) -> Tensor:
    """Reduces into `count` rows by int64 `ids`, of which the negative ones are dropped."""
    if kind in ("max", "min") and x._dtype.is_floating:
        start = float(x._dtype.min if kind == "max" else x._dtype.max)
    else:
        x._type.require("iuf" if kind in ("max", "min") else "iufc", f"segment_{kind}")
        start = identity(kind, x._dtype)
    check(count >= 0, "The number of segments cannot be negative, and is {}.", count)
    known = static_value(ids)
    if known is not None and (known >= 0).all():
        return _combined(kind, x, ids, count, start)
    highest = reduce_max(ids)
    check(highest < count, "Segment id {} is out of range [0, {}).", highest, count)
    with_spare_row = _combined(kind, x, select(ids < 0, count, ids), count + 1, start)
    return block(with_spare_row, [0], [count])


def _sizes(ids: Tensor, count: Dim, rank: int) -> Tensor:
    """How many rows each segment has, in a shape that broadcasts to a result of this rank."""
    ones = broadcast(convert(1, dtypes.int64), dims_of(ids))
    return reshape(combine_segments("sum", ones, ids, count), [count, *[1] * (rank - 1)])


def _unsorted(
    kind: str, data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike
) -> Tensor:
    return combine_segments(kind, *_operands(data, segment_ids), to_dim(num_segments))


def totals_and_divisors(x: Tensor, ids: Tensor, count: Dim) -> tuple[Tensor, Tensor]:
    totals = combine_segments("sum", x, ids, count)
    return totals, cast(maximum(_sizes(ids, count, rank_of(totals)), 1), x._dtype)


def sorted_operands(data: TensorLike, segment_ids: TensorLike) -> tuple[Tensor, Tensor, Dim]:
    """The data, the ids and the number of segments."""
    x, ids = _operands(data, segment_ids)
    if rank_of(ids) != 1:
        raise ShapeError(f"`segment_ids` must be a vector, and has shape {ids.shape}.")
    check(ids[:-1] <= ids[1:], "The segment ids are not increasing.")
    check(ids[:1] >= 0, "Sorted segment ids must be >= 0.")
    return x, ids, to_dim(maximum(reduce_max(ids), -1) + 1)


def _sorted(kind: str, data: TensorLike, segment_ids: TensorLike) -> Tensor:
    x, ids, count = sorted_operands(data, segment_ids)
    result = _combined(kind, x, ids, count, identity(kind, x._dtype))
    if kind in ("sum", "prod"):
        return result
    return select(_sizes(ids, count, rank_of(x)) > 0, result, 0)


@public
@compiled_when_hot
def segment_sum(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
    """Adds the rows of each segment, whose ids are sorted."""
    return _sorted("sum", data, segment_ids)


@public
@compiled_when_hot
def segment_prod(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
    """Multiplies the rows of each segment, whose ids are sorted."""
    return _sorted("prod", data, segment_ids)


@public
@compiled_when_hot
def segment_max(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
    """Returns the largest of each sorted segment, or 0 if it is empty."""
    return _sorted("max", data, segment_ids)


@public
@compiled_when_hot
def segment_min(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
    """Returns the smallest of each sorted segment, or 0 if it is empty."""
    return _sorted("min", data, segment_ids)


@public
@compiled_when_hot
def segment_mean(data: TensorLike, segment_ids: TensorLike, name: str | None = None) -> Tensor:
    """Returns the mean of each sorted segment, or 0 if it is empty."""
    totals, divisors = totals_and_divisors(*sorted_operands(data, segment_ids))
    return truncatediv(totals, divisors) if totals._dtype.is_integer else totals / divisors


@public(ragged=ragged_ops.derived.unsorted_segments)
@compiled_when_hot
def unsorted_segment_sum(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> Tensor:
    """Adds the rows of each segment. Rows with a negative id are dropped."""
    return _unsorted("sum", data, segment_ids, num_segments)


@public(ragged=ragged_ops.derived.unsorted_segments)
@compiled_when_hot
def unsorted_segment_prod(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> Tensor:
    """Multiplies the rows of each segment."""
    return _unsorted("prod", data, segment_ids, num_segments)


@public(ragged=ragged_ops.derived.unsorted_segments)
@compiled_when_hot
def unsorted_segment_max(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> Tensor:
    """Returns the largest of each segment, or the dtype's lowest finite value if it is empty."""
    return _unsorted("max", data, segment_ids, num_segments)


@public(ragged=ragged_ops.derived.unsorted_segments)
@compiled_when_hot
def unsorted_segment_min(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> Tensor:
    """Returns the smallest of each segment, or the dtype's highest finite value if it is empty."""
    return _unsorted("min", data, segment_ids, num_segments)


@public(ragged=ragged_ops.derived.unsorted_means)
@compiled_when_hot
def unsorted_segment_mean(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> Tensor:
    """Returns the mean of each segment, or 0 if it is empty."""
    totals, divisors = totals_and_divisors(*_operands(data, segment_ids), to_dim(num_segments))
    return totals / divisors


@public(ragged=ragged_ops.derived.unsorted_sqrt_n)
@compiled_when_hot
def unsorted_segment_sqrt_n(
    data: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, name: str | None = None
) -> Tensor:
    """Returns the sum of each segment over the square root of its size."""
    totals, divisors = totals_and_divisors(*_operands(data, segment_ids), to_dim(num_segments))
    return totals / sqrt(divisors)
