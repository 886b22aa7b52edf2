"""`tf.debugging.compare_with_eager`, and the mode that does it for every call."""

from __future__ import annotations

import functools
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core.errors import OpError
from headrace._src.core.sites import NOWHERE, Site, explained, is_internal, public, user_site
from headrace._src.function.arguments import is_array, join, split
from headrace._src.function.decorator import BoundFunction, Function
from headrace._src.function.modes import settings
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import current
from headrace._src.tensor.variable import Variable
from headrace._src.tools.comparison import state
from headrace._src.tools.comparison.compiled import CompiledLog
from headrace._src.tools.comparison.eager import Watcher
from headrace._src.tools.comparison.values import first_difference, leaves_of

_ADVICE = (
    "Python values, such as globals, attributes and NumPy's random numbers, are fixed when a",
    "function is traced. Pass what changes as an argument, or keep it in a `tf.Variable`.",
    "If nothing like that is involved, this is a fault in Headrace: please report it.",
)


class DivergenceError(AssertionError):
    """A compiled call did not do what the eager one did. They parted at `file` and `line`."""

    file = ""
    line = 0


class _ThisThread(threading.local):
    """Inside a comparison, other calls are all eager or all compiled."""

    inner_calls_are_eager: bool | None = None


_this_thread = _ThisThread()
_comparisons = threading.RLock()  # Restoring a snapshot would undo another thread's call.


class _Outcome(NamedTuple):
    result: Any
    error: Exception | None
    leaves: list[Any]
    arguments: list[Any]


def _attempt(call: Callable[[], Any], values: Any, is_eager: bool) -> _Outcome:
    _this_thread.inner_calls_are_eager = is_eager
    try:
        result = call()
    except Exception as error:
        return _Outcome(None, error, [], [])
    finally:
        _this_thread.inner_calls_are_eager = None
    changed = [x for x in leaves_of(values) if isinstance(x, np.ndarray)]
    return _Outcome(result, None, leaves_of(result), changed)


def _copied(value: Any) -> Any:
    """What a call may change in an argument is copied. Variables and iterators stay themselves."""
    if isinstance(value, Tensor) or is_array(value):
        return convert(value).__copy__()  # The eager run gets tensors where the compiled one does.
    is_shared = isinstance(value, Variable) or hasattr(value, "element_spec")
    level = None if is_shared else split(value)
    return value if level is None else join(type(value), level[0], list(map(_copied, level[1])))


def _is_ours(function: Function) -> bool:
    code = getattr(function._unbound, "__code__", None)
    return code is not None and is_internal(code.co_filename)


def _detour(
    tolerance: float | None, function: Function, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    is_eager = _this_thread.inner_calls_are_eager
    if is_eager and not _is_ours(function):
        return function.python_function(*args, **kwargs)
    if is_eager is not None or _is_ours(function) or current.recorders:
        return function._call(args, kwargs)
    return _compare(function, args, kwargs, tolerance, must=False)


def _compare(
    function: Function,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    tolerance: float | None,
    must: bool,
) -> Any:
    variant, arguments = function._find(args, kwargs)
    traced = variant.traced
    given = [x.__copy__() for x in (*arguments.tensors, *traced.captures)]
    with _comparisons:
        try:
            if variant.first is not None:
                raise ValueError("Its first call gives Variables their values. The next can be.")
            before = state.Snapshot(*state.reachable(given))
        except (OpError, ValueError) as obstacle:
            text = explained(
                f"This call of `{function._cache.name}` cannot be compared.", str(obstacle)
            )
            if must:
                raise ValueError(text) from None
            site = user_site()
            warnings.warn_explicit(text, RuntimeWarning, site.file, site.line)
            return variant.call(arguments)
        watcher, own = Watcher(before), list(map(_copied, arguments.values))
        own_args, own_kwargs = function._signature.unbind(own)
        call = functools.partial(function.python_function, *own_args, **own_kwargs)
        try:
            eager = _attempt(lambda: watcher.run(call), own, is_eager=True)
            after_eager = state.Snapshot(before.values, ())
        finally:
            before.restore()
        compiled = _attempt(lambda: variant.call(arguments), arguments.values, is_eager=False)
        found = _first_fault(eager, compiled, after_eager, watcher, tolerance)
        if found is not None:
            after = before.again()
            before.restore()
            _this_thread.inner_calls_are_eager = False
            try:
                log = CompiledLog(traced.function, [x._concrete("a comparison") for x in given])
            finally:
                _this_thread.inner_calls_are_eager = None
                after.restore()
            raise _divergence(function, found, log.first_missing(watcher.events, tolerance))
    if compiled.error is not None:
        raise compiled.error
    return compiled.result


def _first_fault(
    eager: _Outcome,
    compiled: _Outcome,
    after_eager: state.Snapshot,
    watcher: Watcher,
    tolerance: float | None,
) -> tuple[Site, str] | None:
    """How the calls' outcomes differ, and the line to blame if no earlier one is found."""
    last = watcher.last_site or NOWHERE
    if eager.error is not None or compiled.error is not None:
        if not _are_alike(eager.error, compiled.error):
            a, b = (f"raised {x.error!r}" if x.error else "returned" for x in (eager, compiled))
            return last, f"The eager call {a}, and the compiled one {b}."
    if text := first_difference(eager.leaves, compiled.leaves, tolerance):
        return last, f"The result {text}."
    for cells, fields in after_eager.values.items():
        if state.is_users(cells) and (text := first_difference(fields, cells.fields(), tolerance)):
            return watcher.writers.get(cells, last), f"Afterwards, a Variable or a table {text}."
    if text := first_difference(eager.arguments, compiled.arguments, tolerance):
        return last, f"Afterwards, an argument {text}."
    return None


def _are_alike(a: Exception | None, b: Exception | None) -> bool:
    if isinstance(a, OpError) and isinstance(b, OpError):
        return a.error_code == b.error_code
    return a is not None and b is not None and (isinstance(a, type(b)) or isinstance(b, type(a)))


def _divergence(
    function: Function, outcome: tuple[Site, str], cause: tuple[Site, str] | None
) -> DivergenceError:
    site, text = cause or outcome
    what = f"`{function._cache.name}` differs between eager and compiled, first at this line:"
    facts = [text, outcome[1]] if cause else [text]
    error = DivergenceError(explained(what, *facts, *_ADVICE, site=site))
    error.file, error.line = site.file, site.line
    return error


@public
def compare_with_eager(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls a function eagerly, undoes that, and calls it compiled. Gives the compiled result.

    If results, errors or Variables differ, raises DivergenceError with the first line that does.
    """
    if current.trace is not None or current.recorders:
        raise RuntimeError(
            explained("A comparison cannot be inside a compiled function or a tape.")
        )
    if isinstance(function, BoundFunction):
        compiled = function._function
    else:
        compiled = function if isinstance(function, Function) else Function(function)
    mode = settings.detours.get("comparison")
    tolerance = mode.args[0] if isinstance(mode, functools.partial) else None
    enable_eager_comparison(tolerance)  # For the functions that it calls.
    try:
        return _compare(compiled, args, kwargs, tolerance, must=True)
    finally:
        settings.set_detour("comparison", mode)


def enable_eager_comparison(tolerance: float | None = None) -> None:
    """From now on, every call of a `tf.function` from Python is a `compare_with_eager`.

    Floats may differ by `tolerance` times the largest in their tensor. The default suits the dtype.
    """
    if tolerance is not None and not tolerance >= 0:
        raise ValueError(f"`tolerance` must be None or at least 0, and is {tolerance!r}.")
    settings.set_detour("comparison", functools.partial(_detour, tolerance))


def disable_eager_comparison() -> None:
    """Ends `enable_eager_comparison`."""
    settings.set_detour("comparison", None)
