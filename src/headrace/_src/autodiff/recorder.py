"""The part of a tape that `bind` talks to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.autodiff.residuals import early_reads
from headrace._src.autodiff.steps import (
    Key,
    Step,
    has_cotangent,
    is_differentiable,
    is_variable,
    key_of,
)
from headrace._src.ir.nodes import Op, Value
from headrace._src.ir.primitive import Primitive
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.trace import current

_SMALL = 1024  # Elements. Letting go of less is not worth the time.


class Recorder:
    """Keeps the ops that depend on watched values."""

    def __init__(self, watches_variables: bool, is_persistent: bool) -> None:
        self.is_persistent = is_persistent
        self.watches_variables = watches_variables
        self.sees_reads = True
        self.variables: dict[Key, Any] = {}
        self._tracked: set[Key] = set()
        # Ops with regions are kept as they are, since a gradient may give them more results.
        self._entries: list[Step | Op] = []
        self._structured: set[Op] = set()
        self._choices: set[Op] = set()

    def watch(self, payload: np.ndarray | Value) -> None:
        self._tracked.add(key_of(payload))
        if current.trace is not None and type(payload) is np.ndarray:
            # Inside a branch or loop, a folded op would leave no trace to differentiate.
            current.trace.unmark_literal(payload)

    def watch_variable(self, variable: Any) -> None:
        self.watch(variable._handle._value)
        self.variables.setdefault(key_of(variable._handle._value), variable)
        self._note_choice(variable._handle._value)

    def _note_choice(self, handle: np.ndarray | Value) -> None:
        """Keeps the branch or loop that picked a Variable, even if that was before the tape."""
        op = getattr(handle, "op", None)
        if op is not None and op.primitive.regions and op not in self._structured | self._choices:
            for value in op.inputs():
                if is_variable(value.type):
                    self._note_choice(value)
            self._choices.add(op)
            self._entries.append(op)

    def saw_variable(self, variable: Any) -> None:
        if self.watches_variables and variable.trainable:
            self.watch_variable(variable)

    def tracks(self, payload: np.ndarray | Value) -> bool:
        if key_of(payload) in self._tracked:
            return True
        return type(payload) is Value and payload.op in self._structured

    def record(
        self,
        primitive: Primitive,
        operands: Sequence[Tensor],
        results: Sequence[Tensor],
        attrs: dict[str, Any],
    ) -> None:
        if not results or not is_differentiable(primitive):
            return
        if not self.sees_reads and any(is_variable(x._type) for x in operands):
            return
        if primitive.regions:
            self._record_structured(results[0]._value.op)
            return
        if not any(has_cotangent(x._dtype) and self.tracks(x._value) for x in operands):
            return
        for result in results:
            # An eager rule may return an operand, but a result needs an identity of its own.
            if type(result._value) is not Value and any(
                result._value is x._value for x in operands
            ):
                result._value = result._value.view()
        self.add(Step(primitive, operands, results, attrs))

    def call_compiled(self, traced: Any, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        from headrace._src.autodiff.calls import taped_call  # It records with this class.

        return taped_call(traced, tensors)

    def add(self, step: Step) -> None:
        for key, result in zip(step.result_keys, step.results, strict=True):
            if has_cotangent(result._dtype):
                self._tracked.add(key)
        if step.primitive.gradient_needs_only_shapes(step.attrs):
            for tensor in (*step.operands, *step.results):
                _hollow_out(tensor)
        self._entries.append(step)

    def _record_structured(self, op: Op) -> None:
        inputs = op.inputs()
        assert current.trace is not None
        keys = {key_of(value) for value in inputs}
        for variable in list(current.trace.variables.values()):
            if key_of(variable._handle._value) in keys:
                self.saw_variable(variable)
        for value in inputs:
            if value in early_reads and value.op and self.tracks(value.op.operands[0]):
                if not self.tracks(value):
                    self.add(Step.of(value.op))
        if any(map(self.tracks, inputs)):
            self._structured.add(op)
            self._entries.append(op)

    def steps(self) -> list[Step]:
        return [entry if isinstance(entry, Step) else self._step(entry) for entry in self._entries]

    def _step(self, op: Op) -> Step:
        step = Step.of(op)
        if op in self._choices:  # Its other results are not on this tape.
            step.result_keys = [v if is_variable(v.type) else object() for v in op.results]
        return step

    def release(self) -> None:
        self._tracked, self._entries, self._structured = set(), [], set()


def _hollow_out(tensor: Tensor) -> None:
    array = tensor._value
    if type(array) is not Value and array.size > _SMALL and tensor._dtype.kind in "fc":
        tensor._value = np.broadcast_to(np.zeros((), array.dtype), array.shape)
