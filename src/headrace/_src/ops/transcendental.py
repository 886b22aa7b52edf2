"""Exponentials, logarithms, trigonometry and special functions."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.autodiff.overrides import sum_to, with_gradient
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import conjugate, minimum, select, xdivy
from headrace._src.ops.operands import binary, unary
from headrace._src.ops.versions import BINARY, KEEPS_ZEROS, UNARY
from headrace._src.prims import special, transcendental
from headrace._src.tensor.box import Tensor, TensorLike


def _log_sigmoid_gradient(upstream: Tensor, result: Tensor, x: Tensor) -> list[Tensor]:
    return [upstream * sigmoid(-x)]


@with_gradient(_log_sigmoid_gradient)
def _log_sigmoid(x: Tensor) -> Tensor:
    return minimum(x, 0) - _log1p(_exp(-abs(x)))


def _times_log_gradient(
    upstream: Tensor, result: Tensor, x: Tensor, y: Tensor, *, plus_one: bool
) -> list[Any]:
    return [
        lambda: sum_to(upstream * conjugate(_log1p(y) if plus_one else _log(y)), x),
        lambda: sum_to(upstream * conjugate(xdivy(x, y + 1 if plus_one else y)), y),
    ]


@with_gradient(_times_log_gradient)
def _times_log(x: Tensor, y: Tensor, *, plus_one: bool) -> Tensor:
    return select(x == 0, 0, x * (_log1p(y) if plus_one else _log(y)))


_exp = unary(transcendental.Exp)
_expm1 = unary(transcendental.Expm1)
_log = unary(transcendental.Log)
_log1p = unary(transcendental.Log1p)
_sin = unary(transcendental.Sin)
_cos = unary(transcendental.Cos)
_tan = unary(transcendental.Tan)
_asin = unary(transcendental.Asin)
_acos = unary(transcendental.Acos)
_atan = unary(transcendental.Atan)
_sinh = unary(transcendental.Sinh)
_cosh = unary(transcendental.Cosh)
_tanh = unary(transcendental.Tanh)
_asinh = unary(transcendental.Asinh)
_acosh = unary(transcendental.Acosh)
_atanh = unary(transcendental.Atanh)
_erf = unary(transcendental.Erf)
_erfc = unary(transcendental.Erfc)
_lgamma = unary(transcendental.Lgamma)
_sigmoid = unary(special.Sigmoid, lambda x: np.reciprocal(1 + np.exp(-x)))
_atan2 = binary(transcendental.Atan2)


@public(ragged=UNARY)
def exp(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns e to the power of `x`."""
    return _exp(x)


@public(ragged=UNARY)
def expm1(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns `exp(x) - 1`, accurately near 0."""
    return _expm1(x)


@public(ragged=UNARY)
def log(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the natural logarithm."""
    return _log(x)


@public(ragged=UNARY)
def log1p(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns `log(1 + x)`, accurately near 0."""
    return _log1p(x)


@public(ragged=BINARY)
def xlogy(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x * log(y)`, or 0 where `x` is 0."""
    return binary(lambda x, y: _times_log(x, y, plus_one=False))(x, y)


@public(ragged=BINARY)
def xlog1py(x: TensorLike, y: TensorLike, name: str | None = None) -> Tensor:
    """Returns `x * log1p(y)`, or 0 where `x` is 0."""
    return binary(lambda x, y: _times_log(x, y, plus_one=True))(x, y)


@public(ragged=UNARY)
def sigmoid(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns `1 / (1 + exp(-x))`."""
    return _sigmoid(x)


@public(ragged=UNARY)
def log_sigmoid(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns `log(sigmoid(x))`, without underflow."""
    return unary(_log_sigmoid)(x)


@public(ragged=UNARY, sparse=KEEPS_ZEROS)
def sin(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the sine of an angle in radians."""
    return _sin(x)


@public(ragged=UNARY)
def cos(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the cosine of an angle in radians."""
    return _cos(x)


@public(ragged=UNARY, sparse=KEEPS_ZEROS)
def tan(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the tangent of an angle in radians."""
    return _tan(x)


@public(ragged=UNARY, sparse=KEEPS_ZEROS)
def asin(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the inverse sine."""
    return _asin(x)


@public(ragged=UNARY)
def acos(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the inverse cosine."""
    return _acos(x)


@public(ragged=UNARY, sparse=KEEPS_ZEROS)
def atan(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the inverse tangent."""
    return _atan(x)


@public(ragged=BINARY)
def atan2(y: TensorLike, x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the angle of the point `(x, y)`, from -pi to pi."""
    return _atan2(y, x)


@public(ragged=UNARY)
def sinh(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the hyperbolic sine."""
    return _sinh(x)


@public(ragged=UNARY)
def cosh(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the hyperbolic cosine."""
    return _cosh(x)


@public(ragged=UNARY, sparse=KEEPS_ZEROS)
def tanh(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the hyperbolic tangent."""
    return _tanh(x)


@public(ragged=UNARY, sparse=KEEPS_ZEROS)
def asinh(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the inverse hyperbolic sine."""
    return _asinh(x)


@public(ragged=UNARY)
def acosh(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the inverse hyperbolic cosine."""
    return _acosh(x)


@public(ragged=UNARY, sparse=KEEPS_ZEROS)
def atanh(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the inverse hyperbolic tangent."""
    return _atanh(x)


@public(ragged=UNARY, sparse=KEEPS_ZEROS)
def erf(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the error function."""
    return _erf(x)


@public(ragged=UNARY)
def erfc(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns `1 - erf(x)`, accurately for large `x`."""
    return _erfc(x)


@public(ragged=UNARY)
def lgamma(x: TensorLike, name: str | None = None) -> Tensor:
    """Returns the logarithm of the gamma function's magnitude."""
    return _lgamma(x)
