"""Loads machine code into the process, from the cache or freshly compiled."""

from __future__ import annotations

import ctypes
import functools
import importlib
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from llvmlite import binding

from headrace._src.core import profiling, services
from headrace._src.kernel import compiler, target
from headrace._src.kernel.assembly import Assembly
from headrace._src.kernel.code import Code
from headrace._src.kernel.subset import Kernel

services.is_compiler_loaded = True

# An engine keeps 10 KB for each library that it has unloaded, so it is replaced now and then.
_LIBRARIES_PER_ENGINE = 32
_lock = threading.RLock()
_numbers = itertools.count()  # LLVM never lets a library's name be used again.
# The addresses of data that kernels name with `Code.external_data`.
symbols: dict[str, int] = {}
_module_addresses: dict[str, dict[str, int]] = {}
_expected_modules: dict[str, Assembly] = {}
# Code is unloaded when more is loaded. A destructor would wait for LLVM, and swallow Ctrl-C.
_trackers: dict[weakref.ref[Library], tuple[Any, Any]] = {}  # Each with its engine.
_dropped: list[weakref.ref[Library]] = []


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _lock.acquire(),  # No other thread may be halfway through loading.
        after_in_parent=lambda: _lock.release(),
        after_in_child=_after_fork,
    )


def immortal(item: Any) -> Any:
    """Keeps an object past the interpreter's shutdown, when destructors still run our code."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(item))
    return item


@functools.lru_cache(maxsize=1)
def _engine(generation: int) -> Any:
    # The default linker leaks 9 KB for each library.
    machine = target.new_machine(target.host(), True)
    return binding.create_lljit_compiler(machine, use_jit_link=True)


class Addressed(Protocol):
    address: int


class Library:
    """Loaded code, which stays loaded while this object lives."""

    def __init__(
        self, assembly: Assembly, exports: Sequence[str], own: Mapping[str, Addressed] | None = None
    ) -> None:
        """`own` has symbols that are this library's alone, which it keeps alive."""
        self.own = own = own or {}
        self.notes = assembly.notes["own"]
        with _lock:
            builder = binding.JITLibraryBuilder().add_current_process()
            for name in assembly.notes["imports"]:
                if address := own[name].address if name in own else _resolve(name):
                    builder.import_symbol(name, address)
            builder.add_object_img(assembly.image())
            for name in exports:
                builder.export_symbol(name)
            with target.interruptible():
                while _dropped:
                    _trackers.pop(_dropped.pop())[0].close()
                number = next(_numbers)
                engine = _engine(number // _LIBRARIES_PER_ENGINE)
                tracker = builder.link(engine, f"library{number}")
            _trackers[weakref.ref(self, _dropped.append)] = tracker, engine
            self.addresses = {name: tracker[name] for name in exports}


def _resolve(name: str) -> int | None:
    if name.startswith("headrace."):
        return _module(name.rpartition(".")[0])[name]
    if name.startswith("Py"):
        return ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
    return symbols.get(name)


def begin(key: str, generate: Callable[[Code], Any], optimised: bool = True) -> Assembly:
    """Starts on the code that `generate` emits, and on the kernels that it calls.

    What `generate` returns, plain data, becomes the `notes` of its library.
    """
    with _lock:
        assembly = Assembly.cached(key, optimised) or Assembly.generated(key, generate, optimised)
        for name in assembly.notes["imports"]:
            if name.startswith("headrace."):
                expect(name.rpartition(".")[0])
        return assembly


def expect(module_name: str) -> None:
    """Starts on a module of kernels that will soon be needed."""

    def generate(code: Code) -> None:
        for kernel in kernels_of(module_name):
            compiler.define(code, kernel)

    with _lock:
        if module_name not in _module_addresses and module_name not in _expected_modules:
            _expected_modules[module_name] = begin(module_name, generate)


def kernels_of(module_name: str) -> list[Kernel]:
    return [
        item
        for item in vars(importlib.import_module(module_name)).values()
        if isinstance(item, Kernel)
        and item.mode == "compiled"
        and item.function.__module__ == module_name
    ]


def _module(name: str) -> dict[str, int]:
    with _lock:
        if name not in _module_addresses:
            expect(name)
            exports = [kernel.symbol for kernel in kernels_of(name)]
            try:
                library = Library(_expected_modules[name], exports)
            finally:  # After a failure, the next call starts again.
                del _expected_modules[name]
            _module_addresses[name] = immortal(library).addresses
        return _module_addresses[name]


@profiling.compiling()
def address_of(kernel: Any) -> int:
    """Compiles the kernel's module if need be."""
    return _module(kernel.function.__module__)[kernel.symbol]
