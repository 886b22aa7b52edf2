"""What each primitive, and each noted call, is in TensorFlow's ops. There is a file per family.

A rule takes the `Translation` that it adds ops to, and then the operands and attributes. If it
raises `CannotExportError`, or there is none, a composite op is decomposed, and any other is refused
where its result is needed. `tensor/notes.py` says what a noted call is.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from headrace._src.ir.primitive import AnyPrimitive

Rule = Callable[..., Any]
_R = TypeVar("_R", bound=Rule)
_FAMILIES = """control effects examples gradients images indexing layout linear pointwise
randomness ranks reductions sequences state text windows""".split()
_RULES: dict[AnyPrimitive | str, Rule] = {}


def rule(*subjects: AnyPrimitive | str) -> Callable[[_R], _R]:
    """Registers the rule of some primitives, or of the noted calls with these names."""

    def register(function: _R) -> _R:
        for subject in subjects:
            assert subject not in _RULES, f"{subject} has two rules"
            _RULES[subject] = function
        return function

    return register


def same(ops: Mapping[AnyPrimitive | str, str]) -> None:
    """For those that are one op with the same operands, and no attributes."""
    for subject, name in ops.items():
        rule(subject)(lambda g, *operands, name=name: g(name, *operands))


@functools.cache
def every() -> Mapping[AnyPrimitive | str, Rule]:
    for family in _FAMILIES:
        importlib.import_module(f"{__name__}.{family}")
    return _RULES
