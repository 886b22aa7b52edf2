"""Activation functions. Those of several steps compute half types in float32, and round once."""

from __future__ import annotations

import math

import numpy as np

from headrace._src.autodiff.overrides import with_gradient
from headrace._src.core import dtypes
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import minimum, select
from headrace._src.ops.hot_ops import compiled_when_hot
from headrace._src.ops.operands import unary
from headrace._src.ops.reductions import reduce_max, reduce_sum, widened
from headrace._src.ops.transcendental import erfc, exp, expm1, log, log1p, sigmoid, tanh
from headrace._src.ops.versions import UNARY, instead, ragged_ops
from headrace._src.prims.special import Relu
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.notes import noted

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772
_ZEROS: dict[int, np.ndarray] = {4: np.zeros((), np.float32), 8: np.zeros((), np.float64)}

_relu = unary(Relu, lambda x: np.maximum(x, _ZEROS[x.itemsize]))


def to_floats(value: TensorLike, op: str) -> Tensor:
    """Converts a value that must have a float dtype."""
    x = convert(value)
    if not x._dtype.is_floating:
        x._type.require("f", op)
    return x


@public(ragged=UNARY)
def relu(features: TensorLike, name: str | None = None) -> Tensor:
    """Returns `max(features, 0)`. Its gradient at 0 is 0."""
    return _relu(features)


@public(ragged=UNARY)
@compiled_when_hot
def relu6(features: TensorLike, name: str | None = None) -> Tensor:
    """Returns `min(max(features, 0), 6)`."""
    return _relu6(convert(features))


@noted("relu6")
def _relu6(x: Tensor) -> Tensor:
    # A tie sends the gradient to the first operand, and at 6 there must be none.
    return minimum(6, _relu(x))


@public
@compiled_when_hot
def crelu(features: TensorLike, axis: TensorLike = -1, name: str | None = None) -> Tensor:
    """Joins `relu(features)` and `relu(-features)` along `axis`."""
    x = convert(features)
    return _relu(shaping.concat([x, -x], shaping.to_axis(axis, shaping.rank_of(x))))


@public(ragged=UNARY)
@compiled_when_hot
def leaky_relu(features: TensorLike, alpha: TensorLike = 0.2, name: str | None = None) -> Tensor:
    """Returns `features` where positive, else `alpha * features`. Integers become float32."""
    x = convert(features)
    x = cast(x, dtypes.float32) if x._dtype.is_integer else x
    return select(x > 0, x, x * cast(convert(alpha, hint=x._dtype), x._dtype))


def _exponential_below_zero(x: Tensor, alpha: float) -> Tensor:
    is_negative = x < 0
    # `expm1` must not see large inputs: its infinite slope would make their gradient NaN.
    return select(is_negative, alpha * expm1(select(is_negative, x, 0)), x)


@public(ragged=UNARY)
@compiled_when_hot
def elu(features: TensorLike, name: str | None = None) -> Tensor:
    """Returns `exp(features) - 1` where negative, else `features`."""
    return _exponential_below_zero(to_floats(features, "elu"), 1)


@public(ragged=UNARY)
@compiled_when_hot
def selu(features: TensorLike, name: str | None = None) -> Tensor:
    """The scaled `elu` that keeps a mean of 0 and a variance of 1."""
    x = to_floats(features, "selu")
    return cast(_SELU_SCALE * _exponential_below_zero(widened(x), _SELU_ALPHA), x._dtype)


@public(ragged=UNARY)
@compiled_when_hot
def gelu(features: TensorLike, approximate: bool = False, name: str | None = None) -> Tensor:
    """Returns `x * P(normal <= x)`, or with `approximate` the usual formula in `tanh`."""
    given = to_floats(features, "gelu")
    x = widened(given)
    if approximate:
        twice = 1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x)))
    else:
        twice = erfc(x * -math.sqrt(0.5))  # `1 + erf` would round the negative tail to zero.
    return cast(0.5 * x * twice, given._dtype)


@public(ragged=UNARY)
@compiled_when_hot
def silu(features: TensorLike, beta: TensorLike = 1.0, name: str | None = None) -> Tensor:
    """Returns `x * sigmoid(beta * x)`, also known as swish."""
    x = convert(features)
    if isinstance(beta, int | float) and beta == 1:
        return x * sigmoid(x)
    return x * sigmoid(cast(convert(beta, hint=x._dtype), x._dtype) * x)


@noted("softplus")
@with_gradient(lambda upstream, result, x: [upstream * sigmoid(x)])
def _softplus(x: Tensor) -> Tensor:
    wide = widened(x)
    return cast(_relu(wide) + log1p(exp(-abs(wide))), x._dtype)


@public(ragged=UNARY)
@compiled_when_hot
def softplus(features: TensorLike, name: str | None = None) -> Tensor:
    """Returns `log(1 + exp(features))`, without overflow."""
    return _softplus(to_floats(features, "softplus"))


@public(ragged=UNARY)
@compiled_when_hot
def softsign(features: TensorLike, name: str | None = None) -> Tensor:
    """Returns `features / (1 + abs(features))`."""
    x = to_floats(features, "softsign")
    return x / (1 + abs(x))


def _softmax_gradient(upstream: Tensor, result: Tensor, x: Tensor, *, axis: int) -> list[Tensor]:
    return [(upstream - reduce_sum(upstream * result, axis, keepdims=True)) * result]


@noted("softmax")
@with_gradient(_softmax_gradient)
def _softmax(x: Tensor, *, axis: int) -> Tensor:
    powers = exp(x - reduce_max(x, axis, keepdims=True))
    return powers * (1 / reduce_sum(powers, axis, keepdims=True))


def _log_softmax_gradient(
    upstream: Tensor, result: Tensor, x: Tensor, *, axis: int
) -> list[Tensor]:
    return [upstream - reduce_sum(upstream, axis, keepdims=True) * exp(result)]


@noted("log_softmax")
@with_gradient(_log_softmax_gradient)
def _log_softmax(x: Tensor, *, axis: int) -> Tensor:
    shifted = x - reduce_max(x, axis, keepdims=True)
    return shifted - log(reduce_sum(exp(shifted), axis, keepdims=True))


@public(ragged=instead(ragged_ops.reductions.softmax))
@compiled_when_hot
def softmax(logits: TensorLike, axis: TensorLike = None, name: str | None = None) -> Tensor:
    """Returns `exp(logits)` divided by its sum along `axis`, which is the last if None."""
    x = to_floats(logits, "softmax")
    axis = shaping.to_axis(-1 if axis is None else axis, shaping.rank_of(x))
    return cast(_softmax(widened(x), axis=axis), x._dtype)


@public
@compiled_when_hot
def log_softmax(logits: TensorLike, axis: TensorLike = None, name: str | None = None) -> Tensor:
    """Returns `log(softmax(logits, axis))`, without underflow."""
    x = to_floats(logits, "log_softmax")
    axis = shaping.to_axis(-1 if axis is None else axis, shaping.rank_of(x))
    return cast(_log_softmax(widened(x), axis=axis), x._dtype)
