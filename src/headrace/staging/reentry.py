"""Plain helpers are inlined, unless one calls itself in a staged branch with no end in sight."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from typing import Any

from headrace.core import trees
from headrace.staging import journal, layouts
from headrace.staging.function import Function
from headrace.tensor.box import Tensor
from headrace.tensor.conversion import convert
from headrace.tensor.trace import Trace, current

# A Python argument that differs in this many nested calls is taken to be a count without a bound.
_DEEPEST = 12


class _Calls(threading.local):
    def __init__(self) -> None:
        self.active: dict[Any, list[tuple[int, list[Any]]]] = {}  # (staged depth, argument leaves)
        self.compiled: weakref.WeakKeyDictionary[Trace, dict[Any, Callable[..., Any]]] = (
            weakref.WeakKeyDictionary()
        )


_calls = _Calls()


def call_helper(original: Any, converted: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a user's function from inside a staged block."""
    trace = current.trace
    assert trace is not None
    key = original, id(trace)
    while trace.parent is not None:
        trace = trace.parent
    compiled = _calls.compiled.setdefault(trace, {})
    depth, leaves = len(journal.state.journals), trees.flatten([args, kwargs], composites=False)[0]
    outer = _calls.active.get(key, [])
    if original not in compiled:
        if any(before < depth and _alike(seen, leaves) for before, seen in outer):
            compiled[original] = Function(original)
        elif len({before for before, _ in outer}) > _DEEPEST and _counts(outer[-1][1], leaves):
            compiled[original] = _with_staged_numbers(Function(original))
    if original in compiled:
        return compiled[original](*args, **kwargs)
    _calls.active[key] = outer
    outer.append((depth, leaves))
    try:
        return converted(*args, **kwargs)
    finally:
        outer.pop()
        if not outer:
            del _calls.active[key]


def _alike(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(
        a._type == b._type
        if isinstance(a, Tensor) and isinstance(b, Tensor)
        else layouts.same(a, b)
        for a, b in zip(first, second, strict=True)
    )


def _counts(first: list[Any], second: list[Any]) -> bool:
    return _alike(
        *([x for x in leaves if type(x) not in (int, float)] for leaves in (first, second))
    )


def _with_staged_numbers(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = trees.map_leaves(
            lambda x: convert(x) if type(x) in (int, float) else x, (args, kwargs), composites=False
        )
        return function(*args, **kwargs)

    return call
