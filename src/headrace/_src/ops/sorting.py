"""Sorting, selecting the largest, searching and removing duplicates."""

from __future__ import annotations

from typing import Any, NamedTuple

from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.axes import Along, along_axis
from headrace._src.ops.hot_ops import compiled_when_hot
from headrace._src.ops.reductions import index_dtype, reduce_all
from headrace._src.prims.indexing import Gather, Scatter
from headrace._src.prims.sorting import Bisect, Distinct, Order
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert, convert_alike
from headrace._src.tensor.shaping import (
    Dim,
    broadcast,
    dims_of,
    iota,
    product,
    rank_of,
    reshape,
    split_dims,
    to_dim,
    transpose,
    zeros,
)


class TopKV2(NamedTuple):
    values: Tensor
    indices: Tensor


class Unique(NamedTuple):
    y: Tensor
    idx: Tensor


class UniqueWithCounts(NamedTuple):
    y: Tensor
    idx: Tensor
    count: Tensor  # type: ignore[assignment]


def _order(x: Tensor, count: Dim, descending: bool) -> Tensor:
    (static,), sizes = split_dims([count])
    return bind(Order, x, *sizes, count=static, descending=descending)


def _from_each_row(x: Tensor, places: Tensor) -> Tensor:
    *leading, _ = dims_of(x)
    rows = [
        reshape(iota(dim), [dim, *[1] * (len(leading) - axis)]) for axis, dim in enumerate(leading)
    ]
    return bind(Gather, x, *rows, places, axis=0)


def _swapped_with_last(x: Tensor, axis: int) -> Tensor:
    axes = list(range(rank_of(x)))
    if axis == axes[-1]:
        return x
    axes[axis], axes[-1] = axes[-1], axes[axis]
    return transpose(x, axes)


def _sorted_rows(along: Along, direction: str) -> tuple[Tensor, Tensor]:
    """The values with the axis last, and the order of those rows."""
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f'`direction` must be "ASCENDING" or "DESCENDING", not {direction!r}.')
    rows = _swapped_with_last(along.x, *along.axes)
    return rows, _order(rows, dims_of(rows)[-1], direction == "DESCENDING")


@public
def sort(
    values: TensorLike, axis: TensorLike = -1, direction: str = "ASCENDING", name: str | None = None
) -> Tensor:
    """Sorts along `axis`. NaN comes last in both directions."""
    along = along_axis(convert(values), axis)
    ordered = _from_each_row(*_sorted_rows(along, direction))
    return along.whole(_swapped_with_last(ordered, *along.axes))


@public
def argsort(
    values: TensorLike,
    axis: TensorLike = -1,
    direction: str = "ASCENDING",
    stable: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns the int32 places that sort along `axis`. The order is always stable."""
    along = along_axis(convert(values), axis)
    _, places = _sorted_rows(along, direction)
    return along.whole(_swapped_with_last(cast(places, dtypes.int32), *along.axes))


@public
@compiled_when_hot
def top_k(
    input: TensorLike,
    k: TensorLike = 1,
    sorted: bool = True,
    index_type: Any = dtypes.int32,
    name: str | None = None,
) -> TopKV2:
    """Returns the `k` largest of each row and their places, always sorted, earlier ties first."""
    x, dtype = convert(input), index_dtype(index_type)
    places = _order(x, to_dim(k), descending=True)
    return TopKV2(_from_each_row(x, places), cast(places, dtype))


def _as_matrix(x: Tensor) -> Tensor:
    dims = dims_of(x)
    if not dims:
        raise ShapeError("`searchsorted` takes no scalars. Wrap the value in a list.")
    return reshape(x, [product(dims[:-1]), dims[-1]])


@public
@compiled_when_hot
def searchsorted(
    sorted_sequence: TensorLike,
    values: TensorLike,
    side: str = "left",
    out_type: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Returns where each value belongs in its row's sequence: `side` of any equal elements."""
    if side not in ("left", "right"):
        raise ValueError(f'`side` must be "left" or "right", not {side!r}.')
    edges, x = convert_alike(sorted_sequence, values)
    places = bind(Bisect, _as_matrix(edges), _as_matrix(x), after_equals=side == "right")
    return cast(reshape(places, dims_of(x)), index_dtype(out_type))


@public
@compiled_when_hot
def unique(x: TensorLike, out_idx: Any = dtypes.int32, name: str | None = None) -> Unique:
    """Returns a vector's distinct values as they first appear, and each element's place there."""
    x, dtype = convert(x), index_dtype(out_idx)
    places, numbers = bind(Distinct, x)
    return Unique(bind(Gather, x, places, axis=0), cast(numbers, dtype))


@public
@compiled_when_hot
def unique_with_counts(
    x: TensorLike, out_idx: Any = dtypes.int32, name: str | None = None
) -> UniqueWithCounts:
    """Returns what `unique` does, and how often each value occurs."""
    values, numbers = unique(x, out_idx)
    ones = broadcast(convert(1, numbers._dtype), dims_of(numbers))
    none = zeros(dims_of(values), numbers._dtype)
    counts = bind(Scatter, none, ones, numbers, axis=0, combine="sum")
    return UniqueWithCounts(values, numbers, counts)


@public
def invert_permutation(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the vector `y` for which `y[x[i]] == i`."""
    x = convert(x, hint=dtypes.int32)
    if rank_of(x) != 1:
        raise ShapeError(f"A permutation must be a vector, and this has shape {x.shape}.")
    x._type.require("i", "invert_permutation")
    (length,) = dims_of(x)
    unset = broadcast(convert(-1, x._dtype), [length])
    inverse = bind(Scatter, unset, cast(iota(length), x._dtype), x, axis=0, combine="set")
    check(inverse >= 0, "This is no permutation, as a value is duplicated.")
    return inverse


def _neighbours(value: TensorLike) -> tuple[Tensor, Tensor]:
    x = convert(value)
    flat = reshape(x, [product(dims_of(x))])
    return flat[:-1], flat[1:]


@public
def is_non_decreasing(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns whether no element, in row-major order, is less than the one before."""
    before, after = _neighbours(x)
    return reduce_all(before <= after)


@public
def is_strictly_increasing(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns whether each element, in row-major order, is greater than the one before."""
    before, after = _neighbours(x)
    return reduce_all(before < after)
