"""Changes of dtype other than `cast`: of the bits, and within limits."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DTypeError, ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.versions import UNARY
from headrace._src.prims.arithmetic import Maximum, Minimum, ShiftLeft, ShiftRight
from headrace._src.prims.conversion import Bitcast, ComplexPart, MakeComplex
from headrace._src.prims.reductions import Reduce
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import dims_of, rank_of

_UNSIGNED = {1: dtypes.uint8, 2: dtypes.uint16, 4: dtypes.uint32, 8: dtypes.uint64}


@public(ragged=UNARY)
def bitcast(input: TensorLike, type: Any, name: str | None = None) -> Tensor:
    """Returns the same bytes as another dtype, with a last axis more or less if widths differ."""
    x, dtype = convert(input), dtypes.as_dtype(type)
    if x.dtype.is_handle or dtype.is_handle:
        raise DTypeError("Strings cannot be bitcast. Use `tf.io.decode_raw`.")
    dims = dims_of(x)
    if x.dtype.size > dtype.size:
        dims.append(x.dtype.size // dtype.size)
    elif x.dtype.size < dtype.size:
        needed = dtype.size // x.dtype.size
        if not dims or x._type.dims[-1] not in (needed, None):
            raise ShapeError(f"To become {dtype.name}, shape {x.shape} must end in {needed}.")
        x = shaping.as_shape(x, (*x._type.dims[:-1], needed))
        dims.pop()
    if x.dtype.is_complex:
        parts = [bind(ComplexPart, x, part=part) for part in ("real", "imag")]
        x = shaping.stack(parts, rank_of(x))
    if not dtype.is_complex:
        return _from_real(x, dims, dtype)
    pairs = _from_real(x, [*dims, 2], dtype.real_dtype)
    return bind(MakeComplex, pairs[..., 0], pairs[..., 1])


def _reinterpreted(x: Tensor, dtype: DType) -> Tensor:
    return cast(x, dtype) if x.dtype.is_bool or dtype.is_bool else bind(Bitcast, x, dtype=dtype)


def _from_real(x: Tensor, dims: list[Any], dtype: DType) -> Tensor:
    """Little-endian, through unsigned integers."""
    source, target = _UNSIGNED[x.dtype.size], _UNSIGNED[dtype.size]
    if source is not target:
        narrow, wide = sorted((source, target), key=lambda each: each.size)
        shifts = convert(list(range(0, 8 * wide.size, 8 * narrow.size)), wide)
        x = _reinterpreted(x, source)
        if source is wide:
            x = cast(bind(ShiftRight, shaping.expand(x, rank_of(x)), shifts), narrow)
        else:
            pieces = cast(shaping.reshape(x, [*dims, len(shifts)]), wide)
            x = bind(Reduce, bind(ShiftLeft, pieces, shifts), axes=(len(dims),), kind="sum")
    return shaping.reshape(_reinterpreted(x, dtype), dims)


def _limit_within(limit: Any, dtype: DType) -> Tensor:
    """The value of `dtype` that is nearest to `limit` without being further from zero."""
    if dtype.is_integer:
        return convert(int(limit), dtype)
    nearest = np.array(float(limit), dtype.numpy)
    if abs(float(nearest)) > abs(limit):
        nearest = np.nextafter(nearest, np.zeros_like(nearest))
    return convert(nearest)


def _limits(dtype: DType) -> tuple[Any, Any]:
    """As Python numbers, which compare exactly."""
    return (dtype.min, dtype.max) if dtype.is_integer else (float(dtype.min), float(dtype.max))


@public(ragged=UNARY)
def saturate_cast(value: TensorLike, dtype: Any, name: str | None = None) -> Tensor:
    """As `cast`, but values beyond the range of `dtype` become its nearest limit."""
    x, dtype = convert(value), dtypes.as_dtype(dtype)
    if x.dtype.is_complex:
        real, imag = (bind(ComplexPart, x, part=part) for part in ("real", "imag"))
        if not dtype.is_complex:
            return saturate_cast(real, dtype)
        return bind(MakeComplex, *(saturate_cast(part, dtype.real_dtype) for part in (real, imag)))
    (own_low, own_high), (low, high) = _limits(x.dtype), _limits(dtype.real_dtype)
    # A float may be infinite, and so beyond even the limits of its own dtype.
    if own_low < low or x.dtype.is_floating:
        x = bind(Maximum, x, _limit_within(max(low, own_low), x.dtype))
    if own_high > high or x.dtype.is_floating:
        x = bind(Minimum, x, _limit_within(min(high, own_high), x.dtype))
    return cast(x, dtype).__copy__()
