"""Keras's `LSTM` and `GRU` are always a loop of plain ops, which compiles with the rest of a step.

Seeing a GPU, Keras would call TensorFlow's cuDNN ops, and `use_cudnn=True` would insist on them.
"""

from __future__ import annotations

from typing import Any

import keras
from keras.src.backend.tensorflow import rnn


def install() -> None:
    rnn._is_gpu_available = lambda: False
    for layer in (keras.layers.LSTM, keras.layers.GRU):
        layer.inner_loop = _plain_loop


def _plain_loop(
    self: Any, sequences: Any, initial_state: Any, mask: Any, training: bool = False
) -> Any:
    if keras.tree.is_nested(mask):
        mask = mask[0]
    return keras.layers.RNN.inner_loop(self, sequences, initial_state, mask, training)
