"""Branch-free functions on scalars and vectors alike, so lanes and tails give the same bits.

The float32 polynomials are weighted least-squares fits at Chebyshev nodes. `exp`, `log`, `tanh`
and `erf` are within 4 units in the last place, which the tests check.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from headrace.kernel.types import Kind

Lanes = Any
_F32, _I32, _U32, _U16 = Kind("f", 32), Kind("i", 32), Kind("u", 32), Kind("u", 16)
# ln 2 in two parts, the first so short that multiplying it by an exponent is exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = math.log(2) - _LN2_HIGH

_EXP = (1.0, 1.0, 0.499999994, 0.166665774, 0.0416669428, 0.00836313031, 0.00138938323)
_LOG = (
    -0.5, 0.333333312, -0.250000019, 0.200007172, -0.166673748,
    0.142486208, -0.124349966, 0.116995067, -0.11421089, 0.0686054524,
)  # fmt: skip
_TANH = (-0.333333288, 0.133327567, -0.0538492741, 0.0209905349, -0.00608824265)
_ERF = (
    1.12837917, -0.376126256, 0.112835822, -0.0268536911,
    0.00518809889, -0.000800818932, 7.84725913e-05,
)  # fmt: skip
_LOG_ERFC = (
    5.53296058e-05, -1.12898066, -0.634347183, -0.107266637,
    0.0245204898, -0.00396501356, 0.000396334025, -1.81733614e-05,
)  # fmt: skip


def _fma(a: Lanes, b: Any, c: Any) -> Lanes:
    return a.intrinsic("fmuladd", b, c)


def _polynomial(x: Lanes, coefficients: Sequence[float]) -> Lanes:
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = _fma(result, x, coefficient)
    return result


def _power_of_two(exponent: Lanes) -> Lanes:
    return ((exponent + 127) << 23).bitcast(_F32)


def _exp_parts(x: Lanes) -> tuple[Lanes, Lanes]:
    """A number near 1 and a power of two. Adding 1.5 * 2**23 rounds, and leaves NaN harmless."""
    shifted = _fma(x, 1 / math.log(2), 12582912.0)
    n = shifted - 12582912.0
    rest = _fma(n, -_LN2_LOW, _fma(n, -_LN2_HIGH, x))
    return _polynomial(rest, _EXP), shifted.bitcast(_I32) - 0x4B400000


def _moderate_exp(x: Lanes) -> Lanes:
    """For |x| < 87, whose result is a normal number."""
    near_one, exponent = _exp_parts(x)
    return near_one * _power_of_two(exponent)


def exp(x: Lanes) -> Lanes:
    near_one, exponent = _exp_parts((x > 89.0).select(89.0, (x < -104.0).select(-104.0, x)))
    half = exponent >> 1  # Two factors reach the subnormal numbers and infinity.
    return near_one * _power_of_two(half) * _power_of_two(exponent - half)


def log(x: Lanes) -> Lanes:
    subnormal = x < 2.0**-126
    bits = subnormal.select(x * 2.0**23, x).bitcast(_I32)
    exponent = (bits - 0x3F3504F3) >> 23  # So that the mantissa is in [sqrt(1/2), sqrt(2)).
    r = (bits - (exponent << 23)).bitcast(_F32) - 1.0
    n = subnormal.select(exponent - 23, exponent).to(_F32)
    result = _fma(n, _LN2_HIGH, r + _fma(r * r, _polynomial(r, _LOG), n * _LN2_LOW))
    special = (x == 0.0).select(-math.inf, (x < 0.0).select(math.nan, x))
    return ((x > 0.0) & (x < math.inf)).select(result, special)


def tanh(x: Lanes) -> Lanes:
    size, square = x.intrinsic("fabs"), x * x
    near_zero = _fma(size * square, _polynomial(square, _TANH), size)
    capped = (size > 10.0).select(10.0, size)
    far = 1.0 - 2.0 / (_moderate_exp(capped + capped) + 1.0)
    return (size < 0.625).select(near_zero, far).intrinsic("copysign", x)


def erf(x: Lanes) -> Lanes:
    size = x.intrinsic("fabs")
    near_zero = size * _polynomial(x * x, _ERF)
    far = 1.0 - _moderate_exp(_polynomial((size > 4.0).select(4.0, size), _LOG_ERFC))
    return (size < 1.0).select(near_zero, far).intrinsic("copysign", x)


def integer_power(base: Lanes, exponent: Lanes) -> Lanes:
    def by_squaring(base: Lanes, exponent: Lanes) -> Lanes:
        code = base.code
        result, factor, left = map(code.variable, (base.like(1), base, exponent))
        head, after = code.label(), code.label()
        code.continue_at(head)
        code.jump_if(left.value <= 0, after)
        result.value = ((left.value & 1) != 0).select(result.value * factor.value, result.value)
        factor.value *= factor.value
        left.value >>= 1
        code.jump(head)
        code.continue_at(after)
        return result.value

    return base.code.lane_by_lane(by_squaring, base, exponent)


# Half types convert with integer ops, as LLVM's own conversions need a library that may be absent.


def from_bfloat16(bits: Lanes) -> Lanes:
    return (bits.to(_U32) << 16).bitcast(_F32)


def to_bfloat16(x: Lanes) -> Lanes:
    bits = x.bitcast(_U32)
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return (x != x).select((bits >> 16) | 0x40, rounded).to(_U16)


def from_float16(bits: Lanes) -> Lanes:
    wide = bits.to(_U32)
    magnitude = (wide & 0x7FFF) << 13
    normal = magnitude + (112 << 23)
    subnormal = (wide & 0x3FF).to(_I32).to(_F32) * 2.0**-24
    finite = (magnitude < (1 << 23)).select(subnormal.bitcast(_U32), normal)
    result = (magnitude >= (31 << 23)).select(magnitude | (255 << 23), finite)
    return (result | ((wide & 0x8000) << 16)).bitcast(_F32)


def to_float16(x: Lanes) -> Lanes:
    bits = x.bitcast(_U32)
    magnitude = bits & 0x7FFFFFFF
    # Adding 0.5 leaves the subnormal's bits, rounded, at the bottom of the mantissa.
    subnormal = (magnitude.bitcast(_F32) + 0.5).bitcast(_U32) - (126 << 23)
    normal = (magnitude - (112 << 23) + 0xFFF + ((magnitude >> 13) & 1)) >> 13
    finite = (magnitude < (113 << 23)).select(subnormal, normal)
    beyond = (x != x).select(bits.like(0x7E00), 0x7C00)
    result = (magnitude >= (143 << 23)).select(beyond, finite)
    return (result | ((bits >> 16) & 0x8000)).to(_U16)
