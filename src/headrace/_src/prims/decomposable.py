"""Large ops, which stay whole for the back ends that can do better than their parts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.core import services
from headrace._src.ir.nodes import Effect, Op
from headrace._src.ir.primitive import Primitive, Rule
from headrace._src.ir.types import TensorType
from headrace._src.prims import dims
from headrace._src.prims.interfaces import Emitter, Step


class Decomposable(Primitive):
    """A primitive that is defined by `decompose(emit, *operands, **attrs)`, in other primitives.

    That rule builds as a `gradient` rule does, and stands in for each rule that is left out: it is
    the eager rule, it is differentiated, and `passes/decompose.py` puts it in the op's place for a
    back end that has no rule for the op.
    """

    decompose: Rule

    def has_kernel(self, types: Sequence[TensorType], attrs: dict[str, Any]) -> bool:
        """Whether `lower` serves these operands."""
        return False

    def room_for_parts(self, types: Sequence[TensorType], attrs: dict[str, Any]) -> int:
        """About how many elements the decomposition would store, for operands of static shapes."""
        return 0

    def can_lower(self, op: Op) -> bool:
        return super().can_lower(op) and self.has_kernel([v.type for v in op.operands], op.attrs)

    def effects_of(self, op: Op) -> Effect:
        return dims.raises_unless_static(op)

    def evaluate(self, xp: Any, *arrays: Any, **attrs: Any) -> Any:
        return services.decompositions().evaluate(self, arrays, attrs)

    def gradient(self, emit: Emitter, step: Step, *upstream: Any) -> list[Any]:
        return services.decompositions().differentiate(self, step, upstream)
