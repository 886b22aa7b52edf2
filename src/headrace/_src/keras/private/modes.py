"""Answers to what Keras asks about TensorFlow's runtime, most of which Headrace has no need of."""

from __future__ import annotations

import contextlib
from typing import Any, TypeVar

from headrace._src.core import devices
from headrace._src.core.device_facts import DeviceSpec
from headrace._src.function.modes import executing_eagerly
from headrace._src.ir.nodes import Value
from headrace._src.tensor.box import Tensor

_T = TypeVar("_T")


class _HoldsAnArray(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, Tensor) and not isinstance(value._value, Value)


class EagerTensor(metaclass=_HoldsAnArray):
    """For `isinstance`: a tensor that has its value."""


class ListWrapper(list[Any]):
    """Keras registers it as a container. Checkpoints follow plain lists, so none is ever made."""


class DictWrapper(dict[Any, Any]):
    """Like `ListWrapper`."""


class Context:
    """Sonnet asks it too, to choose an LSTM for the device."""

    executing_eagerly = staticmethod(executing_eagerly)

    @property
    def device_spec(self) -> DeviceSpec:
        return DeviceSpec.from_string(devices.scope.device)

    def clear_kernel_cache(self) -> None:
        """Compiled code is freed with its function."""


def always() -> bool:
    return True


def never() -> bool:
    """Keras asks whether determinism rules out compiling. Here it never does."""
    return False


def unchanged(method: _T) -> _T:
    """Assigning an attribute wraps nothing, so there is no tracking to turn off."""
    return method


def no_warnings() -> contextlib.AbstractContextManager[None]:
    """A block without TensorFlow's warnings of deprecation, as every block is."""
    return contextlib.nullcontext()
