"""Making tensors: from values, filled, counted, or as another dtype."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.autodiff.indexed_slices import IndexedSlices
from headrace._src.containers.extension_types import ExtensionType
from headrace._src.core import buffers, devices, dtypes, shapes, trees
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DTypeError
from headrace._src.core.sites import public
from headrace._src.ops.hot_ops import compiled_when_hot
from headrace._src.ops.versions import KEEPS_ZEROS, UNARY, ragged_ops
from headrace._src.prims.arithmetic import Ceil, Select
from headrace._src.prims.layout import AsShape
from headrace._src.tensor import conversion, shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import convert, convert_alike, from_array, optional_dtype
from headrace._src.tensor.shaping import Dim, dims_of, to_dim, to_dims
from headrace._src.tensor.trace import current

_RANGE_DTYPES = (
    *(dtypes.int8, dtypes.int16, dtypes.uint16, dtypes.uint32, dtypes.int32, dtypes.int64),
    *(dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64),
)


def _in_a_new_box(tensor: Tensor) -> Tensor:
    """Where TensorFlow returns its very argument, so that attributes such as a mask stay on it."""
    box = tensor.__copy__()
    if attributes := tensor.__dict__:
        box.__dict__.update(attributes)
    return box


@public
def convert_to_tensor(
    value: TensorLike, dtype: Any = None, dtype_hint: Any = None, name: str | None = None
) -> Tensor:
    """Returns `value` as a tensor, of `dtype` if given, else of `dtype_hint` if it fits."""
    return _in_a_new_box(convert(value, optional_dtype(dtype), optional_dtype(dtype_hint)))


@public
def constant(
    value: TensorLike, dtype: Any = None, shape: Any = None, name: str | None = "Const"
) -> Tensor:
    """Returns `value` as a tensor. With `shape`, it is reshaped, or repeated if it is one value."""
    tensor = convert(value, None if dtype is None else dtypes.as_dtype(dtype))
    if shape is None:
        return tensor.__copy__() if hasattr(value, "_as_tensor") else tensor
    dims = to_dims(shape)
    have, want = shapes.static_size(tensor._value.shape), shapes.static_size(dims)
    if have == 1:
        return shaping.broadcast(shaping.reshape(tensor, []), dims)
    if have is not None and want is not None and have != want:
        raise TypeError(f"A constant of {have} elements cannot have the shape {dims}.")
    return shaping.reshape(tensor, dims)


@public(ragged=UNARY, sparse=KEEPS_ZEROS)
def cast(x: TensorLike, dtype: Any, name: str | None = None) -> Any:
    """Returns `x` as `dtype`. Floats are truncated towards zero, and integers wrap around."""
    dtype = dtypes.as_dtype(dtype)
    if type(x) is IndexedSlices:
        return x.with_values(conversion.cast(x.values, dtype))
    # A staged Python int may be too large for int32, as an eager one may.
    tensor = x if getattr(x, "_is_weak", False) and x.dtype.is_integer else convert(x)
    return _in_a_new_box(conversion.cast(tensor, dtype))


@public(ragged=UNARY, sparse=KEEPS_ZEROS)
def identity(input: TensorLike, name: str | None = None) -> Any:
    """Returns a tensor with the value that `input` has now."""
    if type(input) is IndexedSlices:
        return input.with_values(identity(input.values))
    if isinstance(input, ExtensionType):
        return trees.map_leaves(identity, input)
    x = convert(input)
    # A value of its own, so that a tape can tell the two apart.
    same = bind(AsShape, x, shape=x._type.shape) if x.dtype.kind in "fc" else x.__copy__()
    if devices.scope.device and current.trace is None and not x.dtype.is_handle:
        same._value = buffers.moved(same._value, devices.scope.device)
    return same


@public
def identity_n(input: list[TensorLike], name: str | None = None) -> list[Tensor]:
    """Returns the `identity` of each tensor of a list."""
    return [identity(item) for item in input]


def _one(dtype: DType) -> Tensor:
    if dtype.is_handle:
        raise DTypeError(f"There is no one of dtype {dtype.name}.")
    return from_array(np.array(1, dtype.numpy), dtype)


def _refuse_layout(layout: Any) -> None:
    if layout is not None:
        raise ValueError("Headrace has no DTensor, so `layout` must be None.")


@public(ragged=ragged_ops.shape.filled)
def zeros(
    shape: Any, dtype: Any = dtypes.float32, name: str | None = None, layout: None = None
) -> Tensor:
    """Returns a tensor of zeros, or of empty strings."""
    _refuse_layout(layout)
    return shaping.zeros(to_dims(shape), dtypes.as_dtype(dtype))


@public(ragged=ragged_ops.shape.filled)
def ones(
    shape: Any, dtype: Any = dtypes.float32, name: str | None = None, layout: None = None
) -> Tensor:
    """Returns a tensor of ones."""
    _refuse_layout(layout)
    return shaping.broadcast(_one(dtypes.as_dtype(dtype)), to_dims(shape))


@public(ragged=UNARY)
def zeros_like(
    input: TensorLike, dtype: Any = None, name: str | None = None, layout: None = None
) -> Tensor:
    """Returns zeros in the shape of `input`, and by default of its dtype."""
    _refuse_layout(layout)
    x = convert(input)
    return shaping.zeros(dims_of(x), optional_dtype(dtype) or x.dtype)


@public(ragged=UNARY)
def ones_like(
    input: TensorLike, dtype: Any = None, name: str | None = None, layout: None = None
) -> Tensor:
    """Returns ones in the shape of `input`, and by default of its dtype."""
    _refuse_layout(layout)
    x = convert(input)
    return shaping.broadcast(_one(optional_dtype(dtype) or x.dtype), dims_of(x))


@public(ragged=ragged_ops.shape.filled)
def fill(dims: Any, value: TensorLike, name: str | None = None, layout: None = None) -> Tensor:
    """Returns a tensor of shape `dims` that holds the scalar `value` everywhere."""
    _refuse_layout(layout)
    return shaping.broadcast(shaping.to_scalar(convert(value)), to_dims(dims))


def range_bounds(
    start: TensorLike, limit: TensorLike = None, delta: TensorLike = 1, dtype: Any = None
) -> tuple[Tensor, Tensor, Dim]:
    """The first value, the step and the checked length of a `range`."""
    if limit is None:
        start, limit = 0, start
    dtype = optional_dtype(dtype)
    given = [convert(bound, hint=dtype) for bound in (start, limit, delta)]
    found = [dtype] if dtype else [bound.dtype for bound in given]
    for each in found:
        if each not in _RANGE_DTYPES:
            raise DTypeError(f"`range` does not take {each.name}.")
    dtype = max(found, key=_RANGE_DTYPES.index)
    first, last, step = (conversion.cast(shaping.to_scalar(x), dtype) for x in given)
    return first, step, _range_length(first, last, step)


def _range_length(first: Tensor, last: Tensor, step: Tensor) -> Dim:
    is_integer = first.dtype.is_integer
    start, limit, delta = (to_dim(x) if is_integer else x for x in (first, last, step))
    check(delta != 0, "Requires delta != 0")
    if isinstance(delta, int):
        ordered = start <= limit if delta > 0 else start >= limit
    else:
        ordered = bind(Select, delta > 0, convert(start <= limit), convert(start >= limit))
    text = "Requires start <= limit when delta > 0, and start >= limit when delta < 0: {}/{}"
    check(ordered, text, first, last)
    if not is_integer:
        return to_dim(conversion.cast(bind(Ceil, (limit - start) / delta), dtypes.int64))
    if isinstance(delta, int) and delta == 1:
        return limit if isinstance(start, int) and start == 0 else limit - start
    if first.dtype is dtypes.int32 or all(isinstance(n, int) for n in (start, limit, delta)):
        return -((start - limit) // delta)
    # The distance between two int64 numbers may only fit in a uint64.
    span, stride = (
        conversion.cast(bind(Select, step > 0, x, -x), dtypes.uint64) for x in (last - first, step)
    )
    length = conversion.cast((span - 1) // stride + 1, dtypes.int64)
    return to_dim(bind(Select, span == 0, conversion.cast(span, dtypes.int64), length))


@public
def range(
    start: TensorLike,
    limit: TensorLike = None,
    delta: TensorLike = 1,
    dtype: Any = None,
    name: str | None = "range",
) -> Tensor:
    """Returns the numbers from `start` up to but not including `limit`, `delta` apart."""
    bounds = (0, start, delta) if limit is None else (start, limit, delta)
    if dtype is None and current.trace is None and all(map(_is_small_int, bounds)):
        if (bounds[1] - bounds[0]) * delta > 0:
            return Tensor(np.arange(*bounds, dtype=np.int32), dtypes.int32)
    first, step, length = range_bounds(start, limit, delta, dtype)
    counted = conversion.cast(shaping.iota(length), first.dtype)
    if not _is_literally(delta, 1):
        counted = counted * step
    return counted if limit is None or _is_literally(start, 0) else counted + first


range._bounds = range_bounds  # type: ignore[attr-defined]  # A staged `for` needs no more.


def _is_small_int(value: Any) -> bool:
    return type(value) is int and abs(value) < 2**24


def _is_literally(value: Any, number: int) -> bool:
    return type(value) is int and value == number


@public
def linspace(
    start: TensorLike, stop: TensorLike, num: TensorLike, name: str | None = None, axis: int = 0
) -> Tensor:
    """Returns `num` evenly spaced values from `start` to `stop`, along a new axis."""
    first, last = convert_alike(start, stop)
    count = to_dim(num)
    span = last - first
    dims = dims_of(span)
    axis = shaping.to_axis(axis, len(dims) + 1)
    gaps = shaping.at_least(count - 1, 1)
    step = span / shaping.dim_tensor(gaps, span.dtype)
    first, last, step = (
        shaping.expand(shaping.broadcast(conversion.cast(x, step.dtype), dims), axis)
        for x in (first, last, step)
    )
    places = shaping.iota_along(count, axis, len(dims) + 1)
    inner = first + step * conversion.cast(places, step.dtype)
    # The ends are exact, whatever the step's rounding.
    return bind(Select, places == 0, first, bind(Select, places == gaps, last, inner))


@public
def eye(
    num_rows: TensorLike,
    num_columns: TensorLike = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Returns an identity matrix, or a batch of them."""
    rows = to_dim(num_rows)
    columns = rows if num_columns is None else to_dim(num_columns)
    diagonal = shaping.iota_along(rows, 0, 2) == shaping.iota(columns)
    matrix = conversion.cast(diagonal, dtypes.as_dtype(dtype))
    if batch_shape is None:
        return matrix
    return shaping.broadcast(matrix, [*to_dims(batch_shape), rows, columns])


@public(ragged=ragged_ops.derived.one_hot)
@compiled_when_hot
def one_hot(
    indices: TensorLike,
    depth: TensorLike,
    on_value: TensorLike = None,
    off_value: TensorLike = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """Returns `on_value` at each index along a new axis of length `depth`, else `off_value`."""
    indices = convert(indices)
    indices._type.require("iu", "one_hot")
    dtype = optional_dtype(dtype)
    on, off = (None if x is None else convert(x, hint=dtype) for x in (on_value, off_value))
    dtype = dtype or next((x.dtype for x in (on, off) if x is not None), dtypes.float32)
    if any(x is not None and x.dtype is not dtype for x in (on, off)):
        raise DTypeError(f"`on_value` and `off_value` must both be of dtype {dtype.name}.")
    rank = shaping.rank_of(indices) + 1
    axis = shaping.to_axis(-1 if axis is None else axis, rank)
    places = shaping.iota_along(to_dim(depth), axis, rank)
    hot = shaping.expand(conversion.cast(indices, dtypes.int64), axis) == places
    if on is None and off is None:
        return conversion.cast(hot, dtype)
    on = _one(dtype) if on is None else shaping.as_shape(on, ())
    off = shaping.zeros([], dtype) if off is None else shaping.as_shape(off, ())
    return bind(Select, hot, on, off)
