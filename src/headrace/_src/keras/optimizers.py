"""Makes Keras's optimizers do in compiled code what they do eagerly, and what the release's did."""

from __future__ import annotations

import copy
import functools
import numbers
from typing import Any

import keras
from keras.src.backend.tensorflow.optimizer import TFOptimizer
from keras.src.optimizers.base_optimizer import BaseOptimizer

from headrace._src.keras import building
from headrace._src.keras.birthplace import Birthplace
from headrace._src.tensor.box import Operand
from headrace._src.tensor.variable import Variable

_initialize = TFOptimizer.__init__
_build_scaling = keras.optimizers.LossScaleOptimizer.build


@functools.wraps(_initialize)
def _init(self: Any, learning_rate: Any, *args: Any, **kwargs: Any) -> None:
    """The learning rate may also be any number, a tensor, or a Variable that the program sets."""
    vars(self)["_birthplace"] = Birthplace()
    if isinstance(learning_rate, Variable):
        _initialize(self, lambda: learning_rate, *args, **kwargs)
        self._learning_rate = learning_rate
    elif isinstance(learning_rate, Operand):
        _initialize(self, 0.0, *args, **kwargs)
        self.learning_rate = learning_rate
    else:
        is_number = isinstance(learning_rate, numbers.Real)
        _initialize(self, float(learning_rate) if is_number else learning_rate, *args, **kwargs)


@functools.wraps(TFOptimizer.add_variable)
def _add_variable(self: Any, *args: Any, **kwargs: Any) -> Any:
    """Keras makes every slot last. If a compiled function made the optimizer, that is too long."""
    self._check_super_called()
    if building.state.step is not None:
        building.state.step.made_state = True
    with self._birthplace.revisited():
        return BaseOptimizer.add_variable(self, *args, **kwargs)


@functools.wraps(_build_scaling)
def _build_and_trace_again(self: Any, *args: Any, **kwargs: Any) -> None:
    """So far it has scaled the loss by a constant, which the trace would keep for good."""
    _build_scaling(self, *args, **kwargs)
    building.trace_again(discards_this=True)


def _deepcopy(self: Any, memo: dict[int, Any]) -> Any:
    """Keras copies through a saved file, which keeps no slots for `tf.Variable`s."""
    if not any(isinstance(variable, Variable) for variable in self._trainable_variables):
        rebuild, arguments = self.__reduce__()
        return rebuild(*arguments)
    twin = memo[id(self)] = object.__new__(type(self))
    vars(twin).update(copy.deepcopy(vars(self), memo))
    return twin


def install() -> None:
    TFOptimizer.__init__ = _init
    TFOptimizer.add_variable = _add_variable
    keras.Optimizer.__deepcopy__ = _deepcopy
    keras.optimizers.LossScaleOptimizer.build = _build_and_trace_again
