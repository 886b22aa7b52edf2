"""A user's function in a pipeline."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.sites import explained
from headrace._src.core.specs import TensorSpec
from headrace._src.data.engine.stage import Cell, KeyCell, State
from headrace._src.data.engine.structure import Structure, normalized
from headrace._src.function.arguments import Arguments
from headrace._src.function.tracing import trace_function
from headrace._src.ir.types import role_of
from headrace._src.pylang.conversion import converted
from headrace._src.tensor import random_keys, shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.trace import current


def enable_debug_mode() -> None:
    """Datasets that are built from now on run their functions as Python, one call at a time."""
    Callback.is_debugged = True


def _as_element(result: Any) -> Any:
    return normalized(tuple(result) if isinstance(result, list) else result)


class Callback:
    """Traced once, for elements of some structures. `structure` is that of its result.

    With one structure, a plain tuple is spread over the function's parameters; with more, each
    is one argument. Its random draws depend on the seed, the stage, the epoch and the number of
    the call, and so not on what other threads draw.
    """

    structure: Structure
    first_call = 0
    is_debugged = False  # As a class attribute, it is the setting for new ones.

    def __init__(self, function: Callable[..., Any], *inputs: Structure) -> None:
        if not callable(function):
            raise TypeError(f"A dataset needs a function here, and got {function!r}.")
        self._function, self._inputs = converted(function), inputs
        specs = [TensorSpec(t.shape, t.dtype) for structure in inputs for t in structure.types]
        with random_keys.separate_op_seeds():
            self.traced = trace_function(self._flat, specs, getattr(function, "__name__", None))
        self.is_debugged = Callback.is_debugged and self._can_run_eagerly()
        if self.is_debugged:
            self.traced = trace_function(self._in_python(function), specs, None)
        del self._function  # It may hold the object that holds this dataset.
        self._streams = [x._value for x in self.traced.captures if random_keys.is_stream(x._value)]

    def _can_run_eagerly(self) -> bool:
        """Not if it may use staged values from outside, or takes or gives a dataset."""
        passed = [type_ for each in (*self._inputs, self.structure) for type_ in each.types]
        return current.trace is None and not any(role_of(type_.dtype) for type_ in passed)

    def _in_python(self, function: Callable[..., Any]) -> Callable[..., Any]:
        from headrace._src.ops.callbacks import py_function

        structure = self.structure
        specs = [TensorSpec(type_.shape, type_.dtype) for type_ in structure.types]

        def run(*tensors: Tensor) -> list[Tensor]:
            return structure.flatten(_as_element(function(*self._arguments(tensors))))

        return lambda *tensors: py_function(run, tensors, specs)

    def _flat(self, *tensors: Tensor) -> list[Tensor]:
        result = _as_element(self._function(*self._arguments(tensors)))
        self.structure = Structure.of(result)
        return self.structure.flatten(result)

    def _arguments(self, tensors: Sequence[Tensor]) -> Sequence[Any]:
        if len(self._inputs) == 1:
            return self._inputs[0].arguments(tensors)
        remaining = iter(tensors)
        return [each.build([next(remaining) for _ in each.types]) for each in self._inputs]

    def require_scalar(self, dtype: dtypes.DType, role: str) -> Callback:
        spec = self.structure.spec
        if not isinstance(spec, TensorSpec) or not spec.is_compatible_with(TensorSpec([], dtype)):
            raise ValueError(explained(f"`{role}` must return a {dtype.name} scalar, not {spec}."))
        return self

    def start(self) -> State:
        """The state that a stage keeps for it: none, unless it draws random numbers."""
        if not self._streams:
            return State()
        keys = [KeyCell(functools.partial(random_keys.fork, stream)) for stream in self._streams]
        return State(keys=keys, calls=Cell(self.first_call))

    def draw(self, state: State) -> list[Tensor]:
        """What decides the random numbers of the next call."""
        return [state.calls.add(1), *(key.get() for key in state.keys)] if self._streams else []

    def apply(self, drawn: Sequence[Tensor], tensors: Sequence[Tensor]) -> list[Tensor]:
        keys = iter(drawn[1:])
        captures = [
            random_keys.local_stream(capture._value, next(keys), drawn[0])
            if random_keys.is_stream(capture._value)
            else capture
            for capture in self.traced.captures
        ]
        outputs = self.traced.replay(tensors, captures)
        return list(self.traced.results.build(outputs, Arguments(tensors)))

    def __call__(self, state: State, tensors: Sequence[Tensor]) -> list[Tensor]:
        return self.apply(self.draw(state), tensors)

    def scalar(self, state: State, tensors: Sequence[Tensor]) -> Tensor:
        return shaping.as_shape(self(state, tensors)[0], ())
