"""Answers to what Keras asks about TensorFlow's runtime, most of which Headrace has no need of."""

from __future__ import annotations

import contextlib
from typing import Any, TypeVar

import numpy as np

from headrace._src.tensor.box import Tensor

_T = TypeVar("_T")


class _HoldsAnArray(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, Tensor) and type(value._value) is np.ndarray


class EagerTensor(metaclass=_HoldsAnArray):
    """For `isinstance`: a tensor that has its value."""


class ListWrapper(list[Any]):
    """Keras registers it as a container. Checkpoints follow plain lists, so none is ever made."""


class DictWrapper(dict[Any, Any]):
    """Like `ListWrapper`."""


class Context:
    def clear_kernel_cache(self) -> None:
        """Compiled code is freed with its function."""


def always() -> bool:
    return True


def never() -> bool:
    """Keras asks whether determinism rules out compiling. Here it never does."""
    return False


def nothing() -> None:
    """There is nothing to wait for: a call returns when its work is done."""


def unchanged(method: _T) -> _T:
    """Assigning an attribute wraps nothing, so there is no tracking to turn off."""
    return method


def no_warnings() -> contextlib.AbstractContextManager[None]:
    """A block without TensorFlow's warnings of deprecation, as every block is."""
    return contextlib.nullcontext()
