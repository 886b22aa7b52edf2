"""Reductions along axes, and running totals."""

from __future__ import annotations

from typing import Any

from headrace.core import dtypes, shapes
from headrace.core.dtypes import DType
from headrace.core.errors import DTypeError, ShapeError, StagingError
from headrace.core.sites import explained, public
from headrace.ops import elementwise, transcendental
from headrace.ops.elementwise import select
from headrace.ops.logic import is_finite
from headrace.prims.conversion import ComplexPart
from headrace.prims.reductions import ArgReduce, Cumulate, Reduce, identity
from headrace.tensor.binding import bind
from headrace.tensor.box import Tensor, TensorLike
from headrace.tensor.conversion import cast, convert
from headrace.tensor.shaping import (
    block,
    broadcast,
    concat,
    dim_tensor,
    dims_of,
    product,
    rank_of,
    reshape,
    to_dim,
    to_dims,
)

Axes = tuple[int, ...]


def _known_axis(axis: Any, rank: int) -> int:
    if type(axis) is not int:
        raise StagingError(
            explained(
                "This axis is computed when the function runs, but must be known while tracing.",
                "Pass it as a Python int, or choose among axes with `if`.",
            )
        )
    return shapes.normalize_axis(axis, rank)


def static_axis(axis: TensorLike, rank: int) -> int:
    """An axis, counted from 0."""
    return _known_axis(to_dim(axis), rank)


def index_dtype(value: Any) -> DType:
    """The dtype in which a caller wants places."""
    dtype = dtypes.as_dtype(value)
    if not dtype.is_integer:
        raise DTypeError(f"Indices must have an integer dtype, not {dtype.name}.")
    return dtype


def reduced(x: Tensor, axis: TensorLike, keepdims: bool) -> tuple[Tensor, Axes]:
    """The sorted axes that a reduction's `axis` names, and the tensor that they belong to."""
    if axis is None:
        if x._value.shape is None and not keepdims:
            x = reshape(x, [-1])
        return x, tuple(range(rank_of(x)))
    rank = rank_of(x)
    if type(axis) is int:
        return x, (shapes.normalize_axis(axis, rank),)
    axes = sorted(_known_axis(each, rank) for each in to_dims(axis))
    if len(set(axes)) < len(axes):
        raise ShapeError(f"An axis to reduce is named twice, in {axes}.")
    return x, tuple(axes)


def with_kept_axes(result: Tensor, x: Tensor, axes: Axes) -> Tensor:
    return reshape(result, [1 if axis in axes else dim for axis, dim in enumerate(dims_of(x))])


def _reduce(kind: str, x: Tensor, axis: TensorLike, keepdims: bool) -> Tensor:
    x, axes = reduced(x, axis, keepdims)
    result = bind(Reduce, x, axes=axes, kind=kind)
    return with_kept_axes(result, x, axes) if keepdims else result


def _of_kinds(value: TensorLike, kinds: str, op: str) -> Tensor:
    x = convert(value)
    if x._dtype.kind not in kinds:
        x._type.require(kinds, op)
    return x


def widened(x: Tensor) -> Tensor:
    """Half types as float32, for a composition that should round only once."""
    return cast(x, dtypes.float32) if x._dtype.is_half else x


@public
def reduce_sum(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Tensor:
    """Adds along `axis`, which is one axis, several, or None for all."""
    return _reduce("sum", convert(input_tensor), axis, keepdims)


@public
def reduce_prod(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Tensor:
    """Multiplies along `axis`."""
    return _reduce("prod", convert(input_tensor), axis, keepdims)


@public
def reduce_max(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns the largest along `axis`, or NaN if there is one."""
    return _reduce("max", _of_kinds(input_tensor, "iuf", "reduce_max"), axis, keepdims)


@public
def reduce_min(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns the smallest along `axis`, or NaN if there is one."""
    return _reduce("min", _of_kinds(input_tensor, "iuf", "reduce_min"), axis, keepdims)


@public
def reduce_all(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns whether all along `axis` are true."""
    return _reduce("min", convert(input_tensor, dtypes.bool_), axis, keepdims)


@public
def reduce_any(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns whether any along `axis` is true."""
    return _reduce("max", convert(input_tensor, dtypes.bool_), axis, keepdims)


@public
def reduce_mean(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns the mean along `axis`. That of integers is rounded toward zero."""
    x, axes = reduced(_of_kinds(input_tensor, "iufc", "reduce_mean"), axis, keepdims)
    dims = dims_of(x)
    count = product(dims[each] for each in axes)
    if x._dtype.is_integer:
        wide = dtypes.uint64 if x._dtype.is_unsigned else dtypes.int64
        total = bind(Reduce, cast(x, wide), axes=axes, kind="sum")
        mean = elementwise.truncatediv(total, elementwise.maximum(dim_tensor(count, wide), 1))
    else:
        total = bind(Reduce, widened(x), axes=axes, kind="sum")
        mean = total / (count if type(count) is int else cast(count, total._dtype))
    mean = cast(mean, x._dtype)
    return with_kept_axes(mean, x, axes) if keepdims else mean


def _squared_magnitude(x: Tensor) -> Tensor:
    if not x._dtype.is_complex:
        return x * x
    real, imag = (bind(ComplexPart, x, part=part) for part in ("real", "imag"))
    return real * real + imag * imag


def _variance(x: Tensor, axis: TensorLike, keepdims: bool) -> Tensor:
    x, axes = reduced(widened(x), axis, keepdims)
    return reduce_mean(_squared_magnitude(x - reduce_mean(x, axes, True)), axes, keepdims)


@public
def reduce_variance(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns the mean squared distance from the mean along `axis`."""
    x = _of_kinds(input_tensor, "fc", "reduce_variance")
    return cast(_variance(x, axis, keepdims), x._dtype.real_dtype)


@public
def reduce_std(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns the square root of `reduce_variance`."""
    x = _of_kinds(input_tensor, "fc", "reduce_std")
    return cast(elementwise.sqrt(_variance(x, axis, keepdims)), x._dtype.real_dtype)


@public
def reduce_euclidean_norm(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns the square root of the sum of squares along `axis`."""
    x = _of_kinds(input_tensor, "iufc", "reduce_euclidean_norm")
    squares = _reduce("sum", _squared_magnitude(widened(x)), axis, keepdims)
    root = elementwise.sqrt(cast(squares, dtypes.float64) if x._dtype.is_integer else squares)
    return cast(root, x._dtype)


@public
def reduce_logsumexp(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns `log(reduce_sum(exp(x)))`, without overflow."""
    x, axes = reduced(_of_kinds(input_tensor, "f", "reduce_logsumexp"), axis, keepdims)
    wide = widened(x)
    largest = bind(Reduce, wide, axes=axes, kind="max")
    shift = select(is_finite(largest), largest, 0)
    terms = transcendental.exp(wide - with_kept_axes(shift, x, axes))
    result = cast(transcendental.log(bind(Reduce, terms, axes=axes, kind="sum")) + shift, x._dtype)
    return with_kept_axes(result, x, axes) if keepdims else result


@public
def count_nonzero(
    input: TensorLike,
    axis: TensorLike = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """Counts the elements along `axis` that are not 0, false or an empty string."""
    x = convert(input)
    counts = cast(x != b"" if x._dtype is dtypes.string else cast(x, dtypes.bool_), dtypes.int64)
    return cast(_reduce("sum", counts, axis, bool(keepdims)), dtypes.as_dtype(dtype))


@public
def zero_fraction(value: TensorLike, name: str | None = None) -> Tensor:
    """Returns the share of the elements that are 0, as float32."""
    x = convert(value)
    is_zero = x == b"" if x._dtype is dtypes.string else ~cast(x, dtypes.bool_)
    return reduce_mean(cast(is_zero, dtypes.float32))


def _place_of(kind: str, value: TensorLike, axis: TensorLike, output_type: Any) -> Tensor:
    x = convert(value)
    along = static_axis(0 if axis is None else axis, rank_of(x))
    return cast(bind(ArgReduce, x, axis=along, kind=kind), index_dtype(output_type))


@public
def argmax(
    input: TensorLike,
    axis: TensorLike = None,
    output_type: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """Returns the first place of the largest along `axis`, which is 0 if None."""
    return _place_of("max", input, axis, output_type)


@public
def argmin(
    input: TensorLike,
    axis: TensorLike = None,
    output_type: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """Returns the first place of the smallest along `axis`, which is 0 if None."""
    return _place_of("min", input, axis, output_type)


def _flipped(x: Tensor, axis: int) -> Tensor:
    dims = dims_of(x)[: axis + 1]
    return block(x, [*[0] * axis, dims[axis] - 1], dims, [*[1] * axis, -1])


def _shifted(x: Tensor, axis: int, first: float) -> Tensor:
    """`x` moved one place along `axis`, with `first` in the gap."""
    dims = dims_of(x)
    gap = broadcast(convert(first, x._dtype), [*dims[:axis], 1, *dims[axis + 1 :]])
    return block(concat([gap, x], axis), [0] * len(dims), dims)


def _cumulate(kind: str, x: Tensor, axis: TensorLike, exclusive: bool, reverse: bool) -> Tensor:
    along = static_axis(axis, rank_of(x))
    totals = bind(Cumulate, _flipped(x, along) if reverse else x, axis=along, kind=kind)
    if exclusive:
        totals = _shifted(totals, along, identity(kind, x._dtype))
    return _flipped(totals, along) if reverse else totals


@public
def cumsum(
    x: TensorLike,
    axis: TensorLike = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns running sums. `exclusive` leaves each element out of its own."""
    return _cumulate("sum", convert(x), axis, exclusive, reverse)


@public
def cumprod(
    x: TensorLike,
    axis: TensorLike = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns running products. `exclusive` leaves each element out of its own."""
    return _cumulate("prod", convert(x), axis, exclusive, reverse)
