"""Takes apart the Python objects that a pipeline's callbacks use, for its fingerprint.

Two objects that behave differently must have different parts. Two runs of one program should give
equal parts, so what only describes this process is left out.
"""

from __future__ import annotations

import collections
import functools
import inspect
import mmap
import os
import sys
from collections.abc import Iterable, Iterator
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from headrace._src.core.sites import is_internal, is_library_file
from headrace._src.data.disk.code_reads import Chain, chains_read

_CONTAINERS = (list, set, dict, collections.deque)
_ADDING_METHODS = frozenset("add append appendleft clear discard extend insert update".split())
# Packages whose objects are data, and pickle as nothing else.
_DATA_PACKAGES = {*sys.stdlib_module_names, "numpy", "pandas", "pyarrow", "scipy"}
_RUNNING_PACKAGES = {"threading", "queue", "multiprocessing", "concurrent", "weakref"}


def parts_of(value: Any) -> Iterable[Any]:
    if type(value) in (list, tuple):
        return value
    if type(value) is dict:
        return (item for pair in value.items() for item in pair)
    if isinstance(value, np.ndarray):
        return _of_array(value)
    if isinstance(value, os.PathLike):
        return [os.fspath(value)]
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_consts
    if isinstance(value, ModuleType):
        return [value.__name__]
    if isinstance(value, type):
        return _of_class(value)
    if isinstance(value, np.random.Generator):
        seeds: Any = value.bit_generator.seed_seq  # Without a seed, it took 128 random bits.
        entropy: Any = getattr(seeds, "entropy", None)
        return [] if np.ndim(entropy) == 0 and (entropy or 0) >> 64 else [entropy, seeds.spawn_key]
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, MethodType) and isinstance(value.__func__, FunctionType):
        return _of_function(value.__func__, value.__self__)
    if isinstance(value, FunctionType):
        return _of_function(value)
    if isinstance(value, BuiltinFunctionType):
        owner = value.__self__
        return value.__qualname__, None if _is_shared_random(owner) else owner
    if (wrapped := inspect.getattr_static(value, "__wrapped__", None)) is not None:
        return [wrapped]
    call = _member(value, "__call__")
    if isinstance(call, FunctionType) and _is_users(type(value)):
        return _of_function(call, value)
    return _of_object(value)


def _member(value: Any, name: str) -> Any:
    return next((vars(cls)[name] for cls in type(value).__mro__ if name in vars(cls)), None)


def _is_shared_random(owner: Any) -> bool:
    """The state behind `random.random` and `np.random.rand`, which is new in each run."""
    shared = sys.modules.get("random"), sys.modules.get("numpy.random")
    return owner is not None and any(
        module and owner is module.random.__self__ for module in shared
    )


def _of_array(array: np.ndarray) -> Iterator[Any]:
    yield str(array.dtype), array.shape
    owner: Any = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if isinstance(owner.base, mmap.mmap) and getattr(owner, "mode", "c") != "c" and owner.filename:
        # A mapped file is a file: its name counts, and which of its bytes these are.
        start = owner.offset + array.ctypes.data - owner.ctypes.data
        yield os.fspath(owner.filename), start, array.strides
    elif array.dtype.hasobject:
        yield array.tolist()
    else:
        yield np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
    yield getattr(array, "mask", None)


def _is_users(cls: type) -> bool:
    module = sys.modules.get(cls.__module__)
    file = getattr(module, "__file__", None)
    return _is_users_file(file) if file else cls.__module__ not in sys.stdlib_module_names


def _is_users_file(file: str) -> bool:
    return not (is_library_file(file) or is_internal(file) or f"-packages{os.sep}" in file)


def _of_class(cls: type) -> Iterator[Any]:
    yield cls.__qualname__
    if not _is_users(cls):
        yield cls.__module__
        return
    yield cls.__bases__
    for name, member in vars(cls).items():
        member = getattr(member, "fget", getattr(member, "__func__", member))
        if isinstance(member, FunctionType) or not name.startswith(("__", "_abc_")):
            yield name, member


def _of_object(value: Any) -> Iterator[Any]:
    cls = type(value)
    yield cls
    package = cls.__module__.partition(".")[0]
    if package in _RUNNING_PACKAGES:
        return
    if package not in _DATA_PACKAGES and not _is_users(cls) and hasattr(value, "__dict__"):
        # A library keeps addresses and counters in its private attributes.
        for name, field in vars(value).items():
            is_lazy = isinstance(getattr(cls, name, None), functools.cached_property)
            if not is_lazy and (not name.startswith("_") or hasattr(type(field), "__array__")):
                yield name, field
        if not isinstance(value, (tuple, *_CONTAINERS)):
            return
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:  # An open file, a lock, a running generator.
        yield from (getattr(value, name, None) for name in ("name", "__name__", "gi_code"))
        if frame := getattr(value, "gi_frame", None):
            yield dict(frame.f_locals)
        return
    if isinstance(recipe, str):
        yield recipe
    else:
        yield from recipe[1:3]
        yield from (list(items) for items in recipe[3:5] if items is not None)


def _of_function(function: FunctionType, owner: Any = None) -> Iterator[Any]:
    code, scope = function.__code__, {}
    is_users, is_ours = _is_users_file(code.co_filename), is_internal(code.co_filename)
    if is_users:
        yield code, function.__defaults__, function.__kwdefaults__
    else:
        yield function.__module__, code.co_qualname
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            scope[name] = cell.cell_contents
        except ValueError:  # It was never assigned.
            continue
    if owner is not None and not _is_shared_random(owner):
        if (is_users or is_ours) and code.co_argcount:
            scope[code.co_varnames[0]] = owner
        else:
            yield owner
    for chain in chains_read(code):
        is_global = is_users and chain[0] in function.__globals__
        if (chain[0] in scope or is_global) and not (is_ours and _is_private(chain)):
            yield from _followed((scope if chain[0] in scope else function.__globals__), chain)
    if is_users and owner is not None and "__class__" in scope:  # It may call `super()`.
        yield owner


def _is_private(chain: Chain) -> bool:
    return any(name.startswith("_") for name in chain[1:])


def _followed(scope: dict[str, Any], chain: Chain) -> Iterator[Any]:
    """What a chain leads to, as far as that can be told without running code."""
    value = scope[chain[0]]
    for name in chain[1:]:
        if isinstance(value, _CONTAINERS) and name in _ADDING_METHODS:
            return
        fields = getattr(value, "__dict__", {})
        member = _member(value, name)
        member = member.fget if isinstance(member, property) else member
        if isinstance(value, ModuleType):
            is_users = _is_users_file(fields.get("__file__") or "<frozen>")
            if not is_users or name not in fields:
                break
        if name in fields and not isinstance(value, type):
            value = fields[name]
        elif isinstance(member, FunctionType) and not isinstance(value, (type, *_CONTAINERS)):
            yield MethodType(member, value)
            return
        else:
            break
    yield value
