"""Has the user's code converted where Keras calls it, so that it may branch and loop on tensors.

Keras's own source is not converted, and so neither is anything that it calls. These descriptors
stand where it fetches the user's functions, and give the converted one while tracing.
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from headrace._src.pylang.conversion import converted
from headrace._src.pylang.user_code import is_library_file
from headrace._src.tensor.trace import current


def _is_users_function(value: Any) -> bool:
    return type(value) is FunctionType and not is_library_file(value.__code__.co_filename)


def _converted_if_users(value: Any) -> Any:
    return value if current.trace is None or not _is_users_function(value) else converted(value)


def converted_property(plain: Any) -> property:
    """Like `ConvertedAttribute`, in the place of a property."""
    return property(lambda instance: _converted_if_users(plain.fget(instance)), doc=plain.__doc__)


class ConvertedMethod:
    def __init__(self, function: FunctionType) -> None:
        self.__wrapped__ = function

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        method = self.__wrapped__.__get__(instance, owner)
        return method if current.trace is None or instance is None else converted(method)


def convert_overrides(base: type, names: Sequence[str]) -> None:
    """From now on, a subclass of `base` has these methods converted, if it is the user's."""

    def __init_subclass__(cls: type, **options: Any) -> None:
        super(base, cls).__init_subclass__(**options)  # type: ignore[arg-type]
        for name in names:
            method = inspect.getattr_static(cls, name, None)
            if _is_users_function(method):
                setattr(cls, name, ConvertedMethod(method))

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
