"""`tf.keras` without Keras: what a custom training loop takes from it."""

from headrace._src.keras.fallback.api import (
    activations,
    initializers,
    losses,
    metrics,
    optimizers,
    utils,
)
from headrace._src.keras.fallback.api.initializers import Initializer
from headrace._src.keras.fallback.api.losses import Loss
from headrace._src.keras.fallback.api.metrics import Metric
from headrace._src.keras.fallback.api.optimizers import Optimizer


def __getattr__(name: str) -> object:
    raise AttributeError(
        f"`tf.keras.{name}` needs Keras to run on Headrace, and in this process it runs on another "
        "backend, or on TensorFlow itself. Set KERAS_BACKEND=tensorflow, and do not import "
        "TensorFlow first."
    )
