"""A line on the terminal while a long compile goes on."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Iterator

QUIET_SECONDS = 2.0
_TICK_SECONDS = 0.2


class _Line:
    """A thread draws it, since LLVM may keep the compiling one for seconds at a time."""

    def __init__(self, name: str) -> None:
        self._name = "".join(c if c.isprintable() else "?" for c in name[:30])
        self._began, self._ended = time.monotonic(), threading.Event()
        self.detail = ""
        self._thread = threading.Thread(target=self._draw, name="headrace-progress", daemon=True)
        self._thread.start()

    def _draw(self) -> None:
        width, wait = 0, QUIET_SECONDS
        with contextlib.suppress(OSError, ValueError):  # The terminal has gone.
            while not self._ended.wait(wait):
                seconds = time.monotonic() - self._began
                text = f"Compiling `{self._name}`: {seconds:.0f} s{self.detail}"
                width, wait = max(width, len(text)), _TICK_SECONDS
                print(f"\r{text:{width}}", end="", file=sys.stderr, flush=True)
            if width:
                print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        self._ended.set()
        self._thread.join()


_line: _Line | None = None


@contextlib.contextmanager
def compiling(name: str) -> Iterator[None]:
    """Only the main thread's outermost compile is shown."""
    global _line
    is_main = threading.current_thread() is threading.main_thread()
    if _line or not is_main or not _is_terminal():
        yield
        return
    _line = line = _Line(name)
    try:
        yield
    finally:
        _line = None
        line.close()


def _is_terminal() -> bool:
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # There is none, or it is closed.
        return False


def report(what: str, done: int, total: int) -> None:
    if line := _line:
        line.detail = f", {done + 1} of {total} {what}"
