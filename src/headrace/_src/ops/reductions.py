"""Reductions along axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._src.autodiff.overrides import stop_gradient
from headrace._src.core import dtypes, floats
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DTypeError
from headrace._src.core.sites import public
from headrace._src.ops import elementwise, transcendental
from headrace._src.ops.axes import along_axes, along_axis
from headrace._src.ops.elementwise import select
from headrace._src.ops.hot_ops import compiled_when_hot
from headrace._src.ops.logic import is_finite
from headrace._src.ops.operands import quickly
from headrace._src.ops.versions import instead, ragged_ops
from headrace._src.prims.conversion import ComplexPart
from headrace._src.prims.reductions import COMBINERS, ArgReduce, Reduce, has_short_rows
from headrace._src.tensor.binding import bind, plain_array
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.notes import noted
from headrace._src.tensor.shaping import (
    dim_tensor,
    dims_of,
    product,
)


def index_dtype(value: Any) -> DType:
    """The dtype in which a caller wants places."""
    dtype = dtypes.as_dtype(value)
    if not dtype.is_integer:
        raise DTypeError(f"Indices must have an integer dtype, not {dtype.name}.")
    return dtype


_REDUCERS = {kind: getattr(np, each.ufunc).reduce for kind, each in COMBINERS.items()}


def _is_plain(x: TensorLike, axis: TensorLike) -> bool:
    """Whether NumPy takes this axis as TensorFlow does. It lets a scalar have an axis 0."""
    return axis is None or (type(axis) is int and type(x) is Tensor and x._value.shape != ())


def _quick_mean(x: np.ndarray, axis: int | None, keepdims: bool) -> Any:
    return _REDUCERS["sum"](x, axis, None, None, keepdims) / (
        x.size if axis is None else x.shape[axis]
    )


def _reduce(kind: str, x: Tensor, axis: TensorLike, keepdims: bool) -> Tensor:
    if _is_plain(x, axis):
        kinds, array = COMBINERS[kind].kinds, plain_array(x)
        if array is not None and array.ndim > 1 and axis in (-1, array.ndim - 1):
            if has_short_rows(array) and x._dtype.kind in kinds:
                totals = floats.run(Reduce.evaluate, np, array, axes=(array.ndim - 1,), kind=kind)
                return Tensor(totals[..., None] if keepdims else totals, x._dtype)
        result = quickly(_REDUCERS[kind], kinds, x, axis, x._dtype.numpy, None, keepdims)
        if result is not None:
            return result
    along = along_axes(x, axis, keepdims)
    return along.reduced(bind(Reduce, along.x, axes=along.axes, kind=kind), keepdims)


@noted("mean")
def _mean(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    dims = dims_of(x)
    count = product(dims[axis] for axis in axes)
    if x._dtype.is_integer:
        wide = dtypes.uint64 if x._dtype.is_unsigned else dtypes.int64
        total = bind(Reduce, cast(x, wide), axes=axes, kind="sum")
        mean = elementwise.truncatediv(total, elementwise.maximum(dim_tensor(count, wide), 1))
    else:
        total = bind(Reduce, widened(x), axes=axes, kind="sum")
        mean = total / (count if type(count) is int else cast(count, total._dtype))
    return cast(mean, x._dtype)


def _of_kinds(value: TensorLike, kinds: str, op: str) -> Tensor:
    x = convert(value)
    if x._dtype.kind not in kinds:
        x._type.require(kinds, op)
    return x


def widened(x: Tensor) -> Tensor:
    """Half types as float32, for a composition that should round only once."""
    return cast(x, dtypes.float32) if x._dtype.is_half else x


@public(ragged=instead(ragged_ops.reductions.reduce_sum))
def reduce_sum(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Tensor:
    """Adds along `axis`, which is one axis, several, or None for all."""
    return _reduce("sum", convert(input_tensor), axis, keepdims)


@public(ragged=instead(ragged_ops.reductions.reduce_prod))
def reduce_prod(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Tensor:
    """Multiplies along `axis`."""
    return _reduce("prod", convert(input_tensor), axis, keepdims)


@public(ragged=instead(ragged_ops.reductions.reduce_max))
def reduce_max(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns the largest along `axis`, or NaN if there is one."""
    return _reduce("max", _of_kinds(input_tensor, "iuf", "reduce_max"), axis, keepdims)


@public(ragged=instead(ragged_ops.reductions.reduce_min))
def reduce_min(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns the smallest along `axis`, or NaN if there is one."""
    return _reduce("min", _of_kinds(input_tensor, "iuf", "reduce_min"), axis, keepdims)


@public(ragged=instead(ragged_ops.reductions.reduce_all))
def reduce_all(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns whether all along `axis` are true."""
    return _reduce("min", convert(input_tensor, dtypes.bool_), axis, keepdims)


@public(ragged=instead(ragged_ops.reductions.reduce_any))
def reduce_any(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns whether any along `axis` is true."""
    return _reduce("max", convert(input_tensor, dtypes.bool_), axis, keepdims)


@public(ragged=instead(ragged_ops.reductions.reduce_mean))
def reduce_mean(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns the mean along `axis`. That of integers is rounded toward zero."""
    if _is_plain(input_tensor, axis):
        result = quickly(_quick_mean, "f", input_tensor, axis, keepdims)
        if result is not None:
            return result
    along = along_axes(_of_kinds(input_tensor, "iufc", "reduce_mean"), axis, keepdims)
    return along.reduced(_mean(along.x, along.axes), keepdims)


def _squared_magnitude(x: Tensor) -> Tensor:
    if not x._dtype.is_complex:
        return x * x
    real, imag = (bind(ComplexPart, x, part=part) for part in ("real", "imag"))
    return real * real + imag * imag


def _variance(x: Tensor, axis: TensorLike, keepdims: bool) -> Tensor:
    along = along_axes(widened(x), axis, keepdims)
    deviations = along.x - along.kept(_mean(along.x, along.axes))
    return along.reduced(_mean(_squared_magnitude(deviations), along.axes), keepdims)


@public(ragged=instead(ragged_ops.reductions.reduce_variance))
@compiled_when_hot
def reduce_variance(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns the mean squared distance from the mean along `axis`."""
    x = _of_kinds(input_tensor, "fc", "reduce_variance")
    return cast(_variance(x, axis, keepdims), x._dtype.real_dtype)


@public(ragged=instead(ragged_ops.reductions.reduce_std))
@compiled_when_hot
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
@compiled_when_hot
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


@public(ragged=instead(ragged_ops.reductions.reduce_logsumexp))
@compiled_when_hot
def reduce_logsumexp(
    input_tensor: TensorLike,
    axis: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns `log(reduce_sum(exp(x)))`, without overflow."""
    x = _of_kinds(input_tensor, "f", "reduce_logsumexp")
    along = along_axes(widened(x), axis, keepdims)
    largest = bind(Reduce, stop_gradient(along.x), axes=along.axes, kind="max")
    shift = select(is_finite(largest), largest, 0)
    terms = transcendental.exp(along.x - along.kept(shift))
    result = transcendental.log(bind(Reduce, terms, axes=along.axes, kind="sum")) + shift
    return along.reduced(cast(result, x._dtype), keepdims)


@public
@compiled_when_hot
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


def _quick_place(x: np.ndarray, kind: str, axis: int) -> Any:
    if x.dtype.kind == "f" and math.isnan(np.vdot(x, x)):
        general: Any = ArgReduce  # NumPy would let NaN win.
        return general.evaluate(np, x, axis=axis, kind=kind)
    return x.argmax(axis) if kind == "max" else x.argmin(axis)


def _place_of(kind: str, value: TensorLike, axis: TensorLike, output_type: Any) -> Tensor:
    axis = 0 if axis is None else axis
    result = quickly(_quick_place, "biuf", value, kind, axis) if _is_plain(value, axis) else None
    if result is not None:
        return cast(result, index_dtype(output_type))
    along = along_axis(convert(value), axis)
    places = bind(ArgReduce, along.x, axis=along.axes[0], kind=kind)
    return along.reduced(cast(places, index_dtype(output_type)), keepdims=False)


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
