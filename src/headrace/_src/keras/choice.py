"""Chooses what `tf.keras` is. Keras binds to one backend in a process, which may not be ours."""

from __future__ import annotations

import importlib
import sys
from types import ModuleType


def runs_on_headrace(keras: ModuleType) -> bool:
    return keras.config.backend() == "tensorflow" and not _has_real_tensorflow()


def _has_real_tensorflow() -> bool:
    return sys.modules.get("tensorflow") not in (None, sys.modules["headrace"])


def namespace() -> ModuleType:
    """Keras, as TensorFlow offers it, or else the few stand-ins of `fallback/`."""
    if not _has_real_tensorflow() and runs_on_headrace(importlib.import_module("keras")):
        return importlib.import_module("keras._tf_keras.keras")
    return importlib.import_module("headrace._src.keras.fallback.api")
