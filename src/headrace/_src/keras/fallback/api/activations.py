"""`tf.keras.activations`."""

from headrace._src.keras.fallback.activations import (
    elu,
    exponential,
    gelu,
    get,
    leaky_relu,
    linear,
    log_softmax,
    relu,
    relu6,
    selu,
    sigmoid,
    silu,
    softmax,
    softplus,
    softsign,
    swish,
    tanh,
)
