"""A module on its way to object code. LLVM works on a thread while Python generates the next."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite.binding import ffi

from headrace._src.core.collector import collecting_rarely
from headrace._src.core.threads import RoomyThread
from headrace._src.kernel import cache, target
from headrace._src.kernel.code import Code

_THREAD_NAME = "headrace-llvm"
# The thread needs the GIL between its few dozen calls of LLVM, and would wait 5 ms for each.
_SWITCH_SECONDS = 1e-4
_starting = threading.RLock()
_turns = threading.Semaphore(3)  # Each module in LLVM takes memory, and more would only queue.


def _cache_key(key: str, optimised: bool) -> str:
    return f"{target.host().key} {optimised} {key}"


@contextlib.contextmanager
def _generating() -> Iterator[None]:
    interval = sys.getswitchinterval()
    try:
        sys.setswitchinterval(min(interval, _SWITCH_SECONDS))
        with collecting_rarely():
            yield
    finally:
        sys.setswitchinterval(interval)


class Assembly:
    """`notes` has what the generator returned, as "own", and the symbols that the code imports."""

    def __init__(self, key: str, notes: Any, image: bytes = b"", text: str = "") -> None:
        self.key, self.notes, self._image, self._text = key, notes, image, text
        # Not `Thread.join`, which takes a running thread for finished once Ctrl-C has ended a wait.
        self._working = threading.Lock()
        self.is_done = True
        self._failure: Exception | None = None

    @staticmethod
    def cached(key: str, optimised: bool) -> Assembly | None:
        found = cache.load(_cache_key(key, optimised))
        return found and Assembly(key, found[1], image=found[0])

    @staticmethod
    def generated(key: str, generate: Callable[[Code], Any], optimised: bool) -> Assembly:
        with _generating():
            code = Code(target.host())
            notes = {"own": generate(code), "imports": code.external_symbols()}
            return Assembly(key, notes, text=str(code.module))._started(optimised)

    def optimised(self) -> Assembly | None:
        """The same module, optimised, if that takes no generating."""
        return (
            Assembly(self.key, self.notes, text=self._text)._started(True) if self._text else None
        )

    def _started(self, optimised: bool) -> Assembly:
        self._working.acquire()
        self.is_done = False
        thread = RoomyThread(None, self._assemble, _THREAD_NAME, [optimised], daemon=False)
        with _starting:
            try:
                thread.start()
            except RuntimeError:  # Python is shutting down, or the system has no thread to spare.
                self._assemble(optimised)
        return self

    def _assemble(self, optimised: bool) -> None:
        try:
            with _turns:
                self._image = target.assemble(self._text, target.host(), optimised)
            cache.save(_cache_key(self.key, optimised), self._image, self.notes)
        except Exception as error:
            self._failure = error
        if optimised:
            self._text = ""
        self.is_done = True
        self._working.release()

    def image(self) -> bytes:
        """Waits for the object code."""
        with self._working:
            if self._failure is not None:
                raise self._failure
            return self._image


def _before_fork() -> None:
    """Makes sure that no other thread is inside LLVM, even to unload a library."""
    _starting.acquire()
    for thread in threading.enumerate():
        if thread.name == _THREAD_NAME and thread is not threading.current_thread():
            thread.join()
    ffi.lib._lock.__enter__()


def _after_fork() -> None:
    _starting.release()
    ffi.lib._lock.__exit__()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
