"""Sine and cosine. Huge angles, infinity and NaN are left to the C library."""

from __future__ import annotations

import math

from headrace._src.kernel.elementary.floats import (
    Lanes,
    bits_of,
    fma,
    from_bits,
    nearest,
    shallow_polynomial,
)
from headrace._src.kernel.types import BOOL

# Each part is the nearest float to what those before it leave of π / 2.
_QUARTER_TURN = {
    32: (1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15),
    64: (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33),
}
_LARGEST_ANGLE = {32: 2.0**17, 64: 2.0**40}
# fmt: off
_SIN = {
    32: (
        -0.166666644, 0.00833270372, -0.00019578444,
    ),
    64: (
        -0.16666666666666663, 0.008333333333330467, -0.00019841269836043575, 2.7557315738586845e-06,
        -2.5051057394492127e-08, 1.5912864224903485e-10,
    ),
}
_COS = {
    32: (
        -0.5, 0.0416666488, -0.00138874902, 2.44511954e-05,
    ),
    64: (
        -0.5, 0.04166666666666663, -0.0013888888888879136, 2.480158729244238e-05,
        -2.755731513986505e-07, 2.0875820392919242e-09, -1.1364159788213591e-11,
    ),
}
# fmt: on


def _shifted_sine(size: Lanes, quarter_turns: int, sign: Lanes) -> Lanes:
    width, r = size.type.bits, size
    n, quadrant = nearest(size, 2 / math.pi)
    for part in _QUARTER_TURN[width]:
        r = n.intrinsic("fma", -part, r)
    square, quadrant = r * r, quadrant + quarter_turns
    sign = from_bits(bits_of(sign) ^ ((quadrant >> 1) << (width - 1)))
    sine = fma(r * square, shallow_polynomial(square, _SIN[width]), r)
    cosine = fma(square, shallow_polynomial(square, _COS[width]), 1.0)
    return ((quadrant & 1) == 0).select(sine, cosine) * sign


def _wave(name: str, x: Lanes) -> Lanes:
    code, size = x.code, x.intrinsic("fabs")
    if code.target.triple.startswith("x86") and not code.target.has("fma"):
        return x.libm(name)  # The angle's reduction needs exact products.
    if name == "sin":
        result = _shifted_sine(size, 0, x.like(1.0).intrinsic("copysign", x))
    else:
        result = _shifted_sine(size, 1, x.like(1.0))
    is_usual = are_usual = size < _LARGEST_ANGLE[x.type.bits]
    if x.type.lanes > 1:
        are_usual = code.call_intrinsic("vector.reduce.and", BOOL, [is_usual], [is_usual.type])
    return code.either(
        are_usual, lambda: result, lambda: is_usual.select(result, x.libm(name)), likely=True
    )


def sin(x: Lanes) -> Lanes:
    return _wave("sin", x)


def cos(x: Lanes) -> Lanes:
    return _wave("cos", x)
