"""Residuals: the values of a forward region that its backward region uses.

The backward region is first traced as if it could see them. Then each is read again, computed
again, or saved by the forward op, which gets more results. No effect is ever repeated.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence

from headrace._src.autodiff.steps import is_variable
from headrace._src.control.regions import active_trace
from headrace._src.ir.clone import Renaming, append_like
from headrace._src.ir.nodes import Effect, Function, Op, Region, Value
from headrace._src.ir.primitive import Opaque
from headrace._src.ir.types import TensorType
from headrace._src.prims.cells import Read, Write
from headrace._src.prims.indexing import Gather
from headrace._src.prims.layout import Constant, Dimension
from headrace._src.prims.markers import WithGradient
from headrace._src.prims.slicing import Slice
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind, value_of
from headrace._src.tensor.box import Tensor, staged

# Reads that were put in front of a forward op, which a tape therefore did not see.
early_reads: weakref.WeakSet[Value] = weakref.WeakSet()


@contextlib.contextmanager
def inserting(region: Region, place: int) -> Iterator[None]:
    """Records ops into a finished region, before the op that is at `place` now."""
    trace, end = active_trace(), len(region.ops)
    function_end = len(trace.function.ops)
    # A `try` that is being traced would take these ops to come at its present point.
    watchers, trace.watchers = trace.watchers, []
    try:
        with trace.inside(region):
            yield
    finally:
        trace.watchers = watchers
    added, region.ops[end:] = region.ops[end:], []
    if region is not trace.function:
        # Their constants went to the end of the function, which is after their uses.
        constants, trace.function.ops[function_end:] = trace.function.ops[function_end:], []
        for op in constants:
            op.results[0].region = region
        added = constants + added
    region.ops[place:place] = added


def before(op: Op) -> contextlib.AbstractContextManager[None]:
    region = op.results[0].region
    return inserting(region, region.ops.index(op))


def after(value: Value) -> contextlib.AbstractContextManager[None]:
    """Inserts where a value is new, so that a later update of it can still happen in place."""
    return inserting(value.region, value.region.ops.index(value.op) + 1 if value.op else 0)


def add_result(op: Op, type_: TensorType) -> Value:
    op.results.append(Value(type_, op.results[0].region, op))
    return op.results[-1]


def standing_for(x: Tensor, original: Tensor) -> Tensor:
    """`x`, a copy that gradients cannot follow, with its cotangent going to `original`."""
    rule = Opaque(lambda upstream, results, others: upstream)
    return bind(WithGradient, x, original, count=1, rule=rule)[0]


def reads_outer_variable(op: Op | None) -> bool:
    """Whether it reads a Variable that the function was given. Other handles may be null."""
    if op is None or op.primitive is not Read:
        return False
    handle = op.operands[0]
    return is_variable(handle.type) and not handle.op and isinstance(handle.region, Function)


def rename(region: Region, renaming: Renaming) -> None:
    region.results = [renaming.get(value, value) for value in region.results]
    for op in region.ops:
        op.operands = [renaming.get(value, value) for value in op.operands]
        for inner in op.regions:
            rename(inner, renaming)


def prune(region: Region) -> None:
    """Drops unused backward ops. The passes could not, as they take many to be able to fail."""
    used, kept = set(region.results), []
    for op in reversed(region.ops):
        has_effects = op.effects & (Effect.WRITES | Effect.HOST) or not op.results
        if has_effects or not used.isdisjoint(op.results):
            used.update(op.inputs())
            kept.append(op)
    region.ops = kept[::-1]


def measure_early(backward: Region, forward: Region) -> None:
    """Makes `forward` measure its own values, so that none is kept just for its shape."""
    measured = {
        (op.operands[0], op.attrs["axis"]): op.results[0]
        for op in forward.ops
        if op.primitive is Dimension
    }
    renaming = {}
    for op in backward.walk():
        if op.primitive is Dimension and op.operands[0].region is forward:
            value, axis = op.operands[0], op.attrs["axis"]
            if (value, axis) not in measured:
                with after(value):
                    (measured[value, axis],) = forward.add(Dimension, [value], op.attrs, op.site)
            renaming[op.results[0]] = measured[value, axis]
    if renaming:
        rename(backward, renaming)
        for region in (backward, *(inner for op in backward.walk() for inner in op.regions)):
            region.ops = [op for op in region.ops if renaming.keys().isdisjoint(op.results)]


class Residuals:
    """Plans how `backward` gets each value of `forward`, a region of `op`.

    `enclosing` are the forward regions around `op` that are being differentiated too. `unchanged`
    gives the start of each carried value that a loop passes on as it is.
    """

    def __init__(
        self,
        op: Op,
        forward: Region,
        backward: Region,
        enclosing: Collection[Region],
        unchanged: Renaming,
    ) -> None:
        prune(backward)
        measure_early(backward, forward)
        self.saved: list[Value] = []
        self._op, self._forward, self._backward = op, forward, backward
        self._varying = {forward, *enclosing}
        self._outside = dict(unchanged)
        self._recomputed: list[Op] = []
        self._steady: set[Value] = set()
        self._planned: set[Value] = set()
        self._changes_variables = Effect.HOST in op.effects or any(
            inner.primitive is Write and is_variable(inner.operands[0].type)
            for region in op.regions
            for inner in region.walk()
        )
        needed = backward.free_values()
        self._needed = set(needed)
        for value in needed:
            self._plan(value)

    def _plan(self, value: Value) -> None:
        if value.region is not self._forward or value in self._outside or value in self._planned:
            return
        self._planned.add(value)
        if value.op is None:
            self.saved.append(value)
        elif reads_outer_variable(value.op) and not self._changes_variables:
            self._outside[value] = self._read_early(value.op.operands[0])
        elif self._is_better_recomputed(value.op):
            for operand in value.op.operands:
                self._plan(operand)
            self._recomputed.append(value.op)
        else:
            self.saved.append(value)

    def _read_early(self, handle: Value) -> Value:
        region = self._op.results[0].region
        for op in reversed(region.ops[: region.ops.index(self._op)]):
            if op.primitive is not Read and op.effects & (Effect.WRITES | Effect.HOST):
                break
            if op.operands == [handle] and op.results and op.results[0] in early_reads:
                return op.results[0]
        with before(self._op):
            (value,) = region.add(Read, [handle], {"field": 0}, self._op.site)
        early_reads.add(value)
        return value

    def _is_steady(self, value: Value) -> bool:
        """Whether keeping the value costs the same however often its region runs."""
        value = self._outside.get(value, value)
        if value.region not in self._varying or value in self._steady:
            return True
        op = value.op
        if value.region is self._forward and op and op.primitive.cost == 0:
            if op.operands and all(map(self._is_steady, op.operands)):
                self._steady.add(value)
        return value in self._steady

    def _is_better_recomputed(self, op: Op) -> bool:
        primitive, operands = op.primitive, op.operands
        if primitive.cost is None or op.effects & ~Effect.RAISES or len(op.results) > 1:
            return primitive is Constant
        large = [v for v in operands if v.shape != () and not self._is_steady(v)]
        if primitive in (Slice, Gather):
            return self._needed.issuperset(large)  # Never a whole buffer for a part of it.
        if primitive.cost == 0:
            return True
        if op.results[0].shape == () and not op.results[0].type.dtype.is_floating:
            return not any(value.type.dtype.is_floating for value in operands)
        return getattr(primitive, "is_exact", False) and all(
            value in self._needed or self._is_steady(value) for value in operands
        )

    def restore(self, fetch: Callable[[], Sequence[Tensor]]) -> None:
        """Completes the backward region, at whose start `fetch` gives the `saved` values."""
        with inserting(self._backward, 0):
            given = [*map(staged, self._outside.values()), *fetch()]
            renaming = {
                value: value_of(shaping.as_shape(tensor, value.shape))
                for value, tensor in zip([*self._outside, *self.saved], given, strict=True)
            }
            for op in self._recomputed:
                operands = [renaming.get(value, value) for value in op.operands]
                (renaming[op.results[0]],) = append_like(self._backward, op, operands, op.attrs)
        rename(self._backward, renaming)
        prune(self._backward)
