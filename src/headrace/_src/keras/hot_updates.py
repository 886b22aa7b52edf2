"""Compiles an optimizer's update once a program has made it eagerly often enough to pay.

Eagerly, Keras spends half a millisecond of Python on each Variable.
"""

from __future__ import annotations

import functools
import operator
from typing import Any

import keras
from keras.src.backend.common.stateless_scope import in_stateless_scope
from keras.src.backend.tensorflow.optimizer import TFOptimizer

from headrace._src.function.decorator import Function
from headrace._src.function.modes import settings
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.trace import current

_CALLS_UNTIL_HOT = 200
_apply = TFOptimizer.apply


class _Streak:
    """Updates in a row of the same Variables with the same settings."""

    def __init__(self, key: Any = ()) -> None:
        self.key, self.length = key, 0
        self.compiled: Function | None = None

    def __reduce__(self) -> Any:
        return _Streak, ()


def _key(optimizer: Any, gradients: Any, variables: Any) -> Any:
    """The objects that a trace of this update would fix, or None if that cannot be told."""
    if current.trace is not None or current.recorders or settings.is_diverted:
        return None
    if type(gradients) not in (list, tuple) or type(variables) not in (list, tuple):
        return None
    if not optimizer.built or any(type(gradient) is not Tensor for gradient in gradients):
        return None
    rate = vars(optimizer)["_learning_rate"]
    if in_stateless_scope() or not _is_keras_own(optimizer) or not _is_keras_own(rate):
        return None
    if any(getattr(variable, "constraint", True) is not None for variable in variables):
        return None
    fixed = [value for name, value in vars(optimizer).items() if name != "_streak"]
    if not isinstance(rate, keras.Variable):
        fixed += keras.tree.flatten(vars(rate))
    return [*fixed, *variables]


def _is_keras_own(part: Any) -> bool:
    return type(part).__module__.startswith("keras.src.")


@functools.wraps(_apply)
def _apply_or_run(self: Any, grads: Any, trainable_variables: Any = None) -> Any:
    key = _key(self, grads, trainable_variables)
    if key is None:
        return _apply(self, grads, trainable_variables)
    streak = vars(self).get("_streak") or _Streak()
    if len(key) != len(streak.key) or not all(map(operator.is_, key, streak.key)):
        streak = vars(self)["_streak"] = _Streak(key)
    streak.length += 1
    if streak.length < _CALLS_UNTIL_HOT:
        return _apply(self, grads, trainable_variables)
    if streak.compiled is None:
        variables = list(trainable_variables)
        streak.compiled = Function(lambda *grads: _apply(self, grads, variables), autograph=False)
    return streak.compiled(*grads)


def install() -> None:
    TFOptimizer.apply = _apply_or_run
