"""Special functions whose series and continued fractions run until they converge, in float64."""

from __future__ import annotations

import math

from headrace._src.kernel.subset import inline, intrinsic, kernel

_exp = intrinsic(lambda code, x: x.libm("exp"))
_log = intrinsic(lambda code, x: x.libm("log"))
_log1p = intrinsic(lambda code, x: x.libm("log1p"))
_lgamma = intrinsic(lambda code, x: x.libm("lgamma"))
_pow = intrinsic(lambda code, x, y: x.libm("pow", y))
_floor = intrinsic(lambda code, x: x.intrinsic("floor"))
_sqrt = intrinsic(lambda code, x: x.intrinsic("sqrt"))

_EPSILON = 2.0**-53
_TINY = 1e-300  # Stands in for a zero in a continued fraction, as in Lentz's method.
_MOST_TERMS = 10_000_000  # Enough for parameters up to 1e12. Beyond that, the result may be NaN.
_ASYMPTOTIC_BESSEL = 20.0  # From here on, that series has terms below `_EPSILON`.
# The Bernoulli numbers B2, B4 and so on, each over the factorial of its index.
_BERNOULLI = tuple(
    number / math.factorial(2 * place)
    for place, number in enumerate(
        (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510), 1
    )
)


@inline
def _scaled_bessel(order: float, x: float) -> float:
    """`exp(-x) * I(order, x)`, for order 0 or 1 and `x >= 0`."""
    term, total, step = 1.0, 1.0, 1.0
    if x < _ASYMPTOTIC_BESSEL:
        while term > total * _EPSILON:
            term *= x * x / (4 * step * (step + order))
            total += term
            step += 1
        return total * _exp(-x) * (x / 2 if order > 0 else 1.0)
    while abs(term) > _EPSILON and step < 2 * _ASYMPTOTIC_BESSEL:
        term *= ((2 * step - 1) * (2 * step - 1) - 4 * order) / (8 * step * x)
        total += term
        step += 1
    return total / _sqrt(x) / math.sqrt(2 * math.pi)


@kernel
def bessel_i0e(x: float) -> float:
    return _scaled_bessel(0.0, abs(x))


@kernel
def bessel_i1e(x: float) -> float:
    size = _scaled_bessel(1.0, abs(x))
    return -size if x < 0 else size


@inline
def _nonzero(x: float) -> float:
    return _TINY if abs(x) < _TINY else x


@kernel
def _gamma_tail(a: float, x: float) -> float:
    """The regularized lower incomplete gamma function if `x < a + 1`, and else the upper one."""
    scale = _exp(a * _log(x) - x - _lgamma(a))
    if scale == 0:
        return 0.0
    if x < a + 1:
        term = total = 1 / a
        for step in range(1, _MOST_TERMS):
            term *= x / (a + step)
            total += term
            if term <= total * _EPSILON:
                return scale * total
        return math.nan
    c, d = 1 / _TINY, 1 / (x + 1 - a)
    total = d
    for step in range(1, _MOST_TERMS):
        above, below = step * (a - step), x + 1 - a + 2 * step
        c, d = _nonzero(below + above / c), 1 / _nonzero(below + above * d)
        total *= c * d
        if abs(c * d - 1) <= 4 * _EPSILON:
            return scale * total
    return math.nan


@inline
def _incomplete_gamma(a: float, x: float, is_lower: bool) -> float:
    if not (a > 0 and x >= 0):
        return math.nan
    tail = 0.0 if x == math.inf or a == math.inf else _gamma_tail(a, x)
    return tail if (x < a + 1) == is_lower else 1 - tail


@kernel
def igamma(a: float, x: float) -> float:
    return 0.0 if x == 0 else _incomplete_gamma(a, x, True)


@kernel
def igammac(a: float, x: float) -> float:
    return _incomplete_gamma(a, x, False)


@kernel
def _beta_tail(a: float, b: float, x: float) -> float:
    """By a continued fraction, which converges quickly below the mean."""
    scale = _exp(a * _log(x) + b * _log1p(-x) + _lgamma(a + b) - _lgamma(a) - _lgamma(b)) / a
    if not scale > 0:
        return scale
    c, d = 1 / _TINY, 1.0
    total = 1.0
    for step in range(1, _MOST_TERMS):
        m = step // 2
        above = m * (b - m) if step % 2 == 0 else -(a + m) * (a + b + m)
        above *= x / ((a + (step - 1)) * (a + step))
        c, d = _nonzero(1 + above / c), 1 / _nonzero(1 + above * d)
        total *= c * d
        if step % 2 == 1 and abs(c * d - 1) <= 4 * _EPSILON:
            return scale * total
    return math.nan


@kernel
def betainc(a: float, b: float, x: float) -> float:
    if not (a > 0 and b > 0 and x >= 0 and x <= 1):
        return math.nan
    if x < (a + 1) / (a + b + 2):
        return _beta_tail(a, b, x)
    return 1 - _beta_tail(b, a, 1 - x)


@kernel
def zeta(x: float, q: float) -> float:
    """Hurwitz's: the first terms one by one, and the rest by Euler and Maclaurin's formula."""
    if x == 1:
        return math.inf
    if not (x > 1 and q > -_MOST_TERMS):
        return math.nan
    if q <= 0 and q == _floor(q):
        return math.inf if x == 2 * _floor(x / 2) else math.nan
    total = 0.0
    while q < 12 + x:
        term = _pow(q, -x)
        total += term
        if q > 0 and not term > abs(total) * _EPSILON:
            return total
        q += 1
    power = _pow(q, -x)
    if power == 0:
        return total + _pow(q, 1 - x) / (x - 1)
    total += power * (q / (x - 1) + 0.5)
    term, rising = power * x / q, x
    for weight in _BERNOULLI:
        total += weight * term
        term *= (rising + 1) * (rising + 2) / (q * q)
        rising += 2
    return total
