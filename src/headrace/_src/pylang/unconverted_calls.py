"""Calls from converted code to code that is not, and so knows nothing of staging.

Whatever such a call changes is found by a snapshot, and logged as if converted code had done it.
Stand-ins are given to it only where it can use them.
"""

from __future__ import annotations

import collections
import copy
import dataclasses
import functools
import inspect
import io
import os
import random
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from types import (
    BuiltinFunctionType,
    FunctionType,
    GeneratorType,
    MappingProxyType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from headrace._src.core import nests
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import explained, user_site
from headrace._src.pylang import caches, default_keys, escape_analysis, mutation_log, stand_ins
from headrace._src.pylang.dynamic_shapes import calls_for_measuring, note_formatting, note_use
from headrace._src.pylang.ledger import ledger, note_birth
from headrace._src.pylang.places import Place, Untracked
from headrace._src.pylang.python_lists import Contents, forwarded
from headrace._src.pylang.snapshots import Snapshot, is_opaque, untracked
from headrace._src.pylang.user_code import is_ours, is_users_class
from headrace._src.tensor.trace import current

_CLOCKS = (time.time, time.perf_counter, time.monotonic, time.time_ns, time.perf_counter_ns)
_FRAME_READERS = (locals, globals, vars, dir, eval, exec, super, breakpoint, sys._getframe)
_FRAME_READING_MODULES = ("inspect", "traceback", "warnings", "_warnings", "logging", "pdb")
# What happens to a file leaves no mark on any object, so these are known by their names.
_FILE_MODULES = frozenset(
    "_csv _io _pickle csv gzip json nt numpy os pandas pathlib posix shutil tempfile".split()
)
_FILE_CHANGES = frozenset(
    "copyfile dump makedirs mkdir move rename rmdir rmtree save savetxt savez to_csv tofile touch "
    "truncate unlink write write_bytes write_text writelines writerow writerows".split()
)
# By module, what runs code on another thread or as a coroutine, where no snapshot follows it.
_STARTERS = {
    "asyncio.runners": ("run",),
    "concurrent.futures.thread": ("map", "submit"),
    "threading": ("start",),
}
_HARMLESS = ("assert", "check", "flush", "pp", "print", "write")  # They only test, or show.
_LOGGING_SETTERS = ("add", "basicConfig", "disable", "remove", "set")
_CACHED = type(functools.cache(len))
_CONTAINERS = (list, dict, set, collections.deque)
_READ_ONLY = frozenset(
    {*dir(tuple), *dir(frozenset), *dir(MappingProxyType)} - {"__init__", "__ior__"}
)
_CONSUMING = frozenset({"extend", "extendleft", "update", "__iadd__", "__ior__"})
_COMPARING = frozenset({"add", "count", "discard", "index", "remove", "sort"})
_MOVERS = (
    copy.copy,
    dataclasses.replace,
    functools.partial,
    SimpleNamespace,
    os.path.join,
    format,
    *_CONTAINERS,
)


def reads_its_caller(function: Any) -> bool:
    """Whether it must be called from the user's own frame."""
    module = getattr(function, "__module__", None)
    return any(function is f for f in _FRAME_READERS) or module in _FRAME_READING_MODULES


def call_ours(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls Headrace or Keras, whose own bookkeeping is no concern of the user's."""
    note_use((*args, *kwargs.values()))
    if current.trace is not None:
        ledger().idle_call = None
        if getattr(function, "__module__", None) == nests.__name__:  # It takes lists apart.
            stand_ins.require_structures(args, allows_lists=function is nests.map_structure)
    if current.trace is not None and ledger().has_merged:
        args, kwargs = stand_ins.for_ops(args), stand_ins.for_ops(kwargs)
    if current.trace is not None and ledger().pulls and args:
        ledger().pulls.pop(id(args[0]), None)  # Converted loops see to their own end.
    result = function(*args, **kwargs)
    if isinstance(function, type) and getattr(function, "_is_made_while_tracing", False):
        _require_kept(result)
    return result


def _require_kept(state: Any) -> None:
    book, site = ledger(), user_site()

    def check() -> None:
        if not escape_analysis.outlives_trace(Place(state)):
            what = (
                f"This {type(state).__name__} is made once, and keeps its contents between calls."
            )
            book.tell(what, "Make it outside the function, and empty it inside.", site=site)

    note_birth(state)
    book.at_end.append(check)


def call_library(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a library, or a function of the user's that cannot be converted."""
    if current.trace is None:
        return function(*args, **kwargs)
    ledger().idle_call = None
    try:
        return _call_watched(function, args, kwargs)
    except (TypeError, AttributeError) as error:
        if isinstance(error, StagingError) or calls_for_measuring(error):
            raise
        if not stand_ins.holds_stand_in([*args, *kwargs.values()]):
            raise
        raise StagingError(
            explained(
                "Python that is not converted cannot use a value that depends on a tensor.",
                "Use `tf.` ops on it, or make this call inside `tf.py_function`.",
            )
        ) from error


def _call_watched(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    owner = None if isinstance(function, type) else getattr(function, "__self__", None)
    name, given = getattr(function, "__name__", ""), [*args, *kwargs.values()]
    is_container_method = isinstance(owner, _CONTAINERS) and not hasattr(function, "__func__")
    if is_container_method:
        if isinstance(owner, dict) and name in ("items", "keys", "values", "popitem", "copy"):
            stand_ins.require_keys(owner, in_order=name != "copy")
        if isinstance(owner, list):  # Evaluating the arguments may have staged it.
            if name not in _READ_ONLY:
                mutation_log.will_change(Contents(owner))
            function = (
                getattr(forwarded(owner), name) if forwarded(owner) is not owner else function
            )
    if type(function) is _CACHED:
        caches.note_read(
            id(function), [function.__wrapped__, *given], id(function) not in ledger().first_reads
        )
    elif isinstance(owner, str) and name == "format" and ":" in owner:
        args, kwargs = (
            (*map(stand_ins.as_text, args),),
            {k: stand_ins.as_text(x) for k, x in kwargs.items()},
        )
    elif function is format:
        args = (*map(stand_ins.as_text, args),)
    only_moves = is_container_method or _only_moves(function, owner, name)
    if not only_moves:
        if not name.startswith(_HARMLESS):
            note_use(given)
        stand_ins.require_plain([owner, *given])
    elif isinstance(owner, str) or function is format:
        note_formatting(given)
    elif is_container_method and name in _COMPARING:
        stand_ins.require_comparable([owner, *given])
    if name == "__next__":
        note_iterators([owner])
    if not only_moves or name in _CONSUMING or function in _CONTAINERS:
        note_iterators(given)
        for value in given:
            default_keys.require_made(value)
    if is_container_method and (isinstance(owner, list) or name in _READ_ONLY):
        return function(*args, **kwargs)
    known = ledger().aliases
    if mutation_log.innermost() is None and not (known and (known.peers or known.stored)):
        return function(*args, **kwargs)
    roots = [owner] if is_container_method else [function, owner, *given]
    is_method = "." in getattr(function, "__qualname__", "") and type(function) is FunctionType
    receiver = args[0] if is_method and args else owner
    call = functools.partial(function, *args, **kwargs)
    return _watched(roots, is_container_method, call, name, receiver, only_moves)


def _only_moves(function: Any, owner: Any, name: str) -> bool:
    """Whether it puts its arguments somewhere, and does not look at them."""
    if isinstance(function, type):
        is_record = is_users_class(function) or issubclass(function, tuple | BaseException)
        return is_record or issubclass(function, _CONTAINERS) or function in _MOVERS
    if isinstance(owner, str):
        return name == "format"
    return name == "__init__" or any(function is mover for mover in _MOVERS)


def note_iterators(values: Iterable[Any]) -> None:
    """Notes that the Python iterators among `values` are about to be advanced."""
    for value in values if mutation_log.state.journals else ():
        is_pythons = isinstance(value, Iterator) and not is_ours(type(value))
        if is_pythons and not is_users_class(type(value)):
            if not isinstance(value, io.IOBase) or not value.writable():
                mutation_log.will_change(untracked(value))


def _watched(
    roots: list[Any],
    is_shallow: bool,
    call: Callable[[], Any],
    name: str,
    receiver: Any,
    only_moves: bool,
) -> Any:
    """`call()`. A change that cannot be undone is not made again when a loop is traced again."""
    is_new = False

    def run() -> tuple[Any, list[Place], Any]:
        nonlocal is_new
        is_new, lasting = True, []
        snapshot, catch_up = Snapshot(roots, is_shallow), mutation_log.catching_up()
        try:
            result = call()
        finally:
            changes = list(snapshot.changes())
            catch_up(changes)
        if not only_moves and mutation_log.innermost() is not None:
            # A library's routine that gives nothing was called for an effect, seen or not.
            has_effect = result is None and not changes and name not in _READ_ONLY
            if has_effect and is_opaque(receiver):
                catch_up(changes := [(untracked(receiver), None)])
            else:
                snapshot.report_if_blind(has_effect and not snapshot.names)
                if has_effect and snapshot.is_empty and not name.startswith(_HARMLESS):
                    ledger().idle_call = user_site()
        if all(isinstance(place, Untracked) for place, _ in changes):
            lasting = [place for place, _ in changes]
        return result, lasting, roots  # Keeps them alive, so that their ids are not reused.

    key = (name, *map(id, roots if is_shallow else roots[1:3]))
    result, lasting, _ = mutation_log.once(key, run)
    if not is_new and not lasting:
        result = run()[0]
    elif not is_new:
        for place in lasting:
            mutation_log.will_change(place)
    notes = mutation_log.innermost()
    if notes and (isinstance(result, GeneratorType) or hasattr(type(result), "__enter__")):
        notes.watch(Snapshot(roots, is_shallow))  # Its code has yet to run.
    return result


def discarded(result: Any) -> None:
    """For a statement that is only a call. If that seemed to do nothing, it did it elsewhere."""
    if result is None and mutation_log.innermost() and ledger().idle_call == user_site():
        ledger().idle_call = None
        fix = "Do it before the block, or inside `tf.py_function`."
        mutation_log.will_change(Untracked(None, fix, "A library's own state is changed"))


def outside_effect(function: Any, owner: Any) -> Callable[..., Any] | None:
    """In a staged block, what stands for a call that reaches beyond Python's objects."""
    notes = mutation_log.innermost()
    if notes is None or not inspect.isroutine(function):
        return None
    name = getattr(function, "__name__", "")
    generators = (
        (np.random.RandomState, np.random.Generator) if "numpy.random" in sys.modules else ()
    )
    is_method = owner is not None and not isinstance(owner, type(sys))
    module = str(type(owner).__module__ if is_method else getattr(function, "__module__", ""))
    place = None
    if isinstance(owner, (random.Random, *generators)):
        if notes.in_loop:
            place = Untracked(None, "Draw it with `tf.random`.", "A Python random number is drawn")
        function = functools.partial(call_library, function)
    elif type(function) is BuiltinFunctionType and function in _CLOCKS:
        if notes.in_loop:
            place = Untracked(None, "Use `tf.timestamp()`.", "Python's clock is read")
    elif _changes_a_file(function, module, name):
        if owner is not sys.stdout and owner is not sys.stderr:
            place = file_change()
    elif name in _STARTERS.get(module, ()):
        place = Untracked(None, "Do it inside `tf.py_function`.", "Python starts concurrent work")
    elif module == "logging" and name.startswith(_LOGGING_SETTERS):
        place = Untracked(None, "Do it before the block.", "A setting of `logging` is changed")
    elif module != "logging" or name not in "debug info warning error critical log".split():
        return None

    def call_once(*args: Any, **kwargs: Any) -> Any:
        if place is not None:
            mutation_log.will_change(place)
        return mutation_log.once((id(owner), name), lambda: (owner, function(*args, **kwargs)))[1]

    return call_once


def file_change() -> Untracked:
    fix = "Do it inside `tf.py_function`, or use `tf.io.write_file` or `tf.print`."
    return Untracked(None, fix, "Python writes to a file")


def _changes_a_file(function: Any, module: str, name: str) -> bool:
    if module.startswith("headrace"):  # Its other functions are ops.
        is_direct = module.endswith(".gfile") or "RecordWriter" in getattr(
            function, "__qualname__", ""
        )
        return is_direct and name in (*_FILE_CHANGES, "remove", "copy")
    is_removal = name in ("remove", "replace") and module in ("posix", "nt")
    return is_removal or (name in _FILE_CHANGES and module.partition(".")[0] in _FILE_MODULES)
