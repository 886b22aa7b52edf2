"""Keeps the Variables of a forked child usable, whatever compiled code other threads were running.

A child has only the thread that forked, so a lock that another held would stay locked for ever,
around a value that may be half written. Calls therefore wait out a fork at their next safepoint.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from typing import Any

from headrace._src.runtime.structs import Context, World

_PATIENCE_SECONDS = 5.0


def guard(world: int, word: Callable[[int, type, str], Any]) -> None:
    """`word` is that of `bridge`."""
    forking = word(world, World, "forking")

    def others_hold_locks() -> bool:
        context = word(world, World, "newest_context").value
        while context:
            if word(context, Context, "thread").value != forking.value:
                if word(context, Context, "has_locks").value:
                    return True
            context = word(context, Context, "older").value
        return False

    def before() -> None:
        forking.value = threading.get_ident()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while others_hold_locks() and time.monotonic() < deadline:
            time.sleep(0.001)

    def in_parent() -> None:
        forking.value = 0

    def in_child() -> None:
        context = word(world, World, "newest_context").value
        while context:
            if word(context, Context, "thread").value != threading.get_ident():
                word(context, Context, "has_locks").value = 0
            context = word(context, Context, "older").value
        word(world, World, "main_thread").value = threading.get_ident()
        word(world, World, "pool").value = word(world, World, "computing").value = forking.value = 0

    os.register_at_fork(before=before, after_in_parent=in_parent, after_in_child=in_child)
