"""Keeps what release 0.1.0 took in `tf.keras`, where Keras spells it otherwise or refuses it.

A call that Keras accepts keeps its meaning, apart from `_POSITIONS`.
"""

from __future__ import annotations

import functools
import inspect
import types
import warnings
from collections.abc import Callable
from typing import Any

import keras
from keras._tf_keras import keras as tf_keras
from keras.src.losses import losses
from keras.src.random import seed_generator

from headrace._src.core import dtypes
from headrace._src.core.sites import explained
from headrace._src.keras.fallback import activations
from headrace._src.ops.randomness import stateful
from headrace._src.tensor import random_keys
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import suspended

_optimizers = keras.optimizers
# Functions that Keras has, though not in its namespace for TensorFlow.
_NAMES = {
    "losses": "kl_divergence log_cosh mean_absolute_error mean_absolute_percentage_error "
    "mean_squared_error mean_squared_logarithmic_error",
    "metrics": "mean_absolute_error mean_squared_error",
}
# These also take the arguments of their namesakes in `tf.nn` and `tf.math`.
_ACTIVATIONS = "exponential gelu log_softmax relu6 selu sigmoid silu softmax softplus softsign tanh"
# (owner, function, the release's keyword, Keras's)
_KEYWORDS = [
    (keras.initializers, "serialize", "value", "initializer"),
    (keras.initializers, "deserialize", "identifier", "config"),
    (_optimizers, "serialize", "value", "optimizer"),
    (_optimizers, "deserialize", "identifier", "config"),
    (_optimizers.schedules, "serialize", "value", "learning_rate_schedule"),
    (_optimizers.Adagrad, "build", "variables", "var_list"),
    (_optimizers.Adam, "build", "variables", "var_list"),
    (_optimizers.RMSprop, "build", "variables", "var_list"),
]
# (class, method, what the release took fourth and last by position, what Keras takes there)
_POSITIONS = [
    (keras.Metric, "add_variable", "name", "aggregation"),
    (keras.Optimizer, "add_variable", "name", "aggregation"),
    (keras.metrics.SparseCategoricalCrossentropy, "__init__", "axis", "ignore_class"),
]


def _around(owner: Any, name: str, call: Callable[..., Any], respells: bool = True) -> None:
    """Makes `owner.name(...)` mean `call(original, ...)`."""
    function = getattr(owner, name)
    signature = _EITHER_SPELLING if respells else inspect.signature(function)
    if isinstance(owner, type):
        original, function = function, functools.wraps(function)(_blank_function())
        setattr(owner, name, function)
    else:
        # Keras knows a function by its identity when it saves a model, so that has to stay.
        original = types.FunctionType(function.__code__, function.__globals__)
        original.__defaults__ = function.__defaults__
        function.__code__, function.__defaults__ = _blank_function().__code__, None
    function.__kwdefaults__ = {"_call": functools.partial(call, original)}
    function.__signature__ = signature


def _blank_function() -> Callable[..., Any]:
    def either_spelling(*args: Any, _call: Any, **kwargs: Any) -> Any:
        return _call(*args, **kwargs)

    return either_spelling


_EITHER_SPELLING = inspect.signature(lambda *args, **kwargs: None)


def _activation(name: str) -> Callable[..., Any]:
    parameters = inspect.signature(getattr(keras.activations, name)).parameters.keys()

    def call(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_keras = len(args) <= len(parameters) and kwargs.keys() <= parameters
        return (original if is_keras else getattr(activations, name))(*args, **kwargs)

    return call


def _renaming(old: str, new: str) -> Callable[..., Any]:
    def call(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        return original(*args, **{new if key == old else key: x for key, x in kwargs.items()})

    return call


def _moving(old: str, new: str) -> Callable[..., Any]:
    def call(original: Any, self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 4 and old not in kwargs:
            what = f"The fourth argument is taken as `{old}`, where Keras has `{new}`."
            warnings.warn(explained(what, "Pass it by keyword."), FutureWarning, stacklevel=3)
            args, kwargs = args[:-1], {**kwargs, old: args[-1]}
        return original(self, *args, **kwargs)

    return call


class _Seeds:
    """Seeds for initializers. Keras draws them from Python, and `tf.random.set_seed` misses it."""

    def __init__(self, python_random: Any) -> None:
        self._python_random = python_random

    def randint(self, low: int, high: int) -> int:
        drawn = self._python_random.randint(low, high)
        with suspended():
            if not random_keys.has_seed():
                return drawn
            return int(stateful.uniform([], low, high, dtypes.int64, seed=high))


def _with_zeros_by_default(add_weight: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(add_weight)
    def call(self: Any, shape: Any = (), initializer: Any = None, *args: Any, **kwargs: Any) -> Any:
        return add_weight(self, shape, initializer or "zeros", *args, **kwargs)

    return call


def _with_any_class_axis(
    original: Any,
    y_true: Any,
    y_pred: Any,
    from_logits: bool = False,
    ignore_class: int | None = None,
    axis: int = -1,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Keras's sparse cross-entropy takes no lists, and its classes only along the last axis."""
    y_true, y_pred = (convert(x) if type(x) is list else x for x in (y_true, y_pred))
    if axis != -1:
        if len(y_true.shape) == len(y_pred.shape):
            y_true = keras.ops.moveaxis(y_true, axis, -1)
        y_pred = keras.ops.moveaxis(y_pred, axis, -1)
    return original(y_true, y_pred, from_logits, ignore_class, -1, *args, **kwargs)


def _option_of_loss(loss: Any, name: str) -> Any:
    try:
        return vars(loss)["_fn_kwargs"][name]
    except KeyError:
        raise AttributeError(f"{type(loss).__name__!r} object has no attribute {name!r}") from None


def install() -> None:
    for module, names in _NAMES.items():
        for name in names.split():
            setattr(getattr(tf_keras, module), name, getattr(losses, name))
    for name in _ACTIVATIONS.split():
        _around(keras.activations, name, _activation(name))
    for owner, name, old, new in _KEYWORDS:
        _around(owner, name, _renaming(old, new))
    for owner, name, old, new in _POSITIONS:
        _around(owner, name, _moving(old, new))
    _around(keras.losses, "sparse_categorical_crossentropy", _with_any_class_axis, respells=False)
    keras.Metric.add_weight = _with_zeros_by_default(keras.Metric.add_weight)
    losses.LossFunctionWrapper.__getattr__ = _option_of_loss
    seed_generator.python_random = _Seeds(seed_generator.python_random)
