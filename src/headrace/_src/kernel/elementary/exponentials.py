"""Exponentials, logarithms, and the functions made of them."""

from __future__ import annotations

import math

from headrace._src.kernel.elementary.floats import (
    FRACTION_BITS,
    Lanes,
    bits_of,
    clamped,
    fma,
    from_bits,
    nearest,
    polynomial,
    power_of_two,
    seldom,
    shallow_polynomial,
    split_normal,
)

# ln 2 in two parts, the first so short that multiplying it by an exponent is exact.
_LN2 = {
    32: (0.693359375, math.log(2) - 0.693359375),
    64: (0.6931471806019545, -4.2009150726810846e-11),
}
# Beyond these, `exp` is 0 and infinity.
_EXP_RANGE = {32: (-104.0, 89.0), 64: (-746.0, 710.0)}
# The first and the last float32 whose `exp` is a normal number. Smaller results are flushed.
_NORMAL_EXP32 = (-87.33654022216797, 88.72283172607422)

# fmt: off
_EXP32 = (1.0, 1.0, 0.499999994, 0.166665774, 0.0416669428, 0.00836313031, 0.00138938323)
_EXPM1 = {
    32: (
        0.500000001, 0.166666667, 0.0416664569, 0.00833331003, 0.00139345317, 0.000198919699,
    ),
    64: (
        0.5, 0.1666666666666667, 0.04166666666666667, 0.008333333333325551, 0.0013888888888883332,
        0.00019841269876840357, 2.480158732699005e-05, 2.755725286336732e-06, 2.755727183153613e-07,
        2.5106262550879078e-08, 2.0915433598076003e-09,
    ),
}
_LOG = {
    32: (
        -0.5, 0.333333312, -0.250000019, 0.200007172, -0.166673748,
        0.142486208, -0.124349966, 0.116995067, -0.11421089, 0.0686054524,
    ),
    64: (
        -0.5, 0.3333333333333337, -0.24999999999999434, 0.19999999999975535, -0.16666666666809152,
        0.14285714290226392, -0.12499999988229632, 0.1111111072996344, -0.10000000293648051,
        0.09090926519529235, -0.08333341859605121, 0.07691846251495121, -0.07142178144931366,
        0.06673746435165462, -0.06266871141028912, 0.05825070238646302, -0.05349238997325343,
        0.05408138175300363, -0.06207496038793951, 0.05647814073538772, -0.02432617491821437,
    ),
}
_TANH = (-0.333333288, 0.133327567, -0.0538492741, 0.0209905349, -0.00608824265)
_ERF = (
    1.12837917, -0.376126256, 0.112835822, -0.0268536911,
    0.00518809889, -0.000800818932, 7.84725913e-05,
)
_LOG_ERFC = (
    5.53296058e-05, -1.12898066, -0.634347183, -0.107266637,
    0.0245204898, -0.00396501356, 0.000396334025, -1.81733614e-05,
)
_ERFC = (
    0.510791354, 0.687160906, 0.558943985, 0.145745254, -0.172064516,
    -0.102976964, 0.0979893126, 0.0461004134, -0.0706425896, 0.0157669656,
)
# fmt: on


def _reduced(x: Lanes) -> tuple[Lanes, Lanes]:
    """A small `r` and the integer `n` of `x = r + n * ln 2`."""
    high, low = _LN2[x.type.bits]
    n, exponent = nearest(x, 1 / math.log(2))
    return fma(n, -low, fma(n, -high, x)), exponent


def _small_expm1(r: Lanes) -> Lanes:
    return fma(r * r, shallow_polynomial(r, _EXPM1[r.type.bits]), r)


def _moderate_exp(x: Lanes) -> Lanes:
    """For float32 with |x| < 87, whose result is a normal number."""
    r, exponent = _reduced(x)
    return polynomial(r, _EXP32) * power_of_two(exponent)


def _exp32(x: Lanes) -> Lanes:
    """Adds to the exponent's bits, which is right wherever the result is a normal number."""
    (low, high), (r, exponent) = _NORMAL_EXP32, _reduced(x)
    result = from_bits(bits_of(polynomial(r, _EXP32)) + (exponent << FRACTION_BITS[32]))
    result = seldom(x < low, lambda: x.like(0.0), result)
    return seldom(~(x <= high), lambda: x + math.inf, result)  # NaN stays NaN.


def exp(x: Lanes) -> Lanes:
    if x.type.bits == 32:
        return _exp32(x)
    r, exponent = _reduced(clamped(x, *_EXP_RANGE[x.type.bits]))
    half = exponent >> 1  # Two factors reach zero and infinity.
    first, second = power_of_two(half), power_of_two(exponent - half)
    # Masked logits are common, and some CPUs take long over a product that underflows.
    second = seldom(x < _EXP_RANGE[x.type.bits][0], lambda: x.like(0.0), second)
    return fma(r * r * first, shallow_polynomial(r, _EXPM1[64]), fma(r, first, first)) * second


def expm1(x: Lanes) -> Lanes:
    r, exponent = _reduced(clamped(x, -40.0, _EXP_RANGE[x.type.bits][1]))
    small, half = _small_expm1(r), power_of_two(exponent - 1)  # The whole power might overflow.
    return (
        (exponent == 0).select(small, fma(small, half, half - 0.5) * 2.0).intrinsic("copysign", x)
    )


def _log_of_parts(r: Lanes, exponent: Lanes, correction: Lanes | None = None) -> Lanes:
    n, (high, low) = exponent.to(r.type), _LN2[r.type.bits]
    tail = n * low if correction is None else fma(n, low, correction)
    return fma(r * r, shallow_polynomial(r, _LOG[r.type.bits]), tail) + fma(n, high, r)


def log_where_usual(x: Lanes, logarithm: Lanes) -> Lanes:
    """The logarithm of `x`, given what it is where `x` is positive and finite."""
    is_special = ~((x > 0.0) & (x < math.inf))
    return seldom(
        is_special, lambda: (x == 0.0).select(-math.inf, (x < 0.0).select(math.nan, x)), logarithm
    )


def log(x: Lanes) -> Lanes:
    return log_where_usual(x, _log_of_parts(*split_normal(x)))


def log1p(x: Lanes) -> Lanes:
    total = 1.0 + x
    lost = x - (total - 1.0)  # In rounding that sum.
    result = _log_of_parts(*split_normal(total), lost / total)
    return log_where_usual(total, result).intrinsic("copysign", x)


def tanh(x: Lanes) -> Lanes:
    size = x.intrinsic("fabs")
    if x.type.bits == 64:
        r, exponent = _reduced((size > 20.0).select(40.0, size + size))
        scale, small = power_of_two(exponent), _small_expm1(r)
        ratio = fma(small, scale, scale - 1.0) / fma(small, scale, scale + 1.0)
        return ratio.intrinsic("copysign", x)
    square = x * x
    near_zero = fma(size * square, polynomial(square, _TANH), size)
    capped = (size > 10.0).select(10.0, size)
    far = 1.0 - 2.0 / (_moderate_exp(capped + capped) + 1.0)
    return (size < 0.625).select(near_zero, far).intrinsic("copysign", x)


def erf(x: Lanes) -> Lanes:
    if x.type.bits == 64:
        return x.libm("erf")
    size = x.intrinsic("fabs")
    near_zero = size * polynomial(x * x, _ERF)
    far = 1.0 - _moderate_exp(polynomial((size > 4.0).select(4.0, size), _LOG_ERFC))
    return (size < 1.0).select(near_zero, far).intrinsic("copysign", x)


def erfc(x: Lanes) -> Lanes:
    """`exp(-x * x)` times a factor that is smooth in `2 / (2 + |x|)`."""
    if x.type.bits == 64:
        return x.libm("erfc")
    size = x.intrinsic("fabs")
    size = (size > 9.3).select(9.3, size)  # From here on the result is below the normal numbers.
    square, t = size * size, 2.0 / (2.0 + size)
    factor = t * polynomial(t - 0.5, _ERFC)
    lost = fma(size, size, -square)  # In rounding the square, which `exp` would magnify.
    tail = _moderate_exp(-square) * fma(-lost, factor, factor)
    return (x < 0.0).select(2.0 - tail, tail)
