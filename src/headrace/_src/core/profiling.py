"""The profile that is being recorded, if any, for the layers that run or compile code."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

session: Any = None  # A `tools.profiling.session.Session`.


class _ThisThread(threading.local):
    keeps_borders = False  # Whether the passes leave the borders between stages in the code.


this_thread = _ThisThread()


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Time that a profile sets apart from the program's."""
    with contextlib.nullcontext() if session is None else session.compiling():
        yield
