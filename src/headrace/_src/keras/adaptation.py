"""All that Headrace does to Keras's classes, once, when Keras has loaded. Its files stay as is."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator
from typing import Any

import keras
import optree
from keras._tf_keras import keras as tf_keras
from keras.src.backend.tensorflow.ops import core
from keras.src.losses.losses import LossFunctionWrapper

from headrace._src.core import sites
from headrace._src.keras import (
    added_losses,
    hot_updates,
    loose_inputs,
    optimizers,
    private,
    recurrent,
    released,
    replicas,
    tracebacks,
    user_code,
)
from headrace._src.keras.fitting import trainer
from headrace._src.tensor import random_state
from headrace._src.tensor.trace import current
from headrace._src.tensor.variable import Variable
from headrace._src.train.trackable import Guest

_LAYER_METHODS = """
    __call__ call compute_mask train_step test_step predict_step compute_loss compute_metrics
    get_metrics_result
""".split()
_USERS_METHODS = {
    keras.Layer: _LAYER_METHODS,
    keras.Loss: ["__call__", "call"],
    keras.Metric: ["update_state", "result"],
    keras.Optimizer: ["update_step"],
    keras.Regularizer: ["__call__"],
    keras.constraints.Constraint: ["__call__"],
    keras.optimizers.schedules.LearningRateSchedule: ["__call__"],
}
_USERS_FUNCTIONS = {
    keras.Layer: ["activity_regularizer"],
    keras.layers.Lambda: ["function"],
    keras.layers.TextVectorization: ["_standardize", "_split"],
    LossFunctionWrapper: ["fn"],
    keras.metrics.MeanMetricWrapper: ["_fn"],
    keras.Optimizer: ["_learning_rate"],
    keras.Variable: ["_constraint", "_regularizer"],
}
_TAKE_FUNCTIONS = {
    core: "associative_scan fori_loop grad map scan switch while_loop".split(),
    tf_keras.backend: ["rnn"],
}


def adapt() -> None:
    sites.hide_package(optree.__path__[0])  # Keras calls much of itself through it.
    private.rename_composites()
    recurrent.install()
    trainer.install()
    replicas.install()
    added_losses.install()
    optimizers.install()
    hot_updates.install()
    released.install()
    _loosen_inputs()
    _note_seed_generators()
    tracebacks.install()
    Variable.constraint = user_code.converted_property(Variable.constraint)  # type: ignore[method-assign, assignment]
    Guest.register(keras.Metric)
    for base, names in _USERS_METHODS.items():
        user_code.convert_overrides(base, names)
    for base, names in _USERS_FUNCTIONS.items():
        for name in names:
            setattr(base, name, user_code.ConvertedAttribute(name))
    for module, names in _TAKE_FUNCTIONS.items():
        for name in names:
            setattr(module, name, user_code.converting_arguments(getattr(module, name)))
    # Not on `Layer` itself: Keras leaves whatever that class has out of a saved model.
    for layer in _descendants(keras.Layer):
        for name in ("activation", "recurrent_activation"):
            if _takes(layer, name) and name not in dir(layer):
                setattr(layer, name, user_code.ConvertedAttribute(name))


def _loosen_inputs() -> None:
    keras.Loss.__call__ = loose_inputs.loss_call(keras.Loss.__call__)
    for metric in set(_descendants(keras.Metric)):
        if "update_state" in vars(metric) and metric.__module__.startswith("keras.src.metrics."):
            update = loose_inputs.metric_update(metric.update_state)
            metric.update_state = tracebacks.shortening(update)
    for layer in set(_descendants(keras.Layer)):
        is_plain = "call" in vars(layer) and layer.__module__.startswith("keras.src.layers.")
        if is_plain and "training" in inspect.unwrap(layer.call).__code__.co_varnames:
            layer.call = loose_inputs.layer_call(layer.call)


def _note_seed_generators() -> None:
    """A layer that only a dataset's `map` calls is in no checkpoint, so the dataset saves it."""
    draw = keras.random.SeedGenerator.next

    @functools.wraps(draw)
    def noting(self: Any, *args: Any, **kwargs: Any) -> Any:
        if current.trace is not None and isinstance(state := self.state._value, Variable):
            random_state.note_generator(state)
        return draw(self, *args, **kwargs)

    keras.random.SeedGenerator.next = noting


def _descendants(cls: Any) -> Iterator[Any]:
    for child in cls.__subclasses__():
        yield child
        yield from _descendants(child)


def _takes(cls: type, name: str) -> bool:
    return name in inspect.unwrap(cls.__init__).__code__.co_varnames  # type: ignore[misc]
