"""Copies that stand for one of several Python containers, such as `table[i]` for a tensor `i`.

Eagerly that is the container itself, so a change to the copy is repeated on the one it stands for.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from headrace._src.core import trees
from headrace._src.core.protocols import StagedSequence
from headrace._src.ir.nodes import Value
from headrace._src.pylang.user_code import is_users_class
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.trace import Trace, current

Change = Callable[[Any], Any]
_DEEPEST = 4


class _Link(NamedTuple):
    """`apply(change)` makes a change to whichever of `sources` the `selector` picks."""

    twin: Any
    sources: Sequence[Any]
    selector: Tensor
    apply: Callable[[Change], Any]


_LINKS: weakref.WeakKeyDictionary[Trace, dict[int, _Link]] = weakref.WeakKeyDictionary()


def _is_object(value: Any) -> bool:
    return is_users_class(type(value)) and hasattr(value, "__dict__") and not callable(value)


def _is_mutable(value: Any) -> bool:
    return isinstance(value, list | dict) or isinstance(value, StagedSequence) or _is_object(value)


def _parts(value: Any) -> Iterator[tuple[Any, Callable[[Any], Any]]]:
    """Each part, and what finds the same part of another such value."""
    if isinstance(value, list | tuple | dict):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value[key], lambda other, key=key: other[key]  # type: ignore[misc]
    elif _is_object(value) and not isinstance(value, trees.Composite):
        for name, part in vars(value).items():
            yield part, lambda other, name=name: getattr(other, name)  # type: ignore[misc]


def link(
    twin: Any, sources: Sequence[Any], selector: Tensor, apply: Callable[[Change], Any]
) -> Any:
    """Notes that `twin`, and each container in it, stands for part of one of `sources`."""
    trace = current.trace
    if trace is None or isinstance(twin, Tensor):
        return twin
    originals = {id(x) for source in sources for x, _ in _containers(source, lambda x: x, 0)}

    def apply_at(find: Callable[[Any], Any], change: Change) -> None:
        apply(lambda whole: change(find(whole)))

    for part, find in _containers(twin, lambda x: x, 0):
        if id(part) not in originals:
            found = _Link(part, sources, selector, functools.partial(apply_at, find))
            _LINKS.setdefault(trace, {})[id(part)] = found
    return twin


def _containers(value: Any, find: Callable[[Any], Any], depth: int) -> Iterator[tuple[Any, Any]]:
    if _is_mutable(value):
        yield value, find
    for part, step in _parts(value) if depth < _DEEPEST else ():
        if not isinstance(part, Tensor | int | float | str):
            yield from _containers(part, lambda x, step=step: step(find(x)), depth + 1)  # type: ignore[misc]


def _link_of(value: Any) -> _Link | None:
    trace = current.trace
    links = None if trace is None else _LINKS.get(trace)
    if trace is None or not links:
        return None
    found = links.get(id(value))
    if found is None and isinstance(value, StagedSequence):
        found = links.get(id(value._home))
    selector = found and found.selector._value
    return None if isinstance(selector, Value) and not trace.can_see(selector) else found


def sources_of(value: Any) -> Sequence[Any]:
    found = _link_of(value)
    return () if found is None else found.sources


def repeat(owner: Any, change: Change) -> None:
    """Makes a change, just made to `owner`, to the container that it stands for too."""
    if (found := _link_of(owner)) is not None:
        found.apply(change)


def forget(trace: Trace) -> None:
    _LINKS.pop(trace, None)
