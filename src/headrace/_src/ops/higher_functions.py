"""Bessel, incomplete gamma and beta, and zeta functions."""

from __future__ import annotations

import math

from headrace._src.autodiff.overrides import stop_gradient
from headrace._src.core import dtypes
from headrace._src.core.errors import DTypeError
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import floor, select
from headrace._src.ops.special import digamma
from headrace._src.ops.transcendental import exp, lgamma
from headrace._src.ops.versions import BINARY, KEEPS_ZEROS, UNARY
from headrace._src.prims import higher_functions as prims
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert, convert_alike


@public(ragged=UNARY, sparse=KEEPS_ZEROS)
def bessel_i0e(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns `exp(-abs(x)) * bessel_i0(x)`, which does not overflow."""
    return bind(prims.BesselI0e, convert(x))


@public(ragged=UNARY, sparse=KEEPS_ZEROS)
def bessel_i1e(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns `exp(-abs(x)) * bessel_i1(x)`, which does not overflow."""
    return bind(prims.BesselI1e, convert(x))


def _unscaled(x: Tensor, scaled: prims.Pointwise) -> Tensor:
    dtype = x._type.require("f", "bessel").dtype
    wide = cast(x, dtypes.float64)
    return cast(exp(abs(wide)) * bind(scaled, wide), dtype)


@public(ragged=UNARY)
def bessel_i0(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the modified Bessel function of the first kind and of order 0."""
    return _unscaled(convert(x), prims.BesselI0e)


@public(ragged=UNARY)
def bessel_i1(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the modified Bessel function of the first kind and of order 1."""
    return _unscaled(convert(x), prims.BesselI1e)


@public(ragged=BINARY)
def igamma(a: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the regularized lower incomplete gamma function: the gamma distribution's CDF."""
    return bind(prims.Igamma, *convert_alike(a, x))


@public(ragged=BINARY)
def igammac(a: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """Returns `1 - igamma(a, x)`, accurately where that is small."""
    return bind(prims.Igammac, *convert_alike(a, x))


@public
def betainc(a: TensorLike, b: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the regularized incomplete beta function. Only `x` has a gradient."""
    return bind(prims.Betainc, *convert_alike(a, b, x, hint=dtypes.float32))


@public(ragged=BINARY)
def zeta(x: TensorLike, q: TensorLike, name: str | None = None) -> Tensor:
    """Returns Hurwitz's zeta function, the sum of `(q + n) ** -x`. Only `q` has a gradient."""
    return bind(prims.Zeta, *convert_alike(x, q))


@public(ragged=BINARY)
def polygamma(a: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the derivative of `digamma` of order `a`, which must be a whole number."""
    a, x = convert_alike(a, x)
    dtype = x._type.require("f", "polygamma").dtype
    order, at = cast(stop_gradient(a), dtypes.float64), cast(x, dtypes.float64)
    power = select(order == 0, 2, order + 1)
    higher = (2 * (order % 2) - 1) * exp(lgamma(power)) * bind(prims.Zeta, power, at)
    found = select(order == 0, digamma(at), higher)
    return cast(select((order >= 0) & (order == floor(order)), found, math.nan), dtype)


@public(ragged=BINARY)
def nextafter(x1: TensorLike, x2: TensorLike, name: str | None = None) -> Tensor:
    """Returns the float32 or float64 that follows `x1` in the direction of `x2`."""
    x1, x2 = convert_alike(x1, x2, hint=dtypes.float32)
    if x1.dtype.is_half:
        raise DTypeError(f"`nextafter` takes float32 or float64, not {x1.dtype.name}.")
    return bind(prims.NextAfter, x1, x2)
