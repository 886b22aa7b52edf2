"""Functions whose last bits may differ between NumPy and machine code.

The common ones are inline vector code, from `kernel/elementary/`; the rest call the C library.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.prims.arithmetic import Floor, Select
from headrace._src.prims.conversion import conjugated
from headrace._src.prims.interfaces import Emitter
from headrace._src.prims.pointwise import INEXACT, NUMBERS, Pointwise, flushed, pointwise

Lanes = Any


def _inline(name: str) -> Callable[..., Lanes]:
    def lanes(k: Any, x: Lanes) -> Lanes:
        from headrace._src.kernel import elementary

        return getattr(elementary, name)(x)

    return lanes


def _each(function: Callable[[float], float]) -> Callable[..., Any]:
    """The eager rule of a function that NumPy lacks."""

    def evaluate(xp: Any, x: Any) -> Any:
        results = np.fromiter(map(function, np.asarray(x).ravel().tolist()), np.float64, x.size)
        return results.astype(x.dtype).reshape(x.shape)

    return evaluate


def _unary(
    name: str,
    evaluate: str | Callable[..., Any],
    slope: Callable[..., Any],
    kinds: str = INEXACT,
    lanes: Callable[..., Lanes] | None = None,
) -> Pointwise:
    """`slope(emit, result, x)` is the derivative."""
    return pointwise(
        name,
        kinds,
        evaluate,
        lanes or (lambda k, x: x.libm(name)),
        lambda emit, g, r, x: (g * conjugated(emit, slope(emit, r, x)),),
        exact=False,
    )


def _erf_slope(emit: Emitter, r: Any, x: Any) -> Any:
    return 2 / math.sqrt(math.pi) * emit(Exp, -(x * x))


def _log_gamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


def digamma(emit: Emitter, x: Any) -> Any:
    """By reflection below 0.5, eight steps of the recurrence, and the asymptotic series."""
    reflects = x < 0.5
    z = emit(Select, reflects, 1 - x, x)
    steps = sum(1 / (z + step) for step in range(8))
    w = 1 / ((z + 8) * (z + 8))
    series = w * (1 / 12 - w * (1 / 120 - w * (1 / 252 - w * (1 / 240 - w / 132))))
    value = emit(Log, z + 8) - 0.5 / (z + 8) - series - steps
    fraction = emit(Select, reflects, x - emit(Floor, x), emit.constant(0.25, x.dtype))
    return emit(Select, reflects, value - math.pi / emit(Tan, math.pi * fraction), value)


Exp = _unary("exp", "exp", lambda emit, r, x: r, lanes=_inline("exp"))
Log = _unary("log", "log", lambda emit, r, x: 1 / x, lanes=_inline("log"))
Tanh = _unary("tanh", "tanh", lambda emit, r, x: 1 - r * r, lanes=_inline("tanh"))
Erf = _unary("erf", _each(math.erf), _erf_slope, "f", _inline("erf"))
Erfc = _unary(
    "erfc", _each(math.erfc), lambda emit, r, x: -_erf_slope(emit, r, x), "f", _inline("erfc")
)
Expm1 = _unary("expm1", "expm1", lambda emit, r, x: emit(Exp, x), lanes=_inline("expm1"))
Log1p = _unary("log1p", "log1p", lambda emit, r, x: 1 / (1 + x), lanes=_inline("log1p"))
Sin = _unary("sin", "sin", lambda emit, r, x: emit(Cos, x), lanes=_inline("sin"))
Cos: Pointwise = _unary("cos", "cos", lambda emit, r, x: -emit(Sin, x), lanes=_inline("cos"))
Tan = _unary("tan", "tan", lambda emit, r, x: 1 + r * r)
Sinh = _unary("sinh", "sinh", lambda emit, r, x: emit(Cosh, x))
Cosh: Pointwise = _unary("cosh", "cosh", lambda emit, r, x: emit(Sinh, x))
Asin = _unary("asin", "arcsin", lambda emit, r, x: 1 / emit(Cos, r))
Acos = _unary("acos", "arccos", lambda emit, r, x: -1 / emit(Sin, r))
Atan = _unary("atan", "arctan", lambda emit, r, x: 1 / (1 + x * x))
Asinh = _unary("asinh", "arcsinh", lambda emit, r, x: 1 / emit(Cosh, r))
Acosh = _unary("acosh", "arccosh", lambda emit, r, x: 1 / emit(Sinh, r))
Atanh = _unary("atanh", "arctanh", lambda emit, r, x: 1 / (1 - x * x))
Lgamma = _unary(
    "lgamma", _each(_log_gamma), lambda emit, r, x: digamma(emit, x), "f",
    lambda k, x: x.flushed().libm("lgamma"),
)  # fmt: skip
Atan2 = pointwise(
    "atan2", "f", lambda xp, y, x: xp.arctan2(flushed(y), flushed(x)),
    lambda k, y, x: y.flushed().libm("atan2", x.flushed()),
    lambda emit, g, r, y, x: (lambda: g * x / (x * x + y * y), lambda: -g * y / (x * x + y * y)),
    exact=False,
)  # fmt: skip
Hypot = pointwise(
    "hypot", "f", "hypot", lambda k, x, y: x.libm("hypot", y),
    lambda emit, g, r, x, y: (g * x / _nonzero(emit, r), g * y / _nonzero(emit, r)),
    exact=False,
)  # fmt: skip


def _nonzero(emit: Emitter, x: Any) -> Any:
    return emit(Select, x == 0, emit.constant(1, x.dtype), x)


def _power(k: Any, x: Lanes, y: Lanes) -> Lanes:
    from headrace._src.kernel import elementary

    return (elementary.float_power if x.type.kind == "f" else elementary.integer_power)(x, y)


def _power_derivatives(emit: Emitter, g: Any, r: Any, x: Any, y: Any) -> tuple[Any, Any]:
    def by_exponent() -> Any:
        has_log = x != 0 if x.dtype.is_complex else x > 0
        return g * conjugated(emit, r * emit(Log, emit(Select, has_log, x, one)))

    one = emit.constant(1, x.dtype)
    return lambda: g * conjugated(emit, y * emit(Power, x, _nonzero(emit, y) - 1)), by_exponent


def _evaluate_power(xp: Any, x: Any, y: Any) -> Any:
    return xp.power(flushed(x), flushed(y))


Power = pointwise("power", NUMBERS, _evaluate_power, _power, _power_derivatives, exact=False)
