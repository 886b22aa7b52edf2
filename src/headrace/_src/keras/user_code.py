"""Has the user's code converted where Keras calls it, so that it may branch and loop on tensors.

Keras's own source is not converted, and so neither is anything that it calls. What is here
stands where Keras finds the user's functions, and uses the converted ones while tracing.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from headrace._src.core.sites import is_library_file
from headrace._src.keras import building
from headrace._src.pylang.conversion import converted, hook
from headrace._src.tensor.trace import current


def _is_users_function(value: Any) -> bool:
    return type(value) is FunctionType and not is_library_file(value.__code__.co_filename)


def _converted_if_users(value: Any) -> Any:
    return converted(value) if current.trace is not None and _is_users_function(value) else value


def _to_call_now(function: FunctionType) -> Any:
    if building.state.step is not None:
        building.state.step.ran_users_code = True
    return hook(function)


def converted_property(plain: Any) -> property:
    """Like `ConvertedAttribute`, in the place of a property."""
    return property(lambda instance: _converted_if_users(plain.fget(instance)), doc=plain.__doc__)


def _converting(method: FunctionType) -> Any:
    """Keras may fetch a method before it starts a trace, so this decides when it is called."""

    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        return _to_call_now(method)(*args, **kwargs)

    call.__signature__ = inspect.signature(method)  # type: ignore[attr-defined]
    return call


def convert_overrides(base: type, names: Sequence[str]) -> None:
    """From now on, a subclass of `base` has these methods converted, if it is the user's."""

    def __init_subclass__(cls: type, **options: Any) -> None:
        super(base, cls).__init_subclass__(**options)  # type: ignore[arg-type]
        for name in names:
            method = inspect.getattr_static(cls, name, None)
            if _is_users_function(method):
                setattr(cls, name, _converting(method))

    base.__init_subclass__ = classmethod(__init_subclass__)  # type: ignore[assignment]


class ConvertedAttribute:
    """An attribute in which Keras keeps a function that the user gave it."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None or self._name not in vars(instance):
            raise AttributeError(self._name)
        return _converted_if_users(vars(instance)[self._name])

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)[self._name] = value

    def __delete__(self, instance: Any) -> None:
        del vars(instance)[self._name]
