"""What a profile is recorded with. Code that is not being profiled has none of it."""

from __future__ import annotations

from typing import Any

from headrace._src.core import profiling
from headrace._src.ir.nodes import Effect, Op, Value
from headrace._src.ir.primitive import Opaque, Primitive, Rewriter, primitive
from headrace._src.ir.types import INDEX, TensorType
from headrace._src.prims.interfaces import Array, Lowering


class _Probe(Primitive):
    effects = Effect.WRITES
    is_stateful = True
    multiple_results = True

    def result_type(self, *operands: TensorType, **attrs: Any) -> tuple[TensorType, ...]:
        return ()


@primitive
class Border(_Probe):
    """A stage's `next` begins here, or with an operand, ends with whether it found an element."""

    effects = Effect.NONE

    def evaluate(self, xp: Any, *found: Any, stage: Opaque) -> None:
        pass

    def simplify(self, rewriter: Rewriter, op: Op) -> list[Value]:
        if profiling.this_thread.keeps_borders:
            rewriter.emit(KeptBorder, op.operands, op.attrs)
        return []


@primitive
class KeptBorder(_Probe):
    """It lasts through the passes. The profiler then turns it into the probes below."""


@primitive
class EnterLane(_Probe):
    """The address of this thread's record, and the place that it was at."""

    def result_type(self) -> tuple[TensorType, ...]:  # type: ignore[override]
        return INDEX, INDEX

    def lower(self, k: Lowering) -> Any:
        from headrace._src.runtime import sampling

        lane = k.call(sampling.lane_of, k.context)
        return [k.scalar(lane), k.scalar(k.call(sampling.place_of, lane))]


@primitive
class LeaveLane(_Probe):
    def lower(self, k: Lowering, lane: Array, place: Array) -> Any:
        from headrace._src.runtime import sampling

        k.call(sampling.move, lane.value, place.value)
        return []


@primitive
class Reach(_Probe):
    """Tells the sampler that the thread is at a place, and counts that."""

    def lower(self, k: Lowering, lane: Array, *, place: int) -> Any:
        from headrace._src.runtime import sampling

        k.call(sampling.move, lane.value, k.code.value(place))
        k.call(sampling.count, lane.value, k.code.value(place), k.code.value(True))
        return []


@primitive
class Tally(_Probe):
    def lower(self, k: Lowering, lane: Array, found: Array, *, place: int) -> Any:
        from headrace._src.runtime import sampling

        k.call(sampling.count, lane.value, k.code.value(place), found.value)
        return []
