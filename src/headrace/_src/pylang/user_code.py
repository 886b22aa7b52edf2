"""Tells the user's code, which is converted and looked into, from libraries', which is not."""

from __future__ import annotations

import enum
import functools
import sys
import types
from collections.abc import Callable
from typing import Any, TypeVar

from headrace._src.core.sites import is_library_file

_T = TypeVar("_T")


def is_users_module(module: object) -> bool:
    """Whether it is a script, a notebook, or a package that might be written against Headrace."""
    filename = getattr(module, "__dict__", {}).get("__file__")
    if filename is None:
        return module is None or getattr(module, "__name__", "") == "__main__"
    return not is_library_file(filename)


def per_class(compute: Callable[[Any], _T]) -> Callable[[type], _T]:
    """Caches a question about a class, for so few that discarded classes are let go."""
    return functools.lru_cache(maxsize=512)(compute)


@per_class
def is_users_class(cls: Any) -> bool:
    if cls is types.SimpleNamespace:
        return True
    return is_users_module(sys.modules.get(cls.__module__)) and not issubclass(cls, enum.Enum)


@per_class
def is_ours(cls: type) -> bool:
    """Whether Headrace or Keras keeps state in a class's objects, as Keras does in any layer."""
    if str(cls.__module__).startswith("headrace."):
        return True
    return any(str(base.__module__).startswith("keras.") for base in cls.__mro__)


_SEEN_OTHERWISE = frozenset(
    "call class_getitem del delitem enter exit getitem getstate hash init init_subclass len new "
    "post_init reduce setitem setstate".split()
)


def is_run_unasked(name: str) -> bool:
    """Whether Python may call a method of this name by itself, unseen by converted code."""
    return name.startswith("__") and name.strip("_") not in _SEEN_OTHERWISE


@per_class
def has_special_methods(cls: type) -> bool:
    """Whether Python may run a user's code by itself for such an object, as `with` does."""
    if not is_users_class(cls) or is_ours(cls):
        return False
    return any(
        is_run_unasked(name)
        and type(member) is types.FunctionType
        and not is_library_file(member.__code__.co_filename)
        and not member.__code__.co_filename.startswith(("<string>", "<attrs"))
        for base in cls.__mro__
        for name, member in vars(base).items()
    )
