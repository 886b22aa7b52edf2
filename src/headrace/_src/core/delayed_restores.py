"""Restores that wait for a part of an object which the program has yet to make.

An object that gains an attribute calls `resume`. A plain list or dict cannot, so while a restore
waits on one, each new Variable calls `resume_watchers` before it is used.
"""

from __future__ import annotations

import dataclasses
import gc
import sys
import weakref
from collections.abc import Callable, Collection, Mapping, Sized
from typing import Any

Action = Callable[[Any], None]


@dataclasses.dataclass
class _Watch:
    container: Any  # A list or dict has no weak reference.
    action: Action
    items: list[int]  # Their ids, when the action last saw them.

    def references(self) -> int:
        return sys.getrefcount(self.container)


# By the object's id. No action may keep its object alive.
_waiting: dict[int, tuple[weakref.ref[Any], Action]] = {}
_watches: dict[int, _Watch] = {}
_running: set[int] = set()
_ONLY_WATCHED = _Watch([], print, []).references()


def wait(owner: Any, action: Action) -> None:
    """Arranges for `action(owner)` to run whenever `owner` may have gained an attribute."""
    key, forget = id(owner), _waiting.pop
    _waiting[key] = weakref.ref(owner, lambda _: forget(key, None)), action


def watch(container: Any, action: Action) -> None:
    """Like `wait`, for a container, which may outlive the object that it was found in."""
    _watches[id(container)] = _Watch(container, action, _ids_in(container))
    if _drop_unused not in gc.callbacks:
        gc.callbacks.append(_drop_unused)


def _length(container: Any) -> int:
    return len(container) if isinstance(container, Sized) else len(_ids_in(container))


def _ids_in(container: Any) -> list[int]:
    if dataclasses.is_dataclass(container):
        return [id(getattr(container, field.name, None)) for field in dataclasses.fields(container)]
    items = container.values() if isinstance(container, Mapping) else container
    return list(map(id, items)) if isinstance(items, Collection) else []


def _drop_unused(*collection: Any) -> None:
    """One that the program filled before dropping it stays, until its new items are restored."""
    for key, entry in _watches.copy().items():
        if entry.references() <= _ONLY_WATCHED and entry.items == _ids_in(entry.container):
            _watches.pop(key, None)


def cancel(target: Any) -> None:
    _waiting.pop(id(target), None)
    _watches.pop(id(target), None)


def has_watchers() -> bool:
    return bool(_watches) and not _running


def resume(owner: Any) -> None:
    """Restores the new parts of `owner`, if a restore waits for them."""
    if entry := _waiting.get(id(owner)):
        _run(entry[1], owner)


def _run(action: Action, target: Any) -> None:
    _running.add(id(target))
    try:
        action(target)
    finally:
        _running.discard(id(target))


def resume_watchers(only_grown: bool = False) -> None:
    for key in () if _running else list(_watches):  # A restore uses new Variables too.
        entry = _watches.get(key)
        if entry and not (only_grown and len(entry.items) == _length(entry.container)):
            entry.items = _ids_in(entry.container)
            _run(entry.action, entry.container)
