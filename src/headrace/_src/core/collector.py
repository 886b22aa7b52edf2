"""Python's garbage collector, which would walk a growing program again and again."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator

_RARELY = 200_000  # New objects between two collections.


@contextlib.contextmanager
def collecting_rarely() -> Iterator[None]:
    young, *older = gc.get_threshold()
    if not 0 < young < _RARELY:
        yield
        return
    try:
        gc.set_threshold(_RARELY, *older)
        yield
    finally:
        if gc.get_threshold()[0] == _RARELY:  # Unless the program has chosen another.
            gc.set_threshold(young, *gc.get_threshold()[1:])
