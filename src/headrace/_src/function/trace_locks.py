"""The lock under which a function is traced. Functions may call one another in any order."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any

_PATIENCE_SECONDS = 0.05
_awaited: dict[int, TraceLock] = {}  # By the thread that waits.
_deciding = threading.Lock()
_forks = 0


class TraceLock:
    """Reentrant. A thread also goes in if the holder is waiting for it, and so stands still."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._lock, self._holder, self._forks = threading.RLock(), 0, _forks

    def run(self, action: Callable[..., Any], *arguments: Any) -> Any:
        if self._forks != _forks:  # Its holder may have stayed in the parent.
            self._reset()
        me, lock = threading.get_ident(), self._lock
        if self._holder == me:
            return action(*arguments)
        try:
            _awaited[me] = self
            while not lock.acquire(timeout=_PATIENCE_SECONDS):
                with _deciding:
                    if self._holder_awaits(me):
                        del _awaited[me]
                        break
            else:
                del _awaited[me]
                self._holder = me
            return action(*arguments)
        finally:
            _awaited.pop(me, None)
            if lock._is_owned():  # type: ignore[attr-defined]
                self._holder = 0
                lock.release()

    def _holder_awaits(self, thread: int) -> bool:
        holder = self._holder
        for _ in range(len(_awaited)):
            lock = _awaited.get(holder)
            holder = lock._holder if lock else 0
            if holder == thread:
                return True
        return False


def _after_fork() -> None:
    global _deciding, _forks
    _deciding, _forks = threading.Lock(), _forks + 1
    _awaited.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
