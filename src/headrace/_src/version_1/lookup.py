"""Finds today's op for an old name, and gives it its old parameters."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from headrace._src.core.sites import public
from headrace._src.version_1 import names

_PARAMETERS = {path: old for paths, old in names.PARAMETERS.items() for path in paths.split()}


def _current(path: str) -> Any:
    return functools.reduce(getattr, path.split("."), importlib.import_module("headrace"))


def _respelled(op: Callable[..., Any], old_name: str, words: list[str]) -> Callable[..., Any]:
    """`op` with the parameters that `words` list, as `names.PARAMETERS` writes them."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    new_names = {word.lstrip("-").partition("=")[0]: word.rpartition("=")[2] for word in words}
    signature = inspect.Signature([inspect.Parameter(x, kind, default=None) for x in new_names])

    def call(*args: Any, **kwargs: Any) -> Any:
        given: dict[str, Any] = {}
        for old, value in signature.bind(*args, **kwargs).arguments.items():
            new = new_names[old]
            if value is not None and not new.startswith("-"):
                if new in given:
                    raise ValueError(f"`{new}` is given twice, under its old name and its new one.")
                given[new] = value
        return op(**given)

    call.__name__ = call.__qualname__ = old_name
    call.__doc__ = op.__doc__
    call.__signature__ = signature  # type: ignore[attr-defined]
    return public(call)


@functools.cache
def _find(path: str) -> Any:
    if path in names.NOT_OFFERED or path.rpartition(".")[2].startswith("_"):
        raise AttributeError(path)
    new = names.MOVED.get(path, path)
    found = _current(new)
    if isinstance(found, ModuleType) and "." not in path and path not in names.SAME_NAMESPACES:
        raise AttributeError(path)  # It has a module of its own, or was another API altogether.
    parameters = _PARAMETERS.get(path) or _PARAMETERS.get(new)
    if parameters is None or path in names.WITH_NEW_PARAMETERS:
        return found
    return _respelled(found, path.rpartition(".")[2], parameters.split())


def _exists(path: str) -> bool:
    try:
        _find(path)
    except AttributeError:
        return False
    return True


def hooks(namespace: dict[str, Any]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a module of `tf.compat.v1`, given its globals."""
    home = namespace["__name__"].removeprefix("headrace.compat.v1").lstrip(".")
    prefix = f"{home}." if home else ""

    def listing() -> list[str]:
        root = importlib.import_module("headrace")
        today = getattr(root, home, None) if home else root
        moved = [
            path.removeprefix(prefix) for path in names.MOVED if path.rpartition(".")[0] == home
        ]
        candidates = [*moved, *(dir(today) if today else [])]
        return [*namespace, *(name for name in candidates if _exists(prefix + name))]

    return lambda name: _find(prefix + name), listing
