"""Staged calls to Python that gradients go through, by a tape that runs with the call."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from headrace._src.autodiff import residuals
from headrace._src.autodiff.steps import Step
from headrace._src.core.dtypes import DType
from headrace._src.ir.nodes import Op
from headrace._src.ir.primitive import Opaque
from headrace._src.ir.types import PYTHON, TensorType, object_scalar
from headrace._src.prims.control import PyFunction
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, staged
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import current, suspended

if TYPE_CHECKING:
    from headrace._src.autodiff.tape import GradientTape

Tensors = list[Tensor]


class _Recording(NamedTuple):
    tape: GradientTape
    inputs: Tensors
    outputs: Tensors


class _Callback:
    """Runs `function` on eager tensors. If it `is_recorded`, a _Recording is its last result."""

    def __init__(self, function: Any, dtypes: Sequence[DType], is_recorded: bool = False) -> None:
        self.function, self.dtypes, self.is_recorded = function, dtypes, is_recorded
        self.__name__ = getattr(function, "__name__", "callback")

    def __call__(self, *arrays: np.ndarray) -> list[np.ndarray]:
        inputs = [Tensor(a.copy(), dtype) for a, dtype in zip(arrays, self.dtypes, strict=True)]
        with suspended():
            if not self.is_recorded:
                return _arrays(self.function(*inputs))
            from headrace._src.autodiff.tape import GradientTape  # Most callbacks never need it.

            tape = GradientTape(persistent=True, watch_accessed_variables=False)
            if isinstance(self.function, _Reversal):
                # It goes on with the tape and the inputs of the call that it reverses.
                earlier = arrays[0].item()
                tape, inputs[1 : 1 + len(earlier.inputs)] = earlier.tape, earlier.inputs
            with tape:
                tape.watch(inputs)
                outputs = self.function(*(x.__copy__() for x in inputs))
        return [*_arrays(outputs), object_scalar(_Recording(tape, inputs, outputs))]

    def gradient(self, step: Step, upstream: Sequence[Any]) -> list[Tensor | None]:
        op = step.op
        if not self.is_recorded:
            op.attrs["function"] = Opaque(_Callback(self.function, self.dtypes, True))
            op.attrs["types"] += (residuals.add_result(op, TensorType(PYTHON)).type,)
        given = [place for place, cotangent in enumerate(upstream) if cotangent is not None]
        wanted = [place for place, is_wanted in enumerate(step.wanted) if is_wanted]
        seeds = [upstream[place].as_dense(step.results[place]) for place in given]
        found = call_python(
            _Reversal(given, wanted),
            [staged(op.results[-1]), *step.operands, *seeds],
            [step.operands[place]._type for place in wanted],
        )
        by_place = dict(zip(wanted, found, strict=True))
        return [by_place.get(place) for place in range(len(step.operands))]


class _Reversal:
    """Takes a recording, its call's operands, and the cotangents of the results at `given`."""

    __name__ = "gradient"

    def __init__(self, given: Sequence[int], wanted: Sequence[int]) -> None:
        self.given, self.wanted = given, wanted

    def __call__(self, recording: Tensor, *rest: Tensor) -> Tensors:
        tape, inputs, outputs = recording._value[()]
        targets, sources = [outputs[p] for p in self.given], [inputs[p] for p in self.wanted]
        return list(map(convert, tape.gradient(targets, sources, rest[len(inputs) :], "zero")))


def _arrays(tensors: Tensors) -> list[np.ndarray]:
    return [x._concrete("a result").view() for x in tensors]


@contextlib.contextmanager
def only_through_inputs() -> Iterator[None]:
    """Hides an eager callback's reads of Variables from open tapes, as a staged one's are."""
    recorders = [recorder for recorder in current.recorders if recorder.sees_reads]
    for recorder in recorders:
        recorder.sees_reads = False
    try:
        yield
    finally:
        for recorder in recorders:
            recorder.sees_reads = True


def calls_user(host_call: Op) -> bool:
    """Whether a host call is a `py_function` or a `numpy_function`."""
    return isinstance(host_call.attrs["function"].item, _Callback)


def call_python(
    function: Callable[..., Tensors],
    operands: Sequence[Tensor],
    types: Sequence[TensorType],
    has_gradient: bool = True,
) -> Tensors:
    """Stages a call of `function` on eager copies of `operands`. Its results have `types`."""
    callback = _Callback(function, [x.dtype for x in operands])
    if not has_gradient:
        return host_call(callback, operands, types)
    return bind(PyFunction, *operands, function=Opaque(callback), types=tuple(types))
