"""Special functions that are composed of the elementary ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from headrace._src.autodiff.emitter import Emitter
from headrace._src.autodiff.overrides import with_gradient
from headrace._src.core import dtypes
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import floor, select, sqrt
from headrace._src.ops.operands import unary
from headrace._src.ops.reductions import reduce_sum
from headrace._src.ops.transcendental import erf, erfc, exp, lgamma, log
from headrace._src.ops.versions import UNARY
from headrace._src.prims import transcendental
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert

_HALF_ROOT_PI = math.sqrt(math.pi) / 2
_WINITZKI = 0.147  # The constant of his approximation of erf, which can be inverted.
_HALLEY_STEPS = 4


def _in_float64(function: Callable[[Tensor], Tensor], op: str) -> Callable[[TensorLike], Tensor]:
    def apply(x: Tensor) -> Tensor:
        dtype = x._type.require("f", op).dtype
        return cast(function(cast(x, dtypes.float64)), dtype)

    return unary(apply)


def _inverse_erf_gradient(upstream: Tensor, y: Tensor, x: Tensor, tail: Tensor) -> list[Any]:
    return [upstream * _HALF_ROOT_PI * exp(y * y), None]


@with_gradient(_inverse_erf_gradient)
def _inverse_erf(x: Tensor, tail: Tensor) -> Tensor:
    """`tail` is `1 - abs(x)`, which the caller may know more accurately than `x` tells."""
    size = abs(x)
    is_central = size < 0.5
    spread = log(tail * (1 + size))
    middle = 2 / (math.pi * _WINITZKI) + spread / 2
    estimate = sqrt(sqrt(middle * middle - spread / _WINITZKI) - middle)
    y = select(is_central, size * _HALF_ROOT_PI, estimate)
    for _ in range(_HALLEY_STEPS):
        excess = select(is_central, erf(y) - size, tail - erfc(y))
        step = excess * _HALF_ROOT_PI / exp(-y * y)
        y = y - step / (1 + y * step)
    y = select(tail == 0, math.inf, y)
    return select(x < 0, -y, y)


def _inverse_erfc(x: Tensor) -> Tensor:
    return _inverse_erf(1 - x, select(x < 1, x, 2 - x))


def _digamma(x: Tensor) -> Tensor:
    is_pole = (x < 0) & (x == floor(x))
    return select(is_pole, math.nan, transcendental.digamma(Emitter(), x))


@public(ragged=UNARY)
def erfinv(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the inverse of `erf`."""
    return _in_float64(lambda x: _inverse_erf(x, 1 - abs(x)), "erfinv")(x)


@public(ragged=UNARY)
def erfcinv(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the inverse of `erfc`."""
    return _in_float64(_inverse_erfc, "erfcinv")(x)


@public(ragged=UNARY)
def ndtri(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the quantile of the standard normal distribution."""
    return _in_float64(lambda x: -math.sqrt(2) * _inverse_erfc(2 * x), "ndtri")(x)


@public(ragged=UNARY)
def digamma(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the derivative of `lgamma`."""
    return _in_float64(_digamma, "digamma")(x)


@public
def lbeta(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the logarithm of the beta function of the last axis."""
    x = convert(x)
    return reduce_sum(lgamma(x), -1) - lgamma(reduce_sum(x, -1))
