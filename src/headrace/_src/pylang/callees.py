"""What converted code really calls: a converted function, a builtin's overload, or a wrapper."""

from __future__ import annotations

import functools
import inspect
import random
import sys
import time
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

from headrace._src.control.unset_values import UNBOUND, Perhaps
from headrace._src.pylang import container_aliases, item_access, mutation_log, staged_iterators
from headrace._src.pylang.builtin_calls import OVERLOADS
from headrace._src.pylang.comprehensions import extend, is_lazy, to_list
from headrace._src.pylang.conversion import LEFT_ALONE
from headrace._src.pylang.generators import InvertedGenerator
from headrace._src.pylang.places import Item, Untracked
from headrace._src.pylang.progress import staged_tqdm
from headrace._src.pylang.python_lists import StagedList
from headrace._src.pylang.rewriting.functions import convert
from headrace._src.pylang.rewriting.names import is_converted
from headrace._src.pylang.user_code import is_library_file, is_users_class
from headrace._src.tensor.trace import current

_MUTATORS = frozenset(
    "add append appendleft clear discard extend extendleft fill insert pop popitem popleft remove "
    "reverse rotate setdefault sort update __setitem__ __delitem__".split()
)
_CLOCKS = (time.time, time.perf_counter, time.monotonic, time.time_ns, time.perf_counter_ns)
_LOGGING = frozenset({"debug", "info", "warning", "error", "critical", "log", "write"})


def convert_function(function: FunctionType, inverted: bool = False) -> Any:
    from headrace._src.pylang import protocol

    return function if LEFT_ALONE in function.__dict__ else convert(function, protocol, inverted)


def callee(function: Any, *passed: Any) -> Any:
    """What converted code calls in place of `function`. `passed` are the arguments that are names.

    Only converted code can take a value that may be None.
    """
    if current.trace is None:
        return function
    function = item_access.load(function)
    resolved = resolve(function)
    if Perhaps in map(type, passed) and not _takes_optionals(resolved):
        return functools.partial(_with_loaded_arguments, resolved)
    return resolved


def _takes_optionals(function: Any) -> bool:
    function = getattr(function, "__func__", function)
    if isinstance(function, functools.partial):
        return bool(function.args) and _takes_optionals(function.args[-1])
    return type(function) is FunctionType and is_converted(function.__code__)


def _with_loaded_arguments(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    load = item_access.load
    return function(*map(load, args), **{name: load(value) for name, value in kwargs.items()})


def iterated(function: Any) -> Any:
    """Like `callee`, for a call whose result is only looped over."""
    bounds = function.__dict__.get("_bounds") if type(function) is FunctionType else None
    if current.trace is not None and bounds is not None:
        return lambda *args, name=None, **kwargs: staged_iterators.tensor_range(
            *bounds(*args, **kwargs)
        )
    method = type(function) is MethodType
    inner = function.__func__ if method else function
    if current.trace is not None and _is_users_generator(inner):
        return functools.partial(_generate, inner, True, *([function.__self__] if method else []))
    return callee(function)


def _is_users_generator(function: Any) -> bool:
    if type(function) is not FunctionType or is_library_file(function.__code__.co_filename):
        return False
    return bool(function.__code__.co_flags & inspect.CO_GENERATOR)


def _generate(function: FunctionType, is_looped_over: bool, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a generator function. Only a staged loop could tell the result from a generator."""
    native = convert_function(function)(*args, **kwargs)
    is_staged = any(map(is_lazy, (*args, *kwargs.values())))
    if not (is_staged or is_looped_over):
        return native
    inverted = convert_function(function, inverted=True)
    if inverted is function:
        return native
    return InvertedGenerator(native, functools.partial(inverted, *args, **kwargs), is_staged)


def resolve(function: Any, is_call: bool = True) -> Any:
    """`is_call` says that it is about to be called, and not kept."""
    kind = type(function)
    if kind is FunctionType:
        if is_library_file(function.__code__.co_filename):
            return staged_tqdm(function) or function
        return _helper(function) if is_call else convert_function(function)
    if kind is BuiltinFunctionType or kind is type or kind is np.ufunc:
        if function in OVERLOADS:
            return OVERLOADS[function]
    if isinstance(function, type):
        return staged_tqdm(function) or _constructor(function)
    owner = getattr(function, "__self__", None) if kind is not functools.partial else None
    if container_aliases.sources_of(owner) and getattr(function, "__name__", "") in _MUTATORS:
        if is_call and isinstance(owner, list | dict | StagedList):
            return functools.partial(_change_twin, owner, function.__name__)
    return _resolve_method(function, owner, is_call)


def _change_twin(owner: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
    if method in ("extend", "update") and args and isinstance(args[0], Iterator):
        args = (to_list(args[0]), *args[1:])  # It is needed twice.
    own = getattr(item_access.load(owner), method)
    result = _resolve_method(own, own.__self__, True)(*args, **kwargs)
    container_aliases.repeat(
        owner, lambda x: resolve(getattr(item_access.load(x), method))(*args, **kwargs)
    )
    return result


def _resolve_method(function: Any, owner: Any, is_call: bool) -> Any:
    kind = type(function)
    if type(owner) is list and function.__name__ == "extend":
        return functools.partial(extend, owner)
    if kind is BuiltinFunctionType and isinstance(owner, dict):
        if function.__name__ in ("get", "setdefault"):
            return functools.partial(getattr(item_access, function.__name__), owner)
    if is_call and mutation_log.state.journals and (watched := _watched(function, owner)):
        return watched
    if kind is MethodType:
        inner = resolve(function.__func__, is_call)
        return function if inner is function.__func__ else MethodType(inner, owner)
    if kind is functools.partial:
        inner = resolve(function.func, is_call)
        return functools.partial(inner, *function.args, **function.keywords)
    call = getattr(kind, "__call__", None)  # noqa: B004
    if type(call) is FunctionType and not is_library_file(call.__code__.co_filename):
        return MethodType(resolve(call, is_call), function)
    return function


def _constructor(cls: type) -> Any:
    initialize = cls.__init__  # type: ignore[misc]
    if type(cls).__call__ is not type.__call__ or cls.__new__ is not object.__new__:
        return cls
    if type(initialize) is not FunctionType or not is_users_class(cls):
        return cls

    def construct(*args: Any, **kwargs: Any) -> Any:
        instance: Any = object.__new__(cls)
        resolve(initialize)(instance, *args, **kwargs)
        return instance

    return construct


def _helper(function: FunctionType) -> Any:
    if _is_users_generator(function):
        return functools.partial(_generate, function, False)
    result = convert_function(function)
    if not mutation_log.state.journals:
        return result
    from headrace._src.pylang.recursive_helpers import call_helper

    return functools.partial(call_helper, function, result)


def _watched(function: Any, owner: Any) -> Any:
    """A call that changes Python's own state, wrapped so that staged blocks can account for it."""
    name = getattr(function, "__name__", "")
    if name in _MUTATORS and type(function) is BuiltinFunctionType:
        if isinstance(owner, dict):
            return functools.partial(_change_dict, owner, function)
        item_access.will_mutate(owner)
        if isinstance(owner, list):
            return functools.partial(_change_list, owner, name)
        if isinstance(owner, item_access.UNTRACKED_TYPES):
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
    notes = mutation_log.innermost()
    if notes is not None and notes.in_loop:
        mutation_log.will_change(Untracked(None, fix, what))


def _only_once(function: Any, owner: Any) -> Any:
    key = (id(owner), function.__name__)
    return lambda *a, **k: mutation_log.once(key, lambda: (owner, function(*a, **k)))[1]


def _change_list(owner: list[Any], method: str, *args: Any, **kwargs: Any) -> Any:
    # Evaluating the arguments may have staged the list.
    return getattr(item_access.load(owner), method)(*args, **kwargs)


def _change_dict(owner: dict[Any, Any], method: Any, *args: Any, **kwargs: Any) -> Any:
    before = dict(owner)
    result = method(*args, **kwargs)
    after = dict(owner)
    for key in before.keys() | after.keys():
        if key not in before or key not in after or before[key] is not after[key]:
            place = Item(owner, key)
            place.set(before.get(key, UNBOUND))
            mutation_log.will_change(place)
            place.set(after.get(key, UNBOUND))
    return result
