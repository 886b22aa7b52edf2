"""Plain helpers are inlined, unless one calls itself in a staged branch with no end in sight."""

from __future__ import annotations

import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any

from headrace._src.control import carried_values
from headrace._src.core import trees
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import explained
from headrace._src.function.decorator import Function
from headrace._src.function.recursion import DEEPEST
from headrace._src.pylang import escape_analysis, mutation_log
from headrace._src.pylang.ledger import ledger
from headrace._src.pylang.places import Box, Untracked
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import Trace, current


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
    depth, leaves = (
        len(mutation_log.state.journals),
        trees.flatten([args, kwargs], composites=False)[0],
    )
    outer = _calls.active.get(key, [])
    if original not in compiled:
        if any(before < depth and _alike(seen, leaves) for before, seen in outer):
            compiled[original] = _recursive(original, converted)
        elif len({before for before, _ in outer}) > DEEPEST and _counts(outer[-1][1], leaves):
            compiled[original] = _with_staged_numbers(_recursive(original, converted))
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


def _recursive(original: Any, converted: Any) -> Function:
    """The helper as a function of its own, which no block around it can see into."""

    @functools.wraps(original)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        ledger().checks_own_changes = True
        with mutation_log.Journal(mutation_log.Scope(), is_staged=False) as notes:
            result = converted(*args, **kwargs)
        changes = [
            entry
            for entry in notes.entries.values()
            if not isinstance(entry.place, Box | Untracked)
            and not mutation_log.is_unchanged(entry._replace(new=entry.place.get()))
        ]
        owners = [change.place.owner for change in changes]
        older = escape_analysis.older_than(notes.start, [original, args, kwargs], owners)
        for change in changes:
            if id(change.place.owner) in older or escape_analysis.is_global(change.place):
                raise StagingError(
                    explained(
                        f"{change.place.name} is changed by `{original.__name__}`, which calls "
                        "itself on a tensor condition.",
                        "Compiled recursion cannot carry Python state from outside the function.",
                        "Return the new value, or keep it in a `tf.Variable`.",
                        site=change.site,
                    )
                )
        return result

    return Function(guarded, autograph=False)


def _alike(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(
        a._type == b._type
        if isinstance(a, Tensor) and isinstance(b, Tensor)
        else carried_values.same(a, b)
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
