"""Leaves only the user's frames in the traceback of an error that comes through Keras."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras.src.backend.tensorflow.trainer import Trainer

from headrace._src.core.sites import hide_internal_frames, is_hidden

# Where programs enter Keras, besides `fit`, `evaluate` and `predict`.
_ENTRIES = {
    keras.Layer: ["__call__"],
    keras.Loss: ["__call__"],
    keras.Metric: ["__call__"],
    Trainer: ["train_on_batch", "test_on_batch", "predict_on_batch"],
}


def shorten(error: Exception) -> None:
    if keras.config.is_traceback_filtering_enabled():
        hide_internal_frames(error, is_hidden)


def shortening(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except Exception as error:
            shorten(error)
            raise

    return call


def install() -> None:
    for cls, names in _ENTRIES.items():
        for name in names:
            setattr(cls, name, shortening(getattr(cls, name)))
