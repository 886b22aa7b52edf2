"""Restores that wait for a part of an object which the program has yet to make.

An object that gains an attribute calls `resume`. A plain list or dict cannot, so while a restore
waits on one, each new Variable calls `resume_watchers` before its first use.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

# By the object's id. Neither member of a pair may keep the object alive.
_waiting: dict[int, tuple[weakref.ref[Any], Callable[[Any], None]]] = {}
_watchers: set[int] = set()  # Those among them that wait on a list or dict.
_running: set[int] = set()


def wait(owner: Any, action: Callable[[Any], None], watches_containers: bool) -> None:
    """Arranges for `action(owner)` to run whenever `owner` may have gained a part."""
    key = id(owner)
    _waiting[key] = weakref.ref(owner, lambda _: _forget(key)), action
    if watches_containers:
        _watchers.add(key)


def _forget(key: int) -> None:
    _waiting.pop(key, None)
    _watchers.discard(key)


def cancel(owner: Any) -> None:
    _forget(id(owner))


def has_watchers() -> bool:
    return bool(_watchers)


def resume(owner: Any) -> None:
    """Restores the new parts of `owner`, if a restore waits for them."""
    key = id(owner)
    entry = _waiting.get(key)
    if entry is not None:
        _running.add(key)
        try:
            entry[1](owner)
        finally:
            _running.discard(key)


def resume_watchers() -> None:
    if not _running:  # A restore uses new Variables too.
        for key in list(_watchers):
            if entry := _waiting.get(key):
                resume(entry[0]())
