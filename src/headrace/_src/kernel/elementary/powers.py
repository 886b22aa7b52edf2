"""`x ** y`."""

from __future__ import annotations

import math

from headrace._src.kernel.elementary.exponentials import log_where_usual
from headrace._src.kernel.elementary.floats import (
    Lanes,
    clamped,
    fma,
    nearest,
    power_of_two,
    seldom,
    shallow_polynomial,
    split_normal,
)
from headrace._src.kernel.types import FLOAT

_LOG2 = (
    1.4426950408708794, -0.7213475209631552, 0.48089836017624593, -0.3606736553159396,
    0.28853739437873954, -0.24045433696412, 0.20617283226751987, -0.18027102577114942,
    0.15878356832510718, -0.14349039375280997, 0.14495052999815847, -0.14144788210587383,
    0.07553790398013403,
)  # fmt: skip
_EXP2 = (
    0.6931471805599453, 0.24022650922288757, 0.05550410883909618, 0.009618056678524637,
    0.0013333502386162768, 0.00015461444698569127, 1.5297323760701072e-05,
)  # fmt: skip


def _wide_power(base: Lanes, exponent: Lanes) -> Lanes:
    """In float64, with just the digits that a float32 result needs. `base` is not negative."""
    r, whole = split_normal(base)
    log2 = log_where_usual(base, fma(r, shallow_polynomial(r, _LOG2), whole.to(FLOAT)))
    product = clamped(log2 * exponent, -200.0, 200.0)
    n, whole = nearest(product, 1.0)
    r, scale = product - n, power_of_two(whole)
    return fma(r * scale, shallow_polynomial(r, _EXP2), scale)


def float_power(x: Lanes, y: Lanes) -> Lanes:
    if x.type.bits == 64:
        x, y = (each.flushed() for each in x.unified(y))
        return x.libm("pow", y)
    x, y = x.unified(y)
    size, half = x.intrinsic("fabs"), y * 0.5
    is_whole = y.intrinsic("floor") == y
    is_odd = is_whole & (half.intrinsic("floor") != half)
    sign = is_odd.select(x.like(1.0).intrinsic("copysign", x), 1.0)
    factor = (~is_whole & (x < 0.0) & (size < math.inf)).select(math.nan, sign)
    result = _wide_power(size.to(FLOAT), y.to(FLOAT)).to(x.type)
    # These are 1 even if the other operand is infinite or NaN.
    return seldom((y == 0.0) | (size == 1.0), lambda: x.like(1.0), result) * factor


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
