"""The profile that is being recorded, if any, for the layers that run or compile code."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, Protocol


class Profiler(Protocol):
    """What a profile asks of those layers: to run its copies of their code, which have probes."""

    def compiling(self) -> contextlib.AbstractContextManager[None]:
        """A block whose time is not the program's."""

    def link(self, function: Any, tables: Any, /) -> Any:
        """Stands in for the CPU back end's `Linkage(function, tables)`."""

    def program_for(self, program: Any, /) -> Any:
        """The `Program` to run in place of this one."""


session: Profiler | None = None


def set_session(profiler: Profiler | None) -> None:
    global session
    session = profiler


class _ThisThread(threading.local):
    keeps_borders = False  # Whether the passes leave the borders between stages in the code.


this_thread = _ThisThread()


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Time that a profile sets apart from the program's."""
    with contextlib.nullcontext() if session is None else session.compiling():
        yield
