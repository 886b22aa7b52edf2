"""Arithmetic, comparison and logic. Integers wrap around, and nothing here can trap."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.ir.nodes import Op, Value
from headrace._src.ir.primitive import Rewriter, primitive, register
from headrace._src.ir.types import TensorType, same_dtype
from headrace._src.prims.conversion import conjugated, from_parts
from headrace._src.prims.interfaces import Array, Emitter, Lowering
from headrace._src.prims.pointwise import (
    INEXACT,
    NUMBERS,
    REALS,
    Pointwise,
    flushed,
    is_zero,
    pointwise,
)

Lanes = Any


def _add(k: Lowering, x: Lanes, y: Lanes) -> Lanes:
    return x + y


def _subtract(k: Lowering, x: Lanes, y: Lanes) -> Lanes:
    return x - y


def _evaluate_multiply(xp: Any, x: Any, y: Any) -> Any:
    if x.dtype.kind != "c":
        return xp.multiply(x, y)
    # NumPy's own complex product rounds differently on CPUs that can fuse a multiply and an add.
    real, imag = x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real
    return from_parts(xp, real, imag)


def _safe_divisor(y: Lanes) -> Lanes:
    """The hardware traps on 0 and on -1 under the lowest integer. Callers check for both."""
    traps = (y == 0) | (y == -1) if y.type.kind == "i" else y == 0
    return traps.select(1, y)


def _floor_mod(k: Lowering, x: Lanes, y: Lanes) -> Lanes:
    if x.type.kind != "f":
        return x % _safe_divisor(y)
    rest = x.flushed().libm("fmod", y.flushed())
    return ((rest != 0) & ((rest < 0) != (y < 0))).select(rest + y, rest)


def _evaluate_floor_mod(xp: Any, x: Any, y: Any) -> Any:
    if x.dtype.kind in "iu":
        return xp.mod(x, y)
    rest = xp.fmod(flushed(x), flushed(y))
    return xp.where((rest != 0) & ((rest < 0) != (y < 0)), rest + y, rest)


def larger(x: Lanes, y: Lanes) -> Lanes:
    """The maximum, which is NaN if either is."""
    return ((x > y) | (x != x) if x.type.kind == "f" else x > y).select(x, y)


def smaller(x: Lanes, y: Lanes) -> Lanes:
    return ((x < y) | (x != x) if x.type.kind == "f" else x < y).select(x, y)


def _route(emit: Emitter, to_first: Any, g: Any) -> tuple[Any, Any]:
    zero = emit.constant(0, g.dtype)
    return lambda: emit(Select, to_first, g, zero), lambda: emit(Select, to_first, zero, g)


def _absolute(k: Lowering, x: Lanes) -> Lanes:
    return x.intrinsic("fabs") if x.type.kind == "f" else (x < 0).select(-x, x)


def _sign(k: Lowering, x: Lanes) -> Lanes:
    return (x > 0).select(1, (x < 0).select(-1, (x == 0).select(0, x)))


def _evaluate_sign(xp: Any, x: Any) -> Any:
    return xp.sign(x) + x.dtype.type(0)  # bfloat16 alone would keep a negative zero.


def _equal(k: Lowering, x: Lanes, y: Lanes) -> Lanes:
    if x.type.kind == "f" and 0 in (x.known, y.known):
        return is_zero(x if y.known == 0 else y)
    if x.type.kind != "p":
        return x == y
    from headrace._src.runtime import blocks

    return k.call(blocks.strings_equal, x, y)


def _shift_count(y: Lanes) -> Lanes:
    return smaller(larger(y, y.like(0)), y.like(y.type.bits - 1))


def _clipped(xp: Any, y: Any) -> Any:
    return xp.clip(y, 0, 8 * y.dtype.itemsize - 1)


Add = pointwise("add", NUMBERS, "add", _add, lambda emit, g, r, x, y: (g, g), native=NUMBERS)
Subtract = pointwise(
    "subtract", NUMBERS, "subtract", _subtract,
    lambda emit, g, r, x, y: (g, lambda: -g), native=NUMBERS,
)  # fmt: skip
Multiply = pointwise(
    "multiply", NUMBERS, _evaluate_multiply, lambda k, x, y: x * y,
    lambda emit, g, r, x, y: (lambda: g * conjugated(emit, y), lambda: g * conjugated(emit, x)),
    native=NUMBERS,
)  # fmt: skip
Divide = pointwise(
    "divide", INEXACT, "divide", lambda k, x, y: x / y,
    lambda emit, g, r, x, y: (
        lambda: g / conjugated(emit, y), lambda: -g * conjugated(emit, r / y)
    ),
    native=NUMBERS,
)  # fmt: skip
FloorMod = pointwise(
    "floor_mod", REALS, _evaluate_floor_mod, _floor_mod,
    lambda emit, g, r, x, y: (g, lambda: -g * emit(FloorDivide, x, y)),
)  # fmt: skip
Negative = pointwise(
    "negative", NUMBERS, "negative", lambda k, x: -x, lambda emit, g, r, x: (-g,), native=NUMBERS
)
Sign = pointwise("sign", REALS, _evaluate_sign, _sign, lambda emit, g, r, x: (emit.zeros_like(g),))
Absolute = pointwise(
    "absolute", REALS, "abs", _absolute, lambda emit, g, r, x: (g * emit(Sign, x),)
)
Floor = pointwise("floor", "f", "floor", lambda k, x: x.intrinsic("floor"))
Ceil = pointwise("ceil", "f", "ceil", lambda k, x: x.intrinsic("ceil"))
Round = pointwise("round", "f", "rint", lambda k, x: x.intrinsic("roundeven"))
Sqrt = pointwise(
    "sqrt", INEXACT, "sqrt", lambda k, x: x.intrinsic("sqrt"),
    lambda emit, g, r, x: (0.5 * g / conjugated(emit, r),),
)  # fmt: skip

Equal = pointwise("equal", "biufch", "equal", _equal, compares=True, native="biufch")
Less = pointwise("less", REALS, "less", lambda k, x, y: x < y, compares=True)
LessEqual = pointwise("less_equal", REALS, "less_equal", lambda k, x, y: x <= y, compares=True)

And = pointwise("and", "biu", "bitwise_and", lambda k, x, y: x & y)
Or = pointwise("or", "biu", "bitwise_or", lambda k, x, y: x | y)
Xor = pointwise("xor", "biu", "bitwise_xor", lambda k, x, y: x ^ y)
Not = pointwise("not", "biu", "invert", lambda k, x: ~x)
ShiftLeft = pointwise(
    "shift_left", "iu", lambda xp, x, y: xp.left_shift(x, _clipped(xp, y)),
    lambda k, x, y: x << _shift_count(y),
)  # fmt: skip
ShiftRight = pointwise(
    "shift_right", "iu", lambda xp, x, y: xp.right_shift(x, _clipped(xp, y)),
    lambda k, x, y: x >> _shift_count(y),
)  # fmt: skip


class _Extreme(Pointwise):
    """Of two zeros it gives the second, or for half types the first, as in TensorFlow."""

    def result_dtype(self, x: TensorType, y: TensorType) -> DType:
        dtype = same_dtype(self.name, x, y)
        x.require(REALS, self.name)
        return dtype

    def evaluate(self, xp: Any, x: Any, y: Any) -> Any:
        if dtypes.BY_NUMPY[x.dtype] is dtypes.bfloat16:  # Its functions give the second.
            x, y = y, x
        return getattr(xp, self.ufunc)(x, y)

    def lower(self, k: Lowering, *operands: Array, **attrs: Any) -> Array:
        return super().lower(k, *(operands[::-1] if k.result_dtype.is_half else operands))


class _Maximum(_Extreme):
    ufunc = "maximum"

    def derivatives(self, emit: Emitter, g: Any, r: Any, x: Any, y: Any) -> Any:
        return _route(emit, x >= y, g)

    def lanes(self, k: Lowering, x: Lanes, y: Lanes) -> Lanes:
        return larger(x, y)


class _Minimum(_Extreme):
    ufunc = "minimum"

    def derivatives(self, emit: Emitter, g: Any, r: Any, x: Any, y: Any) -> Any:
        return _route(emit, x <= y, g)

    def lanes(self, k: Lowering, x: Lanes, y: Lanes) -> Lanes:
        return smaller(x, y)


Maximum, Minimum = register(_Maximum(), "maximum"), register(_Minimum(), "minimum")


@primitive
class FloorDivide(Pointwise):
    native_kinds = REALS

    def result_dtype(self, x: TensorType, y: TensorType) -> DType:
        dtype = same_dtype(self.name, x, y)
        x.require(REALS, self.name)
        return dtype

    def evaluate(self, xp: Any, x: Any, y: Any) -> Any:
        return xp.floor_divide(x, y) if x.dtype.kind in "iu" else xp.floor(xp.divide(x, y))

    def simplify(self, rewriter: Rewriter, op: Op) -> list[Value] | None:
        """Floats take two ops, so that a half type's quotient is rounded in between."""
        if not op.results[0].type.dtype.is_floating:
            return None
        return rewriter.emit(Floor, rewriter.emit(Divide, op.operands, {}), {})

    def lanes(self, k: Lowering, x: Lanes, y: Lanes) -> Lanes:
        quotient = x // _safe_divisor(y)
        return (y == -1).select(-x, quotient) if x.type.kind == "i" else quotient


@primitive
class Select(Pointwise):
    def result_dtype(self, condition: TensorType, x: TensorType, y: TensorType) -> DType:
        condition.require("b", "where")
        return same_dtype("where", x, y)

    def evaluate(self, xp: Any, condition: Any, x: Any, y: Any) -> Any:
        return xp.where(condition, x, y)

    def derivatives(self, emit: Emitter, g: Any, r: Any, condition: Any, x: Any, y: Any) -> Any:
        return None, *_route(emit, condition, g)

    def lanes(self, k: Lowering, condition: Lanes, x: Lanes, y: Lanes) -> Lanes:
        return condition.select(x, y)
