"""Weights each output's reported loss by the size of the batch, where that is not static.

Keras reads the size from the static shape, and without one would count a short batch as a full one.
"""

from __future__ import annotations

import functools
import threading
from typing import Any

import keras
from keras.src.trainers.compile_utils import CompileLoss

from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.trace import current

_call, _update = CompileLoss.call, keras.metrics.Mean.update_state


class _State(threading.local):
    loss: Any = None  # The one that is being traced.
    outputs: Any = None


_state = _State()


@functools.wraps(_call)
def _noting_outputs(self: Any, y_true: Any, y_pred: Any, *args: Any, **kwargs: Any) -> Any:
    before = _state.loss, _state.outputs
    _state.loss, _state.outputs = None if current.trace is None else self, y_pred
    try:
        return _call(self, y_true, y_pred, *args, **kwargs)
    finally:
        _state.loss, _state.outputs = before


@functools.wraps(_update)
def _update_by_size(self: Any, values: Any, sample_weight: Any = None) -> Any:
    if sample_weight is None and _state.loss is not None and self in _state.loss.metrics:
        first = keras.tree.flatten(_state.outputs)[0]
        if isinstance(first, Tensor) and first.ndim:
            sample_weight = shaping.dims_of(first)[0]
    return _update(self, values, sample_weight)


def install() -> None:
    CompileLoss.call = _noting_outputs
    keras.metrics.Mean.update_state = _update_by_size
