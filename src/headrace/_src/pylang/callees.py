"""What converted code really calls: a converted function, a builtin's overload, or a wrapper."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, MethodType, MethodWrapperType
from typing import Any

import numpy as np

from headrace._src.control.mixed_values import NumberOrTensor, Text
from headrace._src.control.unset_values import Perhaps
from headrace._src.core.sites import is_hidden, is_library_file
from headrace._src.pylang import (
    container_aliases,
    eager_classes,
    item_access,
    mutation_log,
    staged_iterators,
    stand_ins,
    unconverted_calls,
)
from headrace._src.pylang.builtin_calls import OVERLOADS
from headrace._src.pylang.comprehensions import extend, is_lazy, to_list
from headrace._src.pylang.conversion import LEFT_ALONE
from headrace._src.pylang.generators import InvertedGenerator
from headrace._src.pylang.ledger import note_birth, other_classes_of
from headrace._src.pylang.progress import staged_tqdm
from headrace._src.pylang.python_lists import StagedList, forwarded
from headrace._src.pylang.rewriting.functions import convert
from headrace._src.pylang.rewriting.names import is_converted
from headrace._src.pylang.user_code import is_ours, is_users_class
from headrace._src.tensor.trace import current

_OVERLOADED = (BuiltinFunctionType, type, np.ufunc, type(np.shape))
_NEED_LOADING = frozenset({Perhaps, NumberOrTensor})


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
    if not _NEED_LOADING.isdisjoint(map(type, passed)) and not _takes_optionals(resolved):
        return functools.partial(_with_loaded_arguments, resolved)
    return resolved


def _takes_optionals(function: Any) -> bool:
    function = getattr(function, "__func__", function)
    if isinstance(function, functools.partial):
        return bool(function.args) and _takes_optionals(function.args[-1])
    if type(function) is not FunctionType:
        return False
    return is_converted(function.__code__) or "takes_optionals" in function.__dict__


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
    if kind is FunctionType and not is_library_file(function.__code__.co_filename):
        return _helper(function) if is_call else convert_function(function)
    if kind in _OVERLOADED:
        if function in OVERLOADS:
            return OVERLOADS[function]
    if kind is FunctionType and is_call:
        if function is np.isscalar or "asks_for_class" in function.__dict__:
            return functools.partial(eager_classes.answer, function)
        if function.__globals__ is vars(functools) and "dispatch" in function.__dict__:
            return functools.partial(_dispatched, function)
    if kind is FunctionType or isinstance(function, type):
        if (bar := staged_tqdm(function)) is not None:
            return bar
        if kind is not FunctionType and (construct := _constructor(function)) is not function:
            return construct
    if hasattr(kind, "_self_wrapper"):
        return _rewrapped(function)
    if kind is functools.partial:
        inner = resolve(function.func, is_call)
        return functools.partial(inner, *function.args, **function.keywords)
    is_bound = kind in (MethodType, BuiltinFunctionType, MethodWrapperType)
    owner = function.__self__ if is_bound else None
    is_builtin = kind is not MethodType or isinstance(owner, StagedList)
    if is_call and is_builtin and isinstance(owner, list | dict | StagedList):
        if container_aliases.link_of(owner) is not None:
            return functools.partial(_call_on_copy, owner, function.__name__)
    return _resolve_method(function, owner, is_call)


def _dispatched(function: Any, value: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a `functools.singledispatch` function, by the class that `value` has eagerly."""
    chosen = function.dispatch(eager_classes.example_of(value).__class__)
    if any(function.dispatch(kind) is not chosen for kind in other_classes_of(value)):
        eager_classes.report(value)
    return resolve(chosen)(value, *args, **kwargs)


def _rewrapped(function: Any) -> Any:
    """A function under a `wrapt` decorator, whose C code would call the wrapper unconverted."""
    if (unbound := function._self_parent) is not None:
        instance = function._self_instance
        return _rewrapped(unbound).__get__(instance, function._self_owner or type(instance))
    parts = (resolve(x, is_call=False) for x in (function.__wrapped__, function._self_wrapper))
    return sys.modules["wrapt"].FunctionWrapper(*parts, function._self_enabled)


def _call_on_copy(owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a method of a container that stands for another, which gets any change too."""
    if name in ("extend", "update") and args and isinstance(args[0], Iterator):
        args = (to_list(args[0]), *args[1:])  # It is needed twice.

    def call(container: Any) -> Any:
        method = getattr(forwarded(container), name)
        return _resolve_method(method, method.__self__, True)(*args, **kwargs)

    return container_aliases.change(owner, call)


def _resolve_method(function: Any, owner: Any, is_call: bool) -> Any:
    kind = type(function)
    if type(owner) is list and function.__name__ == "extend":
        return functools.partial(extend, owner)
    if type(owner) is str and function.__name__ == "join":
        return functools.partial(_join, owner)
    if kind is BuiltinFunctionType and isinstance(owner, dict):
        if function.__name__ in ("get", "setdefault", "pop"):
            return functools.partial(getattr(item_access, function.__name__), owner)
    if is_call and (effect := unconverted_calls.outside_effect(function, owner)):
        return effect
    if kind is MethodType:
        inner = resolve(function.__func__, is_call)
        return function if inner is function.__func__ else MethodType(inner, owner)
    call = getattr(kind, "__call__", None)  # noqa: B004
    if hasattr(type(call), "_self_wrapper"):
        return _rewrapped(function.__call__)
    if type(call) is FunctionType and not is_library_file(call.__code__.co_filename):
        return MethodType(resolve(call, is_call), function)
    return _unconverted(function) if is_call else function


def _join(separator: str, parts: Any, /) -> str:
    unconverted_calls.note_iterators([parts])
    stand_ins.require_keys(parts)
    return separator.join([format(x) if type(x) is Text else x for x in forwarded(parts)])


def _unconverted(function: Any) -> Any:
    if type(function) is FunctionType:
        if is_converted(function.__code__):
            return function
        is_trusted = is_hidden(function.__code__.co_filename) and LEFT_ALONE not in vars(function)
    elif isinstance(function, type):
        is_trusted = is_ours(function)
    elif type(function).__module__.startswith("headrace.") or not callable(function):
        return function  # A compiled function takes stand-ins as they are.
    else:
        is_trusted = is_ours(type(function))
    if is_trusted:
        return functools.partial(unconverted_calls.call_ours, function)
    if unconverted_calls.reads_its_caller(function):
        return function
    return functools.partial(unconverted_calls.call_library, function)


def _constructor(cls: type) -> Any:
    initialize = cls.__init__  # type: ignore[misc]
    if type(cls).__call__ is not type.__call__ or cls.__new__ is not object.__new__:
        return cls
    if type(initialize) is not FunctionType or not is_users_class(cls):
        return cls

    def construct(*args: Any, **kwargs: Any) -> Any:
        instance: Any = note_birth(object.__new__(cls))
        resolve(initialize)(instance, *args, **kwargs)
        return instance

    return construct


def _helper(function: FunctionType) -> Any:
    if _is_users_generator(function):
        return functools.partial(_generate, function, False)
    result = convert_function(function)
    if not is_converted(result.__code__):
        return _unconverted(function)
    if not mutation_log.state.journals:
        return result
    from headrace._src.pylang.recursive_helpers import call_helper

    return functools.partial(call_helper, function, result)
