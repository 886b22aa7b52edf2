"""The machine code of kernels, which all programs share: quick code first, better code later."""

from __future__ import annotations

import collections
import os
import threading
import weakref
from collections.abc import Sequence
from typing import Any

from headrace._src.backends.cpu.kernel_lowering import lower_kernel
from headrace._src.backends.cpu.lowering import ENTRY
from headrace._src.core.threads import RoomyThread
from headrace._src.kernel import jit, progress
from headrace._src.kernel.assembly import Assembly
from headrace._src.kernel.code import Code
from headrace._src.prims.schedules import KernelFunction
from headrace._src.runtime import bridge
from headrace._src.runtime.schedules import KernelEntry

# With more kernels than this to compile, a program starts on unoptimised ones. Optimising takes
# about 4 ms for each, which a few dozen steps repay unless the runtime's products fill their time.
MOST_OPTIMISED_AT_ONCE = 128
# Optimising waits for so long, to leave the CPUs to the first steps, and a short script alone.
SECONDS_BEFORE_OPTIMISING = 2.0

_loaded: weakref.WeakValueDictionary[str, KernelCode] = weakref.WeakValueDictionary()


class KernelCode:
    """`entry` keeps its address when the code is replaced."""

    def __init__(self, kernel: KernelFunction) -> None:
        self._kernel, self._key = kernel, f"kernel {kernel.key}"
        self._libraries: list[jit.Library] = []  # Older code may still be running.
        self._words = bridge.new_struct(KernelEntry)
        self.entry: int = self._words.ctypes.data
        self._assembly = Assembly.cached(self._key, True)
        self.is_optimised = self._assembly is not None

    @property
    def sites(self) -> list[Any]:
        sites: list[Any] = self._libraries[0].notes["sites"]
        return sites

    def _generate(self, code: Code) -> dict[str, Any]:
        module = lower_kernel(code, self._kernel)
        return {"sites": module.sites, "stack_bytes": module.stack_bytes}

    def begin(self, optimised: bool) -> None:
        if self._assembly is None:
            self._assembly = jit.begin(self._key, self._generate, optimised)
            self.is_optimised = optimised

    def link(self) -> None:
        assert self._assembly is not None
        library = jit.Library(self._assembly, [ENTRY])
        self._libraries.append(library)
        bridge.word(self.entry, KernelEntry, "stack_bytes").value = library.notes["stack_bytes"]
        bridge.word(self.entry, KernelEntry, "code").value = library.addresses[ENTRY]
        if self.is_optimised:
            self._assembly = None

    def optimise(self) -> None:
        assert self._assembly is not None
        self._assembly = self._assembly.optimised() or jit.begin(self._key, self._generate)
        self._assembly.image()  # Linking would wait for it with a lock that compiling needs.
        self.is_optimised = True
        self.link()


def load(kernels: Sequence[KernelFunction]) -> dict[str, KernelCode]:
    """By key. Unoptimised ones are optimised later, in the order given."""
    found = {kernel.key: _loaded.get(kernel.key) or KernelCode(kernel) for kernel in kernels}
    new = {key: code for key, code in found.items() if not code._libraries}
    missing = [code for code in new.values() if not code.is_optimised]
    for number, code in enumerate(missing):
        progress.report("kernels", number, len(missing))
        code.begin(optimised=len(missing) <= MOST_OPTIMISED_AT_ONCE)
    for key, code in new.items():
        code.link()
        _loaded[key] = code
    optimiser.add([code for code in missing if not code.is_optimised])
    return found


class _Optimiser:
    """One thread, which ends when it has no work, or when the program does."""

    def __init__(self) -> None:
        self._pending: collections.deque[weakref.ref[KernelCode]] = collections.deque()
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self.thread: threading.Thread | None = None

    def add(self, codes: Sequence[KernelCode]) -> None:
        with self._lock:
            self._pending += map(weakref.ref, codes)
            if self._pending and self.thread is None:
                thread = RoomyThread(None, self._work, "headrace-optimiser", daemon=False)
                try:
                    thread.start()
                except RuntimeError:  # Python is shutting down, or has no thread to spare.
                    return
                self.thread = thread

    def _work(self) -> None:
        main = threading.main_thread()
        main.join(SECONDS_BEFORE_OPTIMISING)
        while True:
            with self._lock:
                if not self._pending or not main.is_alive():
                    self.thread = None
                    return
            self.optimise_one()

    def optimise_one(self) -> bool:
        """Gives whether any was waiting."""
        with self._lock:
            if not self._pending:
                return False
            code = self._pending.popleft()()
        if code is not None:
            code.optimise()
        return True


optimiser = _Optimiser()
os.register_at_fork(after_in_child=optimiser.reset)
