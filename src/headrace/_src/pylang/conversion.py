"""Converts the functions that are handed to staging. What they call is converted on demand."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, TypeVar, cast

from headrace._src.core.sites import is_internal
from headrace._src.pylang import mutation_log
from headrace._src.tensor.trace import current

_F = TypeVar("_F", bound=Callable[..., Any])
LEFT_ALONE = "_headrace_do_not_convert"


def converted(function: _F) -> _F:
    """A callable whose `if`, `while` and `for` are staged when they depend on tensors.

    Where there is no source, it is `function` itself.
    """
    return cast(_F, _converted(function))


def hook(function: _F) -> _F:
    """A method or callback that may be the user's, to be called now: converted, if tracing."""
    if current.trace is None:
        return function
    from headrace._src.pylang import callees

    return cast(_F, callees.resolve(function))


def _converted(function: Any) -> Any:
    from headrace._src.pylang import callees  # Only programs that trace need the rewriter.

    if type(function) is MethodType:
        return MethodType(_converted(function.__func__), function.__self__)
    if type(function) is FunctionType and is_internal(function.__code__.co_filename):
        is_public_op = function.__code__.co_name == "public_call"
        return function if is_public_op else callees.convert_function(function)
    return callees.resolve(function, is_call=False)


def do_not_convert(func: Any = None) -> Any:
    """Marks a function whose control flow stays Python's. What it calls is not converted either."""
    if func is None:
        return do_not_convert

    @functools.wraps(func)
    def unconverted(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **kwargs)

    setattr(unconverted, LEFT_ALONE, True)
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
        notes = [notes for notes in mutation_log.state.journals if notes.loop is not None]
        if notes:
            notes[-1].loop.limit = maximum_iterations
