"""An eager tape around a compiled call, which becomes a forward and a backward function."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from typing import Any

from headrace._src.autodiff import activity, residuals
from headrace._src.autodiff.backward import Backward, Memory
from headrace._src.autodiff.cotangents import Cotangent
from headrace._src.autodiff.recorder import Recorder
from headrace._src.autodiff.steps import Step, cotangent_type, has_cotangent, key_of, steps_of
from headrace._src.backends.cpu.program import Program
from headrace._src.core import trees
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import explained
from headrace._src.function.placement import PlacedProgram
from headrace._src.function.tracing import Traced
from headrace._src.ir.clone import append_like, clone_into
from headrace._src.ir.nodes import Function, Region, Value
from headrace._src.ir.primitive import Primitive
from headrace._src.prims.layout import Constant
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import replay, value_of
from headrace._src.tensor.box import Tensor, staged
from headrace._src.tensor.trace import Trace, current, suspended

Mask = tuple[bool, ...]


class Differentiable:
    """A compiled function that the open tapes can follow."""

    def __init__(self, function: Function, program: Program | None = None) -> None:
        self.function = function
        self._program = program or PlacedProgram(function)
        self._splits: dict[Mask, _Split | _Refusal] = {}

    @functools.cached_property
    def uses(self) -> list[bool]:
        """For each parameter, whether it is used whichever way the branches go."""
        used = set().union(*map(activity.surely_used, self.function.ops))
        return [key_of(parameter) in used for parameter in self.function.parameters]

    def _split(self, tracked: Mask) -> _Split | _Refusal:
        if tracked not in self._splits:
            try:
                self._splits[tracked] = _Split(self, tracked)
            except Exception as error:
                self._splits[tracked] = _Refusal(self, error)
        return self._splits[tracked]

    def __call__(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        # Each tape follows the forward function of the one inside it, residuals and all. That is
        # what lets it differentiate the inner one's gradient.
        running, levels = self, []
        for recorder in [x for x in reversed(current.recorders) if isinstance(x, Recorder)]:
            tracked = tuple(has_cotangent(x._dtype) and recorder.tracks(x._value) for x in tensors)
            if any(tracked):
                splits = []
                for _ in range(2 if recorder.is_persistent else 1):  # It may be its own outer tape.
                    splits.append(running._split(tracked))
                    running = splits[-1].forward
                levels.append((recorder, splits))
        stored: list[Any] = [x._stored("an eager value") for x in tensors]
        arrays = running._program.run(stored)
        types = running.function.result_types
        # Views, as a result needs an identity of its own even if it is an argument or a constant.
        outputs = [Tensor(a.view(), type_.dtype) for a, type_ in zip(arrays, types, strict=True)]
        for recorder, splits in levels:
            _record(recorder, splits, tensors, outputs)
        return outputs[: len(self.function.results)]


def _record(
    recorder: Recorder, splits: Sequence[Any], tensors: Sequence[Tensor], outputs: list[Tensor]
) -> None:
    """Puts a call on a tape. Each split answers for the outputs that the one before it added."""
    done = 0
    for split in splits:
        if split.output_count > done:
            attrs = {"split": split, "outputs": [x.__copy__() for x in outputs], "skipped": done}
            recorder.add(Step(_CALL, tensors, outputs[done : split.output_count], attrs))
        done = split.output_count
    if outputs[done:]:
        recorder.add(Step(_RESIDUALS, tensors, outputs[done:], {"split": splits[0]}))


class _Refusal:
    """Stands for a split that failed. The call still runs, as nobody may ask for its gradient."""

    def __init__(self, forward: Differentiable, error: Exception) -> None:
        self.original, self.forward, self._error = forward, forward, error
        self.output_count = len(forward.function.results)

    def gradient(self, walk: Backward, step: Step, upstream: Sequence[Any]) -> list[Any]:
        raise self._error.with_traceback(None)


class _Split:
    """A function that also gives its residuals, and backward functions that take them."""

    def __init__(self, original: Differentiable, tracked: Mask) -> None:
        self.original, function = original, original.function
        self.output_count = len(function.results)
        self._trace = Trace(function.name, [parameter.type for parameter in function.parameters])
        self._memory = Memory()
        whole = self._trace.function
        self._outputs = clone_into(whole, function, whole.parameters, {})
        for op in whole.ops:
            if op.primitive is Constant:
                self._trace.mark_literal(op.attrs["value"])
        self._all = tuple(has_cotangent(value.type.dtype) for value in self._outputs), tracked
        region, tree = self._trace_backward(*self._all)
        assert not self._trace.captures, "gradient rules use only small constants"
        saved = [v for v in _inputs_of(region) if v.op is not None and v not in self._outputs]
        self._available = [*whole.parameters, *self._outputs, *saved]
        forward = Function(function.name, [parameter.type for parameter in whole.parameters])
        whole.results = [*self._outputs, *saved]
        forward.results = clone_into(forward, whole, forward.parameters, {})
        self.forward = Differentiable(forward)
        self._backwards = {self._all: _BackwardFunction(region, tree, self._available)}

    def _trace_backward(self, given: Mask, wanted: Mask) -> tuple[Region, trees.Tree]:
        """A region from the cotangents of the `given` outputs to the `wanted` parameters'."""
        whole = self._trace.function
        outputs = [value for value, has in zip(self._outputs, given, strict=True) if has]
        sources = [value for value, is_ in zip(whole.parameters, wanted, strict=True) if is_]
        region, walk = Region([cotangent_type(v.type) for v in outputs]), Backward(self._memory)
        with suspended(), self._trace.active():
            with self._trace.inside(region):
                for output, seed in zip(outputs, region.parameters, strict=True):
                    walk.add(key_of(output), staged(seed))
                walk.run(steps_of(whole), set(sources))
                reached = [
                    (place, walk.cotangents[value], staged(value))
                    for place, value in enumerate(whole.parameters)
                    if wanted[place] and value in walk.cotangents
                ]
                found = {place: x.as_gradient(primal) for place, x, primal in reached}
                conditions = {at: x.condition for at, x, _ in reached if x.condition is not None}
                leaves, tree = trees.flatten((found, conditions))
                region.results = [value_of(leaf) for leaf in leaves]
            residuals.prune(region)
            residuals.measure_early(region, whole)
        return region, tree

    def gradient(self, walk: Backward, step: Step, upstream: Sequence[Any]) -> list[Any]:
        # Leaving out the outputs that have no cotangent keeps their zeros from meeting infinities.
        key = tuple(cotangent is not None for cotangent in upstream), tuple(step.wanted)
        if key not in self._backwards:
            region, tree = self._trace_backward(*key)
            if set(self._available).issuperset(_inputs_of(region)):
                self._backwards[key] = _BackwardFunction(region, tree, self._available)
            else:
                self._backwards[key] = self._backwards[self._all]
        backward = self._backwards[key]
        given = self._all[0] if backward is self._backwards[self._all] else key[0]
        outputs = step.attrs["outputs"]
        seeds = [
            (cotangent or Cotangent()).as_dense(result)
            for cotangent, result, has in zip(upstream, outputs, given, strict=False)
            if has
        ]
        found, conditions = backward(seeds, [*step.operands, *outputs])
        for place, condition in conditions.items():
            if step.wanted[place] and (current.trace is not None or not condition):
                walk.add(step.keys[place], found.pop(place), condition)
        return [found.get(place) for place in range(len(step.operands))]


def _inputs_of(region: Region) -> list[Value]:
    return [v for v in region.free_values() if v.op is None or v.op.primitive is not Constant]


class _BackwardFunction:
    """A backward region as a function, which takes what it needs of the `available` values."""

    def __init__(self, region: Region, tree: trees.Tree, available: Sequence[Value]) -> None:
        self._region, self._tree = region, tree
        self._inputs = _inputs_of(region)
        self._places = [available.index(value) for value in self._inputs]

    @functools.cached_property
    def _compiled(self) -> Differentiable:
        region, count = self._region, len(self._region.parameters)
        function = Function("gradient", [v.type for v in (*region.parameters, *self._inputs)])
        renaming = dict(zip(self._inputs, function.parameters[count:], strict=True))
        for value in region.free_values():
            if value not in renaming and value.op is not None:
                (renaming[value],) = append_like(function, value.op, [], value.op.attrs)
        function.results = clone_into(function, region, function.parameters[:count], renaming)
        return Differentiable(function)

    def __call__(self, seeds: Sequence[Tensor], available: Sequence[Tensor]) -> Any:
        """The gradients by their places, and the conditions of those that some paths lack."""
        if not self._region.results:
            return {}, {}
        tensors = [*seeds, *(available[place] for place in self._places)]
        if current.trace is not None:
            return self._tree.build(_inlined(self._compiled.function, tensors))
        return self._tree.build(self._compiled(tensors))


def _inlined(function: Function, tensors: Sequence[Tensor]) -> list[Tensor]:
    pairs = zip(tensors, function.parameters, strict=True)
    return replay(function, [shaping.as_shape(x, parameter.shape) for x, parameter in pairs])


class _Call(Primitive):
    passes_cotangents_on = True

    def gradient(self, emit: Any, step: Step, *upstream: Any) -> Any:
        skipped = [None] * step.attrs["skipped"]
        return step.attrs["split"].gradient(emit, step, [*skipped, *upstream])


class _Residuals(Primitive):
    passes_cotangents_on = True

    def gradient(self, emit: Any, step: Step, *upstream: Any) -> Any:
        raise StagingError(
            explained(
                "This tape cannot take so high an order through the call of a compiled function.",
                "Nest a tape for each order, and take the first gradient from the innermost:",
                "  with tf.GradientTape() as outer:",
                "      with tf.GradientTape() as inner:",
                "          y = f(x)",
                "      slope = inner.gradient(y, x)",
            )
        )


_CALL, _RESIDUALS = _Call(), _Residuals()
_by_trace: weakref.WeakKeyDictionary[Traced, Differentiable] = weakref.WeakKeyDictionary()


def taped_call(traced: Traced, tensors: Sequence[Tensor]) -> list[Tensor]:
    """What runs in place of a compiled function while a tape is open."""
    if traced not in _by_trace:
        _by_trace[traced] = Differentiable(traced.function, traced.program)
    return _by_trace[traced]([*tensors, *traced.captures])
