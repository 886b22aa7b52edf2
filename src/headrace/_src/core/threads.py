"""Headrace's own threads."""

from __future__ import annotations

import os
import threading

# Some systems, and `threading.stack_size`, give threads far less than the main thread has.
STACK_BYTES = 8 << 20
_sizing = threading.RLock()


class RoomyThread(threading.Thread):
    """A thread with a stack of `STACK_BYTES`."""

    def start(self) -> None:
        with _sizing:
            before = threading.stack_size(STACK_BYTES)
            try:
                super().start()
            finally:
                threading.stack_size(before)


def _after_fork() -> None:
    global _sizing
    _sizing = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
