"""Loads machine code into the process, from the cache or freshly compiled."""

from __future__ import annotations

import ctypes
import functools
import importlib
import itertools
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding

from headrace.kernel import cache, compiler, target
from headrace.kernel.code import Code
from headrace.kernel.subset import Kernel

_lock = threading.RLock()
_numbers = itertools.count()  # LLVM never lets a library's name be used again.
# The addresses of data that kernels name with `Code.external_data`.
symbols: dict[str, int] = {}
_module_addresses: dict[str, dict[str, int]] = {}


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    # Holding the lock across a fork means that no other thread was inside LLVM.
    os.register_at_fork(
        before=lambda: _lock.acquire(), after_in_parent=lambda: _lock.release(),
        after_in_child=_after_fork,
    )  # fmt: skip


def immortal(item: Any) -> Any:
    """Keeps an object past the interpreter's shutdown, when destructors still run our code."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(item))
    return item


@functools.cache
def _engine() -> Any:
    # The default linker leaks 9 KB for each library.
    machine = target.machine(target.host(), True)
    return immortal(binding.create_lljit_compiler(machine, use_jit_link=True))


class Library:
    """Loaded code, which stays loaded while this object lives."""

    def __init__(self, image: bytes, notes: Any, exports: Sequence[str]) -> None:
        self.notes = notes["own"]
        self.kernels = [name for name in notes["imports"] if name.startswith("headrace.")]
        builder = binding.JITLibraryBuilder().add_object_img(image).add_current_process()
        for name in notes["imports"]:
            if address := _resolve(name):
                builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        self._tracker = builder.link(_engine(), f"library{next(_numbers)}")
        self.addresses = {name: self._tracker[name] for name in exports}


def _resolve(name: str) -> int | None:
    if name.startswith("headrace."):
        return _module(name.rpartition(".")[0])[name]
    if name.startswith("Py"):
        return ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
    return symbols.get(name)


def cached(key: str, exports: Sequence[str], optimised: bool = True) -> Library | None:
    found = cache.load(f"{target.host().key} {optimised} {key}")
    with _lock:
        return found and Library(*found, exports)


def load(
    key: str, generate: Callable[[Code], Any], exports: Sequence[str], optimised: bool = True
) -> Library:
    """The code that `generate` emits. What it returns, plain data, becomes the `notes`."""
    with _lock:
        library = cached(key, exports, optimised)
        if library is None:
            code = Code(target.host())
            notes = {"own": generate(code), "imports": code.external_symbols()}
            image = target.assemble(str(code.module), target.host(), optimised)
            cache.save(f"{target.host().key} {optimised} {key}", image, notes)
            library = Library(image, notes, exports)
        return library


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
            kernels = kernels_of(name)

            def generate(code: Code) -> None:
                for kernel in kernels:
                    compiler.define(code, kernel)

            library = immortal(load(name, generate, [kernel.symbol for kernel in kernels]))
            _module_addresses[name] = library.addresses
        return _module_addresses[name]


def address_of(kernel: Any) -> int:
    """Compiles the kernel's module if need be."""
    return _module(kernel.function.__module__)[kernel.symbol]
