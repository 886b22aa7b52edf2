"""The reverse walk over steps."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from headrace._src.autodiff import activity, branches, loops, recursion, unwinding
from headrace._src.autodiff.cotangents import Cotangent, either_of, filled_like
from headrace._src.autodiff.emitter import Emitter
from headrace._src.autodiff.loop_log import LoopLog
from headrace._src.autodiff.steps import Key, Step, has_cotangent, steps_of
from headrace._src.control.regions import active_trace
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import explained
from headrace._src.ir.nodes import Function, Op, Region, Value
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.trace import current


class Memory:
    """What all walks over one tape share: chiefly, what was added to forward ops for them."""

    def __init__(self) -> None:
        self.hidden: set[Op] = set()  # Ops in regions that were traced under `stop_recording`.
        self.logs: dict[Op, LoopLog] = {}
        self.flags: dict[Op, Value] = {}  # Whether a `try` ran to its end.
        self.copies: dict[tuple[Op, Value], Tensor] = {}  # Of the Variables that a call was given.
        self.reversals: dict[Function, Function] = {}


class Backward(Emitter):
    """Holds the cotangents found so far, and is the `emit` that rules are handed."""

    def __init__(self, memory: Memory) -> None:
        self.memory = memory
        self.cotangents: dict[Key, Cotangent] = {}
        self.has_conditions = False  # Whether any of them has ever had a condition.
        self.active: set[Key] = set()  # The values that depend on a source.
        self.enclosing: tuple[Region, ...] = ()  # The forward regions that the steps are in.

    def add(self, key: Key, part: Any, condition: Tensor | None = None) -> None:
        if part is None:
            return
        total = self.cotangents.get(key)
        if total is None:
            total = self.cotangents[key] = Cotangent(None, condition)
        if condition is None and total.condition is None:
            total.add(part)
        else:
            self.has_conditions = True
            total.add_under(condition, part)

    def _mask(self, keys: Iterable[Key]) -> None:
        for key in keys if self.has_conditions else ():
            if key in self.cotangents:
                self.cotangents[key].mask()

    def dense(self, key: Key, primal: Tensor) -> Tensor:
        """A value's cotangent, which is zero if nothing has been added."""
        return self.cotangents.get(key, Cotangent()).as_dense(primal)

    def run(self, steps: Sequence[Step], sources: Collection[Key]) -> None:
        """Moves the cotangents back through `steps`, as far as they lead to `sources`."""
        active = self.active = set(sources)
        for step in steps:
            if active.isdisjoint(step.keys):
                continue
            if step.primitive.regions:
                _require_in_this_trace(step.op)
                unwinding.expose_cells(step.op, self.memory.hidden)
                activity.spread_forward(step.op, active, self.memory.hidden)
            else:
                pairs = zip(step.result_keys, step.results, strict=True)
                active.update(key for key, result in pairs if has_cotangent(result._dtype))
        self._walk(steps, sources)

    def run_region(self, forward: Region) -> None:
        self._walk(steps_of(forward, self.memory.hidden), ())

    @contextlib.contextmanager
    def mirroring(self, forward: Region, backward: Region) -> Iterator[Backward]:
        """Records into `backward`, which for now may use the values of `forward`."""
        inner = Backward(self.memory)
        inner.active, inner.enclosing = self.active, (*self.enclosing, forward)
        with active_trace().inside(forward), active_trace().inside(backward):
            yield inner

    def through_branches(self, step: Step, upstream: Sequence[Cotangent | None]) -> Sequence[Any]:
        branches.differentiate(self, step, upstream)
        return ()

    through_loop = loops.differentiate
    through_recursion = recursion.differentiate

    def _walk(self, steps: Sequence[Step], kept: Collection[Key]) -> None:
        for step in reversed(steps):
            if self.cotangents.keys().isdisjoint(step.result_keys):
                continue
            step.wanted = [key in self.active for key in step.keys]
            if any(step.wanted):
                self._apply(step)
            for key in step.result_keys:
                if key not in kept:
                    self.cotangents.pop(key, None)
        self._mask(self.cotangents)

    def _apply(self, step: Step) -> None:
        trace = current.trace
        if trace is not None:
            before = trace.site
            trace.site = step.op.site if step.op is not None and step.op.site.line else before
        try:
            condition = None
            if self.has_conditions:
                found = [self.cotangents[key] for key in step.result_keys if key in self.cotangents]
                condition = either_of([cotangent.condition for cotangent in found])
                if step.primitive.regions or len(found) > 1:
                    self._mask([*step.result_keys, *step.keys])
            upstream = [
                self._upstream(step, key, result)
                for key, result in zip(step.result_keys, step.results, strict=True)
            ]
            assert step.primitive.gradient is not None
            parts = step.primitive.gradient(self, step, *upstream)
            for key, wanted, part in zip(step.keys, step.wanted, parts, strict=False):
                if wanted:
                    self.add(key, part() if callable(part) else part, condition)
        finally:
            if trace is not None:
                trace.site = before

    def _upstream(self, step: Step, key: Key, result: Tensor) -> Any:
        found = self.cotangents.get(key) if key in self.active else None
        if step.primitive.passes_cotangents_on:
            return found
        if found is None:
            return filled_like(result, 0) if has_cotangent(result._dtype) else None
        return found.as_dense(result)


def _require_in_this_trace(op: Op) -> None:
    trace = current.trace
    while trace is not None and trace.parent is not None:
        trace = trace.parent
        if op.results[0].region in trace.regions:
            raise StagingError(
                explained(
                    "A gradient through a branch or loop must be taken in the function that",
                    "opened the tape. Take it there, and pass the gradients on.",
                )
            )
