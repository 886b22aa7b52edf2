"""Special functions that call a kernel for each element, eagerly too."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.kernel.types import FLOAT
from headrace._src.prims.arithmetic import Select, Sign
from headrace._src.prims.interfaces import Emitter, Lowering
from headrace._src.prims.pointwise import Pointwise, pointwise
from headrace._src.prims.transcendental import Exp, Lgamma, Log, Log1p, Power
from headrace._src.runtime import higher_functions as kernels


def _by_kernel(name: str, derivatives: Callable[..., Any]) -> Pointwise:
    def lanes(k: Lowering, *values: Any) -> Any:
        def call(*scalars: Any) -> Any:
            found = k.call(getattr(kernels, name), *(x.to(FLOAT) for x in scalars))
            return found.to(scalars[0].type)

        width = max(value.type.lanes for value in values)
        return k.code.lane_by_lane(call, *(value.splat(width) for value in values))

    return pointwise(name, "f", None, lanes, derivatives, exact=False)


def _chosen(emit: Emitter, condition: Any, number: float, otherwise: Any) -> Any:
    return emit(Select, condition, emit.constant(number, otherwise.dtype), otherwise)


def _i1e_derivatives(emit: Emitter, g: Any, r: Any, x: Any) -> tuple[Any]:
    ratio = _chosen(emit, x == 0, 0.5, r / _chosen(emit, x == 0, 1, x))
    return (g * (emit(BesselI0e, x) - emit(Sign, x) * r - ratio),)


BesselI0e: Pointwise = _by_kernel(
    "bessel_i0e", lambda emit, g, r, x: (g * (emit(BesselI1e, x) - emit(Sign, x) * r),)
)
BesselI1e: Pointwise = _by_kernel("bessel_i1e", _i1e_derivatives)


def _times_log(emit: Emitter, factor: Any, logarithm: Any) -> Any:
    """Their product, which is 0 for a factor of 0 even if the logarithm is infinite."""
    return factor * _chosen(emit, (factor == 0) & (logarithm - logarithm != 0), 0, logarithm)


def _slope_by_shape(emit: Emitter, function: Pointwise, a: Any, x: Any) -> Any:
    """It has no closed form. Differences of the fourth order in float64 give about 11 digits."""
    wide, at = emit.cast(a, dtypes.float64), emit.cast(x, dtypes.float64)
    step = 1e-3 * emit(Select, wide < 1, wide, emit(Power, wide, emit.constant(0.5, wide.dtype)))
    near, far = (
        emit(function, wide + n * step, at) - emit(function, wide - n * step, at) for n in (1, 2)
    )
    return emit.cast((8 * near - far) / (12 * step), a.dtype)


def _gamma_density(emit: Emitter, a: Any, x: Any) -> Any:
    return emit(Exp, _times_log(emit, a - 1, emit(Log, x)) - x - emit(Lgamma, a))


Igamma: Pointwise = _by_kernel(
    "igamma",
    lambda emit, g, r, a, x: (
        lambda: g * _slope_by_shape(emit, Igamma, a, x),
        lambda: g * _gamma_density(emit, a, x),
    ),
)
Igammac: Pointwise = _by_kernel(
    "igammac",
    lambda emit, g, r, a, x: (
        lambda: g * _slope_by_shape(emit, Igammac, a, x),
        lambda: -g * _gamma_density(emit, a, x),
    ),
)


def _beta_density(emit: Emitter, a: Any, b: Any, x: Any) -> Any:
    powers = _times_log(emit, a - 1, emit(Log, x)) + _times_log(emit, b - 1, emit(Log1p, -x))
    return emit(Exp, powers + emit(Lgamma, a + b) - emit(Lgamma, a) - emit(Lgamma, b))


# As in TensorFlow, these have a gradient for their last operand alone.
Betainc = _by_kernel(
    "betainc", lambda emit, g, r, a, b, x: (None, None, lambda: g * _beta_density(emit, a, b, x))
)
Zeta: Pointwise = _by_kernel(
    "zeta", lambda emit, g, r, x, q: (None, lambda: -g * x * emit(Zeta, x + 1, q))
)
NextAfter = pointwise(
    "nextafter",
    "f",
    "nextafter",
    lambda k, x, y: x.splat(y.type.lanes).libm("nextafter", y.splat(x.type.lanes)),
    lambda emit, g, r, x, y: (g, lambda: emit.zeros_like(g)),
)
