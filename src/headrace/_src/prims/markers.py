"""Primitives that change a value's gradient, or only annotate it. The passes remove them."""

from __future__ import annotations

from typing import Any

from headrace._src.ir.nodes import Op, Value
from headrace._src.ir.primitive import Opaque, Primitive, Rewriter, primitive
from headrace._src.ir.types import TensorType
from headrace._src.prims.interfaces import Array, Emitter, Lowering, Step


@primitive
class StopGradient(Primitive):
    def result_type(self, x: TensorType) -> TensorType:
        return x

    def evaluate(self, xp: Any, x: Any) -> Any:
        return x.reshape(x.shape)

    def simplify(self, rewriter: Rewriter, op: Op) -> list[Value]:
        return op.operands

    def lower(self, k: Lowering, x: Array) -> Array:
        return x


class CustomRule(Opaque):
    """A `rule` that is part of a model, where others only give its usual gradient more exactly."""


@primitive
class WithGradient(Primitive):
    """Gives its first `count` operands, as if `rule` were their gradient by the other operands.

    `rule.item(upstream, results, others)` gives a cotangent, a function that makes one, or None
    for each of the others.
    """

    multiple_results = True

    def result_type(self, *operands: TensorType, count: int, rule: Opaque) -> Any:
        return operands[:count]

    def evaluate(self, xp: Any, *operands: Any, count: int, rule: Opaque) -> Any:
        return [x.reshape(x.shape) for x in operands[:count]]

    def gradient(self, emit: Emitter, step: Step, *upstream: Any) -> list[Any]:
        count = step.attrs["count"]
        found = step.attrs["rule"].item(upstream, step.results, step.operands[count:])
        return [*[None] * count, *found]

    def simplify(self, rewriter: Rewriter, op: Op) -> list[Value]:
        return op.operands[: op.attrs["count"]]

    def lower(self, k: Lowering, *operands: Array, count: int, rule: Opaque) -> Any:
        return list(operands[:count])


@primitive
class Note(Primitive):
    """Opens, or `closes`, the ops of a call that `tensor/notes.py` describes. It does nothing."""

    multiple_results = True
    is_stateful = True  # So that it is recorded even if its operands are literals.
    is_note = True

    def result_type(self, *operands: TensorType, call: Opaque, closes: bool) -> tuple[()]:
        return ()

    def evaluate(self, xp: Any, *operands: Any, call: Opaque, closes: bool) -> None:
        return None

    def simplify(self, rewriter: Rewriter, op: Op) -> list[Value]:
        return []
