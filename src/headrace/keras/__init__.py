"""`tf.keras`: what a custom training loop takes from Keras. There are no layers or models."""

from headrace.keras import activations, initializers, losses, metrics, optimizers, utils
from headrace.keras.initializers import Initializer
from headrace.keras.losses import Loss
from headrace.keras.metrics import Metric
from headrace.keras.optimizers import Optimizer
