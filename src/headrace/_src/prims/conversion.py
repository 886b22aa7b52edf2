"""Changes of dtype, and the parts of complex numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DTypeError, ShapeError, UnimplementedError
from headrace._src.ir.nodes import Op, Value
from headrace._src.ir.primitive import Rewriter, primitive
from headrace._src.ir.types import TensorType, same_dtype
from headrace._src.prims.interfaces import Emitter, Lowering
from headrace._src.prims.pointwise import Pointwise, is_zero

Lanes = Any
SIZE_TOO_LARGE = "A size of {} does not fit int32. Pass `out_type=tf.int64`."


def _bound(x: np.ndarray) -> float:
    """At least the largest magnitude. For few elements, twice their norm is quicker to find."""
    return 2 * float(np.vdot(x, x)) ** 0.5 if x.size < 256 else np.abs(x).max()


def _truncated(xp: Any, x: Any, dtype: DType) -> Any:
    """A float as an integer. NaN and values out of range give what x86 gives, everywhere."""
    x = x.astype(np.float32) if x.dtype.itemsize <= 2 else x
    through = np.dtype(np.int32 if dtype.size < 4 or dtype is dtypes.int32 else np.int64)
    limit = 2.0 ** (8 * through.itemsize - 1)
    if xp is np and _bound(x) < limit:
        return x.astype(through).astype(dtype.numpy, copy=False)
    if dtype is dtypes.uint64:
        x = xp.where(x >= limit, x - 2 * limit, x)
    return xp.where(xp.abs(x) < limit, x, -limit).astype(through).astype(dtype.numpy)


def _truncated_lanes(k: Lowering, x: Lanes, dtype: DType) -> Lanes:
    through = dtypes.int32 if dtype.size < 4 or dtype is dtypes.int32 else dtypes.int64
    limit = 2.0 ** (8 * through.size - 1)
    if dtype is dtypes.uint64:
        x = (x >= limit).select(x - 2 * limit, x)
    in_range = (x.intrinsic("fabs") < limit).select(x, -limit)
    return in_range.to(k.lane_type(through)).to(k.lane_type(dtype))


@primitive
class Cast(Pointwise):
    """With `is_size`, it fails on a size that int32 cannot hold. As with a lack of memory, that
    is no effect: the op is dropped when unused, and keeps no pass from moving others."""

    cost = 0

    def result_dtype(self, x: TensorType, *, dtype: DType, is_size: bool = False) -> DType:
        if x.dtype.is_handle or dtype.is_handle:
            raise UnimplementedError(
                f"Cast {x.dtype.name} to {dtype.name} is not supported. "
                "Use `tf.strings.to_number` or `tf.strings.as_string`."
            )
        return dtype

    def evaluate(self, xp: Any, x: Any, *, dtype: DType, is_size: bool = False) -> Any:
        if (
            is_size
            and isinstance(x, np.ndarray | np.generic)
            and np.any(np.greater_equal(x, 2**31))
        ):
            raise ShapeError(SIZE_TOO_LARGE.format(x.max()))
        if x.dtype.kind == "c" and not dtype.is_complex and not dtype.is_bool:
            x = x.real
        if dtype.is_integer and x.dtype.kind not in "biu":
            return _truncated(xp, x, dtype)
        if dtype.is_half:
            x = x.astype(np.float32)
        return x.astype(dtype.numpy)

    def derivatives(self, emit: Emitter, g: Any, r: Any, x: Any, **attrs: Any) -> Any:
        return (emit(Cast, g, dtype=x.dtype) if x.dtype.kind in "fc" else None,)

    def simplify(self, rewriter: Rewriter, op: Op) -> list[Value] | None:
        return op.operands if op.operands[0].type == op.results[0].type else None

    def can_lower(self, op: Op) -> bool:
        is_checkable = op.operands[0].shape == () or not op.attrs.get("is_size")
        return is_checkable and Pointwise.can_lower(self, op)

    def lower(self, k: Lowering, x: Any, *, dtype: DType, is_size: bool = False) -> Any:  # type: ignore[override]
        if is_size:
            size = x.at(())
            k.check(size < 2**31, SIZE_TOO_LARGE, size, error=ShapeError)
        return Pointwise.lower(self, k, x, dtype=dtype)

    def lanes(self, k: Lowering, x: Lanes, *, dtype: DType) -> Lanes:
        if dtype.is_bool:
            return ~is_zero(x)
        if dtype.is_complex:
            part = k.lane_type(dtype.real_dtype)
            real, imag = (x.real, x.imag) if x.type.kind == "c" else (x, x.like(0))
            return real.to(part).with_imaginary(imag.to(part))
        x = x.real if x.type.kind == "c" else x
        if dtype.is_integer and x.type.kind == "f":
            return _truncated_lanes(k, x, dtype)
        return x.to(k.lane_type(dtype))


@primitive
class Bitcast(Pointwise):
    """The same bits as another dtype of the same width."""

    cost = 0

    def result_dtype(self, x: TensorType, *, dtype: DType) -> DType:
        if x.dtype.size != dtype.size or x.dtype.kind not in "iuf" or dtype.kind not in "iuf":
            raise DTypeError(f"Cannot bitcast {x.dtype.name} to {dtype.name} element by element.")
        return dtype

    def evaluate(self, xp: Any, x: Any, *, dtype: DType) -> Any:
        return x.view(dtype.numpy)

    def lower(self, k: Lowering, x: Any, *, dtype: DType) -> Any:  # type: ignore[override]
        return k.lazy(x.dims, lambda i: k.reinterpret(x.at(i), x.dtype, dtype), [x], aligned=True)


def from_parts(xp: Any, real: Any, imag: Any) -> Any:
    pairs = xp.stack(xp.broadcast_arrays(real, imag), axis=-1)
    whole = np.result_type(real.dtype, np.complex64)
    return xp.reshape(xp.ravel(pairs).view(whole), pairs.shape[:-1])


@primitive
class MakeComplex(Pointwise):
    def result_dtype(self, real: TensorType, imag: TensorType) -> DType:
        part = same_dtype("complex", real, imag)
        if part not in (dtypes.float32, dtypes.float64):
            raise DTypeError(f"The parts of a complex number cannot be {part.name}.")
        return dtypes.complex64 if part is dtypes.float32 else dtypes.complex128

    def evaluate(self, xp: Any, real: Any, imag: Any) -> Any:
        return from_parts(xp, real, imag)

    def derivatives(self, emit: Emitter, g: Any, r: Any, real: Any, imag: Any) -> Any:
        return emit(ComplexPart, g, part="real"), emit(ComplexPart, g, part="imag")

    def lanes(self, k: Lowering, real: Lanes, imag: Lanes) -> Lanes:
        return real.with_imaginary(imag)


@primitive
class ComplexPart(Pointwise):
    """`part` is "real" or "imag"."""

    cost = 0

    def result_dtype(self, x: TensorType, *, part: str) -> DType:
        return x.require("c", part).dtype.real_dtype

    def evaluate(self, xp: Any, x: Any, *, part: str) -> Any:
        return getattr(x, part)

    def derivatives(self, emit: Emitter, g: Any, r: Any, x: Any, *, part: str) -> Any:
        zero = emit.constant(0, g.dtype)
        return (emit(MakeComplex, *((g, zero) if part == "real" else (zero, g))),)

    def lanes(self, k: Lowering, x: Lanes, *, part: str) -> Lanes:
        return getattr(x, part)


def conjugated(emit: Emitter, x: Any) -> Any:
    if not x.dtype.is_complex:
        return x
    return emit(MakeComplex, emit(ComplexPart, x, part="real"), -emit(ComplexPart, x, part="imag"))
