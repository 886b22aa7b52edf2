"""`tf.keras.activations`: the functions of `tf.nn`, under Keras's names and arguments."""

from typing import Any

from headrace._src.core.sites import public
from headrace._src.ops.elementwise import minimum
from headrace._src.ops.indexing import where
from headrace._src.ops.neural import activations as _nn
from headrace._src.ops.neural.activations import (
    gelu,
    log_softmax,
    relu6,
    selu,
    silu,
    softmax,
    softplus,
    softsign,
)
from headrace._src.ops.transcendental import exp as exponential
from headrace._src.ops.transcendental import sigmoid, tanh
from headrace._src.ops.versions import UNARY
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert
from headrace._src.train.configuration import by_name, look_up

swish = silu


def linear(x: TensorLike) -> TensorLike:
    """Returns `x`."""
    return x


@public(ragged=UNARY)
def relu(
    x: TensorLike,
    negative_slope: float = 0.0,
    max_value: float | None = None,
    threshold: float = 0.0,
) -> Tensor:
    """`x` above `threshold`, up to `max_value`; below it, a line of slope `negative_slope`."""
    x = convert(x)
    if negative_slope or threshold:
        x = where(x > threshold, x, negative_slope * (x - threshold))
    else:
        x = _nn.relu(x)
    return x if max_value is None else minimum(x, max_value)


@public(ragged=UNARY)
def leaky_relu(x: TensorLike, negative_slope: float = 0.2) -> Tensor:
    """`x` where it is positive, else `negative_slope * x`."""
    return _nn.leaky_relu(x, negative_slope)


@public(ragged=UNARY)
def elu(x: TensorLike, alpha: float = 1.0) -> Tensor:
    """`x` where it is positive, else `alpha * (exp(x) - 1)`."""
    y = _nn.elu(x)
    return y if alpha == 1 else where(y > 0, y, alpha * y)


def get(identifier: Any) -> Any:
    """The activation that a name stands for. None stands for `linear`."""
    known = by_name([linear, relu, relu6, leaky_relu, elu, selu, gelu, softplus, softsign])
    known |= by_name([sigmoid, tanh, softmax, log_softmax])
    known |= {"silu": silu, "swish": silu, "exponential": exponential}
    return look_up(identifier or linear, known, "activation")
