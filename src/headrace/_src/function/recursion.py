"""Functions that call themselves on a tensor condition."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from headrace._src.control import carried_values, weak_numbers
from headrace._src.core import shapes
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import explained
from headrace._src.function.arguments import Arguments
from headrace._src.function.results import Results
from headrace._src.function.tracing import Traced
from headrace._src.ir.types import TensorType
from headrace._src.prims.control import Call
from headrace._src.pylang import mutation_log
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import Trace

_MOST_ATTEMPTS = 6
# A Python argument that differs in this many nested calls is taken to be a count without a bound.
DEEPEST = 12


class EndlessRecursion(RuntimeError):
    """A function calls itself before any of its paths has returned."""


class Recursion:
    """A trace in progress, and what a call to it is assumed to give.

    The first attempt assumes nothing: such a call raises, which staging defers to its branch, and
    so the other branches show the result's types. Later attempts widen them until they hold.
    """

    def __init__(self, trace: Trace, assumed: tuple[Results, tuple[TensorType, ...]] | None):
        self.function = trace.function
        self.assumed = assumed
        self.was_called = False

    def call(self, arguments: Arguments) -> Any:
        self.was_called = True
        if self.assumed is None:
            raise EndlessRecursion(
                explained(
                    f"`{self.function.name}` calls itself with tensors of the same types, always.",
                    "Return without that call in one branch of an `if` on a tensor.",
                )
            )
        results, types = self.assumed
        tensors = [
            shaping.as_shape(Tensor(tensor._value, tensor._dtype), parameter.shape)
            for tensor, parameter in zip(arguments.tensors, self.function.parameters, strict=False)
        ]
        return results.build(bind(Call, *tensors, callee=self.function, types=types), arguments)


class _InProgress(threading.local):
    def __init__(self) -> None:
        self.by_key: dict[Hashable, Recursion] = {}
        # The calls being traced: (their function's cache, how many blocks were open, the values).
        self.calls: list[tuple[Any, int, Sequence[Any]]] = []


in_progress = _InProgress()


@contextlib.contextmanager
def tracing_call(cache: Any, values: Sequence[Any]) -> Iterator[None]:
    in_progress.calls.append((cache, len(mutation_log.state.journals), values))
    try:
        yield
    finally:
        in_progress.calls.pop()


def like_outer_call(cache: Any, values: Sequence[Any]) -> Sequence[Any]:
    """The values for a function's call to itself in a staged block. So that tracing ends, a number
    becomes a tensor where the call around it had one, or where it keeps changing."""
    outer = [(depth, seen) for owner, depth, seen in in_progress.calls if owner is cache]
    if not outer or outer[-1][0] == len(mutation_log.state.journals):
        return values
    is_endless = len({depth for depth, _ in outer}) > DEEPEST

    def alike(value: Any, before: Any) -> Any:
        if not weak_numbers.kind_of(value) or type(before) is weak_numbers.WeakNumber is type(
            value
        ):
            return value
        if type(before) is Tensor and before._type.shape == ():
            return convert(value, hint=before.dtype)
        if type(before) is weak_numbers.WeakNumber or (
            is_endless and not carried_values.same(value, before)
        ):
            return weak_numbers.weaken(weak_numbers.wide(value, str(weak_numbers.kind_of(value))))
        return value

    return list(map(alike, values, outer[-1][1]))


def _is_unfinished(traced: Traced) -> bool:
    """Whether it calls a function that is still being traced."""
    callees = [recursion.function for recursion in in_progress.by_key.values()]
    return any(
        op.primitive is Call and op.attrs["callee"] in callees for op in traced.function.walk()
    )


def record_recursive(
    key: Hashable, trace: Trace, run: Callable[[Trace], Traced], new_trace: Callable[[], Trace]
) -> Traced:
    """`run(trace)`, during which a call with the same `key` is found in `in_progress`."""
    assumed = None
    for _ in range(_MOST_ATTEMPTS):
        recursion = in_progress.by_key[key] = Recursion(trace, assumed)
        try:
            traced = run(trace)
        finally:
            del in_progress.by_key[key]
        if not recursion.was_called:
            return traced
        found = traced.function.result_types
        if assumed is not None and len(found) == len(assumed[1]):
            if all(map(TensorType.accepts, assumed[1], found)):
                _pass_captures_on(traced)
                return traced
            found = tuple(
                new.with_shape(shapes.join(old.shape, new.shape))
                for old, new in zip(assumed[1], found, strict=True)
            )
        assumed = traced.results, found
        previous, trace = trace, new_trace()
        trace.births, trace.makes_local_variables = previous.births, previous.makes_local_variables
    raise StagingError(
        explained(
            f"The result of `{trace.function.name}` changes type with the depth of its recursion.",
            "Return tensors of the same dtypes and structure from every branch.",
        )
    )


def _pass_captures_on(traced: Traced) -> None:
    """Only now are the captures known, which each call to itself must be given too."""
    function = traced.function
    calls = [op for op in function.walk() if op.primitive is Call]
    if _is_unfinished(traced):
        raise StagingError(
            explained(
                f"`{function.name}` calls both itself and a function that calls it.",
                "Join them into one recursive function, or write one of them as a loop.",
            )
        )
    for op in calls:
        if op.attrs["callee"] is function:
            op.operands += function.parameters[function.argument_count :]
