"""Exceptions that are met while tracing, and raised when, and if, the program gets there."""

from __future__ import annotations

import copy
import operator
import sys
import traceback
from collections.abc import Callable, Sequence
from types import CellType, FunctionType
from typing import Any

import numpy as np

from headrace._src.control.regions import active_trace
from headrace._src.control.unset_values import UNBOUND
from headrace._src.core import dtypes, trees
from headrace._src.core.errors import EndOfSequence, StagingError
from headrace._src.core.sites import Site, explained, is_internal
from headrace._src.ir.nodes import Value
from headrace._src.ir.types import BOOL, TensorType, blank_array, object_scalar
from headrace._src.prims.control import Check
from headrace._src.pylang.dynamic_shapes import calls_for_measuring
from headrace._src.pylang.places import Cell
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check, host_call
from headrace._src.tensor.trace import suspended


def can_stage(error: BaseException) -> bool:
    """Whether an exception is about the path that was being traced, not about tracing itself."""
    if isinstance(error, RecursionError):
        entries = list(traceback.walk_tb(error.__traceback__))
        depth = sum(1 for _ in traceback.walk_stack(entries[-1][0]))
        return depth < sys.getrecursionlimit() // 2
    if calls_for_measuring(error):
        return False
    return not isinstance(error, StagingError | MemoryError | Warning)


def is_instance(error: BaseException, classes: Any) -> bool:
    """The end of `next` is an OutOfRangeError too, but only for the caller of compiled code."""
    return isinstance(StopIteration() if type(error) is EndOfSequence else error, classes)


class Caught(Exception):
    """Stands for the exception that a staged `except` clause has caught."""

    def __init__(self, handle: Tensor) -> None:
        self.handle = handle

    @property
    def message(self) -> Tensor:
        def text(error: np.ndarray) -> list[np.ndarray]:
            return [object_scalar(str(error[()]).encode())]

        return host_call(text, [self.handle], [TensorType(dtypes.string)])[0]

    def is_instance(self, classes: Any) -> Tensor:
        def test(error: np.ndarray) -> list[np.ndarray]:
            return [np.array(is_instance(error.item(), classes))]

        return host_call(test, [self.handle], [BOOL])[0]

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("_") else _not_raised_yet()

    def __format__(self, spec: str) -> str:
        raise _not_raised_yet()

    @property
    def args(self) -> Any:  # type: ignore[override]
        raise _not_raised_yet()


def _not_raised_yet() -> StagingError:
    return StagingError(
        explained(
            "This exception will only exist when the compiled function runs.",
            "`str(error)` gives its text as a string tensor, which `tf.print` can show.",
        )
    )


def rethrow_unless(ok: Any, handle: Tensor) -> None:
    check(ok, lambda error: error[()], handle)


def attempt(block: Callable[[], Any]) -> Exception | None:
    """Traces a block. If it raises, stages that, and returns the exception."""
    try:
        block()
    except Exception as error:
        if not can_stage(error):
            raise
        stage(error)
        return error
    return None


def to_the_end(body: Callable[[], Any]) -> Any:
    """Traces a whole function. What it raises is staged if a staged exception may come first."""
    try:
        return body()
    except Exception as error:
        ops = active_trace().function.walk()
        checks = (op.operands[0].concrete for op in ops if op.primitive is Check)
        raises = isinstance(error, Caught) or any(ok is not None and not ok for ok in checks)
        if not (raises and can_stage(error)):
            raise
        stage(error)
        return None


def stage(error: Exception, unless: Any = False) -> None:
    """Records an op that raises `error`."""
    if isinstance(error, Caught):
        rethrow_unless(unless, error.handle)
        return
    trace = active_trace()
    before, trace.site = trace.site, _raised_at(error) or trace.site
    make, details = error.__dict__.get("_recipe") or (_copier(error), ())
    try:
        check(unless, make, *details)
    finally:
        trace.site = before


def _raised_at(error: Exception) -> Site | None:
    site, entry = None, error.__traceback__
    while entry is not None:
        if not is_internal(entry.tb_frame.f_code.co_filename):
            site = Site(entry.tb_frame.f_code.co_filename, entry.tb_lineno)
        entry = entry.tb_next
    return site


def _copier(error: Exception) -> Callable[[], Exception]:
    """Each run raises its own copy, which has no traceback to keep the trace alive."""

    def copied(original: Exception) -> Exception:
        try:
            twin = copy.copy(original)
        except Exception:  # Its constructor does not take its own `args`.
            twin = type(original).__new__(type(original))
            twin.__dict__.update(original.__dict__)
        twin.args = original.args
        twin.__cause__ = None if isinstance(original.__cause__, Caught) else original.__cause__
        if hasattr(original, "__notes__"):
            twin.__notes__ = list(original.__notes__)
        return twin

    template = copied(error)
    return lambda: copied(template)


def _values_of(thunk: Any) -> list[Any]:
    return [Cell(cell, "").get() for cell in thunk.__closure__ or ()]


def _with_values(thunk: Any, values: Sequence[Any]) -> Callable[[], Any]:
    cells = tuple(CellType() if value is UNBOUND else CellType(value) for value in values)
    return FunctionType(thunk.__code__, thunk.__globals__, closure=cells)


def with_loaded_values(thunk: Any, load: Callable[[Any], Any]) -> Callable[[], Any]:
    """An unconverted thunk whose variables are as converted code would read them."""
    return _with_values(thunk, [load(value) for value in _values_of(thunk)])


def with_run_time_values(
    thunk: Any, call: Callable[[Any], Any], wrap: Callable[[Any], Any] = lambda made: made
) -> Any:
    """The exception that `wrap(thunk())` makes. If the thunk reads staged tensors, it will be
    called again with their values when the exception is raised, so that its message is right.
    While tracing, it is called through `call`."""
    leaves, tree = trees.flatten(_values_of(thunk), composites=False)
    places = [
        place
        for place, leaf in enumerate(leaves)
        if isinstance(leaf, Tensor) and isinstance(leaf._value, Value)
    ]
    if not places:
        return wrap(call(thunk))
    staged = [leaves[place] for place in places]
    kinds = [(tensor._is_weak, tensor._dtype) for tensor in staged]

    def make(*arrays: np.ndarray, call: Callable[[Any], Any] = operator.call) -> Any:
        filled = list(leaves)
        for place, (is_weak, dtype), array in zip(places, kinds, arrays, strict=True):
            filled[place] = array.item() if is_weak else Tensor(array.copy(), dtype)
        with suspended():
            return wrap(call(_with_values(thunk, tree.build(filled))))

    try:
        error = make(*_samples(staged), call=call)  # Tracing needs to know its class.
    except Exception:
        return wrap(call(thunk))
    if isinstance(error, BaseException):
        error.__dict__["_recipe"] = make, [Tensor(x._value, x._dtype) for x in staged]
    return error


def _samples(tensors: Sequence[Tensor]) -> list[np.ndarray]:
    return [blank_array(x._dtype, [dim or 1 for dim in x._type.shape or ()]) for x in tensors]
