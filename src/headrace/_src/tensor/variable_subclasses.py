"""What a library's subclass of Variable relies on, when it keeps its value in its own way."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from headrace._src.tensor.box import Operand

_ARITHMETIC = "add sub mul truediv floordiv mod pow matmul and or xor".split()
_OPERATORS = [
    *(f"__{side}{name}__" for name in _ARITHMETIC for side in ("", "r")),
    *(f"__{name}__" for name in "lt le gt ge neg abs invert".split()),
]


def _on_value(name: str) -> Callable[..., Any]:
    return lambda self, *others: getattr(self.value(), name)(*others)


def adapt(cls: Any) -> None:
    """Lets a variable creator return a `cls`, and has its operators read its own `value()`."""
    initialize = cls.__init__

    @functools.wraps(initialize)
    def unless_made(self: Any, *args: Any, **kwargs: Any) -> None:
        if not vars(self).pop("_is_made", False):
            initialize(self, *args, **kwargs)

    cls.__init__ = unless_made
    if "value" in vars(cls):
        for name in _OPERATORS:
            if getattr(cls, name) is getattr(Operand, name):
                setattr(cls, name, _on_value(name))
