"""Reductions along the axes of a ragged tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from headrace._src.autodiff.overrides import stop_gradient
from headrace._src.core import dtypes
from headrace._src.ops.logic import is_finite
from headrace._src.ops.ragged import splits
from headrace._src.ops.ragged.elementwise import elementwise, map_flat
from headrace._src.ops.ragged.rows import expand_dims
from headrace._src.ops.ragged.tensor import (
    RaggedTensor,
    Rows,
    axis_of,
    rank_of,
    row_count,
    unflatten,
)
from headrace._src.prims import arithmetic, transcendental
from headrace._src.prims.indexing import Scatter
from headrace._src.prims.reductions import Reduce, identity
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import Dim

Combine = Callable[[Tensor, Tensor, Dim], Tensor]


class Reducer(NamedTuple):
    """How dense values combine: along some axes, and into the segments that ids name."""

    along: Callable[[Tensor, tuple[int, ...]], Tensor]
    segments: Combine


def _arithmetic(kind: str) -> Reducer:
    def segments(x: Tensor, ids: Tensor, count: Dim) -> Tensor:
        empty = identity(kind, x.dtype)
        if x.dtype.is_floating and kind in ("max", "min"):
            empty = float(x.dtype.min if kind == "max" else x.dtype.max)
        start = shaping.broadcast(convert(empty, x.dtype), [count, *shaping.dims_of(x)[1:]])
        return bind(Scatter, start, x, ids, axis=0, combine=kind)

    return Reducer(lambda x, axes: bind(Reduce, x, axes=axes, kind=kind), segments)


def into_segments(combine: Combine, x: Rows, ids: Tensor, count: Dim) -> Rows:
    """Combines the rows of `x` that have one id. A result is as long as its longest row."""
    if not isinstance(x, RaggedTensor):
        return combine(x, ids, count)
    nothing = shaping.zeros([count], dtypes.int64)
    longest = bind(Scatter, nothing, splits.lengths(x._splits), ids, axis=0, combine="max")
    bounds = splits.from_lengths(longest)
    rows, places = splits.coordinates(x._splits)
    targets = splits.take(bounds, splits.take(ids, rows)) + places
    return RaggedTensor(into_segments(combine, x._values, targets, splits.total(bounds)), bounds)


def _reduce_axis(reducer: Reducer, x: Rows, axis: int) -> Rows:
    if not isinstance(x, RaggedTensor):
        return reducer.along(x, (axis,))
    if axis > 1:
        return x._over(_reduce_axis(reducer, x._values, axis - 1))
    if axis == 1:
        return into_segments(reducer.segments, x._values, splits.row_ids(x._splits), row_count(x))
    return unflatten(
        into_segments(reducer.segments, x, shaping.zeros([row_count(x)], dtypes.int64), 1), []
    )


def reduce(reducer: Reducer, x: RaggedTensor, axis: Any, keepdims: bool) -> Rows:
    result: Rows = x
    if axis is None:
        axes = list(range(rank_of(x)))
        result = reducer.along(x.flat_values, tuple(range(shaping.rank_of(x.flat_values))))
    else:
        axes = sorted({axis_of(x, one) for one in shaping.to_dims(axis)})
        for one in reversed(axes):
            result = _reduce_axis(reducer, result, one)
    for one in axes if keepdims else ():
        result = expand_dims(result, one)
    return result


def _reduction(kind: str, dtype: dtypes.DType | None = None) -> Callable[..., Rows]:
    def reduce_kind(
        input_tensor: RaggedTensor, axis: Any = None, keepdims: bool = False, name: Any = None
    ) -> Rows:
        convert(input_tensor.flat_values, dtype)
        return reduce(_arithmetic(kind), input_tensor, axis, keepdims)

    return reduce_kind


reduce_sum, reduce_prod = _reduction("sum"), _reduction("prod")
reduce_max, reduce_min = _reduction("max"), _reduction("min")
reduce_any, reduce_all = _reduction("max", dtypes.bool_), _reduction("min", dtypes.bool_)


def reduce_mean(
    input_tensor: RaggedTensor, axis: Any = None, keepdims: bool = False, name: Any = None
) -> Rows:
    one = convert(1, input_tensor.dtype)
    ones = map_flat(lambda flat: shaping.broadcast(one, shaping.dims_of(flat)), input_tensor)
    return reduce_sum(input_tensor, axis, keepdims) / reduce_sum(ones, axis, keepdims)


def reduce_variance(
    input_tensor: RaggedTensor, axis: Any = None, keepdims: bool = False, name: Any = None
) -> Rows:
    mean = reduce_mean(input_tensor, axis, keepdims)
    spread = reduce_mean(input_tensor * input_tensor, axis, keepdims) - mean * mean
    return map_flat(lambda flat: splits.at_least(flat, 0), spread)


def reduce_std(
    input_tensor: RaggedTensor, axis: Any = None, keepdims: bool = False, name: Any = None
) -> Rows:
    variance = reduce_variance(input_tensor, axis, keepdims)
    return map_flat(lambda flat: bind(arithmetic.Sqrt, flat), variance)


def softmax(logits: RaggedTensor, axis: Any = None, name: Any = None) -> Rows:
    axis = -1 if axis is None else axis
    highest = reduce_max(logits, axis, keepdims=True)
    odds = elementwise(lambda x, top: bind(transcendental.Exp, x - top), [logits, highest])
    return odds / reduce_sum(odds, axis, keepdims=True)


def reduce_logsumexp(
    input_tensor: RaggedTensor, axis: Any = None, keepdims: bool = False, name: Any = None
) -> Rows:
    def finite(flat: Tensor) -> Tensor:
        return splits.select(is_finite(flat), stop_gradient(flat), convert(0, flat.dtype))

    top, shift = (
        map_flat(finite, reduce_max(input_tensor, axis, kept)) for kept in (True, keepdims)
    )
    terms = elementwise(lambda x, top: bind(transcendental.Exp, x - top), [input_tensor, top])
    total = reduce_sum(terms, axis, keepdims)
    return elementwise(lambda x, shift: bind(transcendental.Log, x) + shift, [total, shift])


def moments(
    x: RaggedTensor, axes: Any, shift: Any = None, keepdims: bool = False, name: Any = None
) -> tuple[Rows, Rows]:
    gaps = x - reduce_mean(x, axes, keepdims=True)
    return reduce_mean(x, axes, keepdims), reduce_mean(gaps * gaps, axes, keepdims)
