"""Name scopes, which prefix the names of Variables."""

from __future__ import annotations

import re
import threading
from typing import Any


class _Prefixes(threading.local):
    def __init__(self) -> None:
        self.stack = [""]


_prefixes = _Prefixes()


def scoped(name: str) -> str:
    """`name` under the open scopes."""
    return _prefixes.stack[-1] + name


def snake_case(name: str) -> str:
    """The default name for an object whose class has this name."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", name).lower()


class name_scope:
    """A block in which new Variables are named `name/...`. A trailing `/` makes it absolute."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise ValueError("The name of a `name_scope` must be a string.")
        self.name = name

    def __enter__(self) -> str:
        is_absolute = not self.name or self.name.endswith("/")
        _prefixes.stack.append(self.name if is_absolute else scoped(self.name) + "/")
        return _prefixes.stack[-1]

    def __exit__(self, *failure: Any) -> None:
        _prefixes.stack.pop()


def get_current_name_scope() -> str:
    """The open name scopes, joined by `/`."""
    return scoped("").rstrip("/")
