"""Has the user's code converted where Keras calls it, so that it may branch and loop on tensors.

Keras's own source is not converted, and so neither is anything that it calls. What is here
stands where Keras finds the user's functions, and uses the converted ones while tracing.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType
from typing import Any

from headrace._src.core.sites import is_library_file
from headrace._src.keras import building
from headrace._src.pylang.conversion import converted, hook
from headrace._src.pylang.user_code import is_ours
from headrace._src.tensor.trace import current


def _is_users_function(value: Any) -> bool:
    return type(value) is FunctionType and not is_library_file(value.__code__.co_filename)


def _runs_users_code(value: Any) -> bool:
    """Keras's own kinds of object are left out, as their methods are converted by class."""
    if isinstance(value, functools.partial):
        return _runs_users_code(value.func)
    if isinstance(value, FunctionType | MethodType):
        return _is_users_function(getattr(value, "__func__", value))
    return callable(value) and not is_ours(type(value)) and _is_users_function(type(value).__call__)


def _converted_if_users(value: Any) -> Any:
    return converted(value) if current.trace is not None and _runs_users_code(value) else value


def converting_arguments(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function of Keras's that takes functions, or a list of them, and calls them itself."""

    def convert(value: Any) -> Any:
        is_functions = type(value) in (list, tuple) and all(map(callable, value))
        return type(value)(map(convert, value)) if is_functions else _converted_if_users(value)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*map(convert, args), **{name: convert(x) for name, x in kwargs.items()})

    return call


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
        value = vars(instance)[self._name]
        # The user's own code gets the object itself, whose attributes it may want.
        is_for_keras = is_library_file(sys._getframe(1).f_code.co_filename)
        return _converted_if_users(value) if is_for_keras else value

    def __set__(self, instance: Any, value: Any) -> None:
        vars(instance)[self._name] = value

    def __delete__(self, instance: Any) -> None:
        del vars(instance)[self._name]
