"""The reverse walk over steps."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from headrace.autodiff.cotangents import Cotangent, filled_like
from headrace.autodiff.emitter import Emitter
from headrace.autodiff.steps import Key, Step, has_cotangent
from headrace.tensor.box import Tensor
from headrace.tensor.trace import current


class Backward(Emitter):
    """Holds the cotangents found so far, and is the `emit` that rules are handed."""

    def __init__(self) -> None:
        self.cotangents: dict[Key, Cotangent] = {}

    def add(self, key: Key, part: Any) -> None:
        if part is not None:
            if key not in self.cotangents:
                self.cotangents[key] = Cotangent()
            self.cotangents[key].add(part)

    def dense(self, key: Key, primal: Tensor) -> Tensor:
        """A value's cotangent, which is zero if nothing has been added."""
        return self.cotangents.get(key, Cotangent()).as_dense(primal)

    def run(self, steps: Sequence[Step], sources: Collection[Key]) -> None:
        """Moves the cotangents back through `steps`, as far as they lead to `sources`."""
        active = set(sources)
        for step in steps:
            if not active.isdisjoint(step.keys):
                active.update(
                    key
                    for key, result in zip(step.result_keys, step.results, strict=True)
                    if has_cotangent(result._dtype)
                )
        for step in reversed(steps):
            if self.cotangents.keys().isdisjoint(step.result_keys):
                continue
            step.wanted = [key in active for key in step.keys]
            if any(step.wanted):
                self._apply(step)
            for key in step.result_keys:
                if key not in sources:
                    self.cotangents.pop(key, None)

    def _apply(self, step: Step) -> None:
        trace = current.trace
        if trace is not None:
            before = trace.site
            trace.site = step.op.site if step.op is not None and step.op.site.line else before
        try:
            upstream = [
                self._upstream(step, key, result)
                for key, result in zip(step.result_keys, step.results, strict=True)
            ]
            parts = step.primitive.gradient(self, step, *upstream)
            for key, wanted, part in zip(step.keys, step.wanted, parts, strict=False):
                if wanted:
                    self.add(key, part() if callable(part) else part)
        finally:
            if trace is not None:
                trace.site = before

    def _upstream(self, step: Step, key: Key, result: Tensor) -> Any:
        found = self.cotangents.get(key)
        if step.primitive.passes_cotangents_on:
            return found
        if found is None:
            return filled_like(result, 0) if has_cotangent(result._dtype) else None
        return found.as_dense(result)
