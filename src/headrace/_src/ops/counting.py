"""Counts of values in bins."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import clip_by_value, maximum, minimum, select
from headrace._src.ops.reductions import index_dtype, reduce_max
from headrace._src.ops.versions import sparse_ops
from headrace._src.prims.indexing import Scatter
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert, convert_alike
from headrace._src.tensor.shaping import (
    Dim,
    as_shape,
    block,
    broadcast,
    dim_tensor,
    dims_of,
    elements_of,
    expand,
    iota,
    rank_of,
    reshape,
    to_dim,
    zeros,
)


def _ones_like(x: Tensor, dtype: DType) -> Tensor:
    return broadcast(convert(1, dtype), dims_of(x))


def _tally(dims: list[Dim], weights: Tensor, *places: Tensor, combine: str = "sum") -> Tensor:
    return bind(Scatter, zeros(dims, weights._dtype), weights, *places, axis=0, combine=combine)


def number_of_bins(bins: Tensor, minlength: TensorLike, maxlength: TensorLike) -> Dim:
    """Known while tracing if the two limits are equal."""
    least = 0 if minlength is None else to_dim(minlength)
    most = None if maxlength is None else to_dim(maxlength)
    if type(least) is int and type(most) is int:
        if most < least:
            raise ShapeError(f"`maxlength` must be at least `minlength`: {most} vs. {least}.")
        if most == least:
            return most
    length = maximum(maximum(reduce_max(bins), -1) + 1, least)
    return to_dim(length if most is None else minimum(length, most))


@public(ragged=sparse_ops.features.dense_bincount, sparse=sparse_ops.features.dense_bincount)
def bincount(
    arr: TensorLike,
    weights: TensorLike = None,
    minlength: TensorLike = None,
    maxlength: TensorLike = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
    axis: int | None = None,
    binary_output: bool = False,
) -> Tensor:
    """Counts each value, or adds its weights. With `axis=-1`, each row has its own counts."""
    if axis not in (None, 0, -1):
        raise ValueError(f"`axis` must be None, 0 or -1, not {axis}.")
    if weights is not None and binary_output:
        raise ValueError("`binary_output` and `weights` cannot be used together.")
    bins = cast(convert(arr), dtypes.int64)
    check(bins >= 0, "Input arr must be non-negative!")
    amounts = _ones_like(bins, dtypes.as_dtype(dtype)) if weights is None else convert(weights)
    shapes.merge(amounts._value.shape, bins._value.shape)
    length = number_of_bins(bins, minlength, maxlength)
    if axis == -1 and rank_of(bins) > 2:
        raise ShapeError(f"With `axis=-1`, the rank can be at most 2, and it is {rank_of(bins)}.")
    leading = dims_of(bins)[:-1] if axis == -1 else []
    rows = [expand(iota(dim), 1) for dim in leading]
    combine = "set" if binary_output else "sum"
    if maxlength is None:
        return _tally([*leading, length], amounts, *rows, bins, combine=combine)
    # Values past the last bin go to a spare one.
    counts = _tally([*leading, length + 1], amounts, *rows, minimum(bins, length), combine=combine)
    return block(counts, [0] * rank_of(counts), [*leading, length])


def _without_extra_axis(x: Tensor, other: Tensor) -> Tensor:
    if rank_of(x) == rank_of(other) + 1 and x._type.dims[-1] in (1, None):
        return reshape(x, dims_of(x)[:-1])
    return x


@public
def confusion_matrix(
    labels: TensorLike,
    predictions: TensorLike,
    num_classes: TensorLike = None,
    weights: TensorLike = None,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Counts each pair: a row for each label, and a column for each prediction."""
    rows, columns = (cast(convert(x), dtypes.int64) for x in (labels, predictions))
    rows, columns = _without_extra_axis(rows, columns), _without_extra_axis(columns, rows)
    shapes.merge(rows._value.shape, columns._value.shape)
    for a, b in zip(dims_of(rows), dims_of(columns), strict=True):
        check(a == b, "The labels and predictions differ in a dimension: {} vs. {}.", a, b)
    if num_classes is None:
        num_classes = maximum(reduce_max(maximum(rows, columns)), -1) + 1
    classes = to_dim(num_classes)
    for what, values in (("labels", rows), ("predictions", columns)):
        check(values >= 0, f"`{what}` contains negative values.")
        check(values < classes, f"`{what}` out of bound: there are {{}} classes.", classes)
    dtype = dtypes.as_dtype(dtype)
    amounts = _ones_like(rows, dtype) if weights is None else cast(convert(weights), dtype)
    return _tally([classes, classes], amounts, rows, columns)


def _histogram_operands(
    values: TensorLike, value_range: TensorLike, nbins: TensorLike
) -> tuple[Tensor, Tensor, Tensor, Dim]:
    x, limits = convert_alike(values, value_range)
    x._type.require("iuf", "a histogram")
    low, high = elements_of(as_shape(limits, (2,)))
    count = to_dim(nbins)
    check(count > 0, "`nbins` must be positive, and is {}.", count)
    check(low < high, "`value_range` must be increasing, and is [{}, {}].", low, high)
    return x, low, high, count


def _clipped_bins(positions: Tensor, count: Dim) -> Tensor:
    last = cast(dim_tensor(count - 1), positions._dtype)
    return cast(clip_by_value(select(positions == positions, positions, 0), 0, last), dtypes.int32)


@public
def histogram_fixed_width(
    values: TensorLike,
    value_range: TensorLike,
    nbins: TensorLike = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Counts values in equal bins. Those outside the range go to the first or last."""
    x, low, high, count = _histogram_operands(values, value_range, nbins)
    check(x == x, "Histogram values must not contain NaN.")
    x, low, high, parts = (cast(v, dtypes.float64) for v in (x, low, high, dim_tensor(count)))
    bins = _clipped_bins((x - low) / (high / parts - low / parts), count)
    return _tally([count], _ones_like(bins, index_dtype(dtype)), bins)


@public
def histogram_fixed_width_bins(
    values: TensorLike,
    value_range: TensorLike,
    nbins: TensorLike = 100,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Returns the number of each value's bin."""
    x, low, high, count = _histogram_operands(values, value_range, nbins)
    shares = (x - low) / (high - low)
    bins = _clipped_bins(cast(dim_tensor(count), shares._dtype) * shares, count)
    return cast(bins, index_dtype(dtype))
