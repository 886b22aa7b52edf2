"""Converts functions: those that are handed to staging, and on demand those that they call."""

from __future__ import annotations

import functools
import random
import sys
import time
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, TypeVar, cast

import numpy as np

from headrace.convert.functions import convert
from headrace.core.sites import is_internal
from headrace.staging import containers, journal, streams
from headrace.staging.absence import UNBOUND, Perhaps
from headrace.staging.builtin_calls import OVERLOADS
from headrace.staging.comprehensions import extend
from headrace.staging.libraries import is_library_file, is_users_class
from headrace.staging.places import Item, Untracked
from headrace.tensor.trace import current

_F = TypeVar("_F", bound=Callable[..., Any])
_LEFT_ALONE = "_headrace_do_not_convert"
_MUTATORS = frozenset(
    "add append appendleft clear discard extend extendleft fill insert pop popitem popleft remove "
    "reverse rotate setdefault sort update __setitem__ __delitem__".split()
)
_CLOCKS = (time.time, time.perf_counter, time.monotonic, time.time_ns, time.perf_counter_ns)
_LOGGING = frozenset({"debug", "info", "warning", "error", "critical", "log", "write"})


def converted(function: _F) -> _F:
    """A callable whose `if`, `while` and `for` are staged when they depend on tensors.

    Where there is no source, it is `function` itself.
    """
    if type(function) is FunctionType and is_internal(function.__code__.co_filename):
        is_entry_point = function.__code__.co_name == "public_call"
        return function if is_entry_point else cast(_F, _convert(function))
    if type(function) is MethodType:
        return cast(_F, MethodType(converted(function.__func__), function.__self__))
    return cast(_F, _resolve(function, is_call=False))


def _convert(function: FunctionType) -> Any:
    from headrace.staging import protocol

    return function if _LEFT_ALONE in function.__dict__ else convert(function, protocol)


def do_not_convert(func: Any = None) -> Any:
    """Marks a function whose control flow stays Python's. What it calls is not converted either."""
    if func is None:
        return do_not_convert

    @functools.wraps(func)
    def unconverted(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **kwargs)

    setattr(unconverted, _LEFT_ALONE, True)
    return unconverted


def set_loop_options(
    parallel_iterations: Any = None,
    swap_memory: Any = None,
    maximum_iterations: Any = None,
    shape_invariants: Any = None,
) -> None:
    """Sets options for the staged loop whose body calls it. Only `maximum_iterations` matters:
    iterations run in order, and shapes may change freely."""
    if maximum_iterations is not None:
        notes = [notes for notes in journal.state.journals if notes.loop is not None]
        if notes:
            notes[-1].loop.limit = maximum_iterations


def callee(function: Any, *passed: Any) -> Any:
    """What converted code calls in place of `function`. `passed` are the arguments that are names.

    Only converted code can take a value that may be None.
    """
    if current.trace is None:
        return function
    function = containers.load(function)
    resolved = _resolve(function)
    if Perhaps in map(type, passed) and (resolved is function or resolved in OVERLOADS.values()):
        return functools.partial(_with_loaded_arguments, resolved)
    return resolved


def _with_loaded_arguments(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    load = containers.load
    return function(*map(load, args), **{name: load(value) for name, value in kwargs.items()})


def iterated(function: Any) -> Any:
    """Like `callee`, for a call whose result is only looped over."""
    bounds = function.__dict__.get("_bounds") if type(function) is FunctionType else None
    if current.trace is None or bounds is None:
        return callee(function)
    return lambda *args, name=None, **kwargs: streams.tensor_range(*bounds(*args, **kwargs))


def _resolve(function: Any, is_call: bool = True) -> Any:
    """`is_call` says that it is about to be called, and not kept."""
    kind = type(function)
    if kind is FunctionType:
        if is_library_file(function.__code__.co_filename):
            return function
        return _helper(function) if is_call else _convert(function)
    if kind is BuiltinFunctionType or kind is type:
        if function in OVERLOADS:
            return OVERLOADS[function]
    if isinstance(function, type):
        return _constructor(function)
    owner = getattr(function, "__self__", None) if kind is not functools.partial else None
    if type(owner) is list and function.__name__ == "extend":
        return functools.partial(extend, owner)
    if is_call and journal.state.journals and (watched := _watched(function, owner)):
        return watched
    if kind is MethodType:
        inner = _resolve(function.__func__, is_call)
        return function if inner is function.__func__ else MethodType(inner, owner)
    if kind is functools.partial:
        inner = _resolve(function.func, is_call)
        return functools.partial(inner, *function.args, **function.keywords)
    call = getattr(kind, "__call__", None)  # noqa: B004
    if type(call) is FunctionType and not is_library_file(call.__code__.co_filename):
        return MethodType(_resolve(call, is_call), function)
    return function


def _constructor(cls: type) -> Any:
    initialize = cls.__init__  # type: ignore[misc]
    if type(cls).__call__ is not type.__call__ or cls.__new__ is not object.__new__:  # type: ignore[comparison-overlap]
        return cls
    if type(initialize) is not FunctionType or not is_users_class(cls):
        return cls

    def construct(*args: Any, **kwargs: Any) -> Any:
        instance = object.__new__(cls)
        _resolve(initialize)(instance, *args, **kwargs)
        return instance

    return construct


def _helper(function: FunctionType) -> Any:
    result = _convert(function)
    if not journal.state.journals:
        return result
    from headrace.staging.reentry import call_helper

    return functools.partial(call_helper, function, result)


def _watched(function: Any, owner: Any) -> Any:
    """A call that changes Python's own state, wrapped so that staged blocks can account for it."""
    name = getattr(function, "__name__", "")
    if name in _MUTATORS and type(function) is BuiltinFunctionType:
        if isinstance(owner, dict):
            return functools.partial(_change_dict, owner, function)
        containers.will_mutate(owner)
        if isinstance(owner, list):
            return functools.partial(_change_list, owner, name)
        if isinstance(owner, containers.UNTRACKED_TYPES):
            return _only_once(function, owner)
    numpy_random = sys.modules.get("numpy.random")
    generators = (np.random.RandomState, np.random.Generator) if numpy_random else ()
    if isinstance(owner, (random.Random, *generators)):
        _note_frozen("A Python random number is drawn", "Draw it with `tf.random`.")
    elif type(function) is BuiltinFunctionType and function in _CLOCKS:
        _note_frozen("Python's clock is read", "Use `tf.timestamp()`.")
    elif not (name in _LOGGING and type(owner).__module__ in ("logging", "_io")):
        return None
    return _only_once(function, owner)


def _note_frozen(what: str, fix: str) -> None:
    notes = journal.innermost()
    if notes is not None and notes.in_loop:
        journal.will_change(Untracked(None, fix, what))


def _only_once(function: Any, owner: Any) -> Any:
    key = (id(owner), function.__name__)
    return lambda *a, **k: journal.once(key, lambda: (owner, function(*a, **k)))[1]


def _change_list(owner: list[Any], method: str, *args: Any, **kwargs: Any) -> Any:
    # Evaluating the arguments may have staged the list.
    return getattr(containers.load(owner), method)(*args, **kwargs)


def _change_dict(owner: dict[Any, Any], method: Any, *args: Any, **kwargs: Any) -> Any:
    before = dict(owner)
    result = method(*args, **kwargs)
    after = dict(owner)
    for key in before.keys() | after.keys():
        if key not in before or key not in after or before[key] is not after[key]:
            place = Item(owner, key)
            place.set(before.get(key, UNBOUND))
            journal.will_change(place)
            place.set(after.get(key, UNBOUND))
    return result
