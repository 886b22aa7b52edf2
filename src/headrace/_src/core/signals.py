"""Keeps Python's signal handlers out of a step that must not be seen half done."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import collections
import itertools
import signal
import threading
from typing import Any

_NAMES = ("SIGINT", "SIGTERM", "SIGALRM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_NUMBERS = [int(getattr(signal, name)) for name in _NAMES]


class Postponed:
    """A block at whose end the handlers of the signals that came during it are called."""

    def __enter__(self) -> None:
        self._arrived: list[tuple[int, Any]] = []
        self._handlers: dict[int, Any] = {}
        if threading.current_thread() is threading.main_thread():
            self._handlers = {n: h for n in _NUMBERS if callable(h := _signal.getsignal(n))}
            _install(zip(self._handlers, itertools.repeat(self._note)))

    def _note(self, number: int, frame: Any) -> None:
        self._arrived.append((number, frame))

    def __exit__(self, *error: object) -> None:
        _install(self._handlers.items())
        for number, frame in self._arrived:
            self._handlers[number](number, frame)


def _install(handlers: Any) -> None:
    collections.deque(itertools.starmap(_signal.signal, handlers), maxlen=0)
