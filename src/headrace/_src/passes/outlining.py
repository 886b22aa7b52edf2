"""Replaces the long runs of ops in a large function by schedules of kernels.

A kernel is an op that needs a buffer, with copies of the ops that fuse into it. It is launched
where that op stood, so effects keep their order.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

from headrace._src.core.shapes import is_static
from headrace._src.ir.nodes import Effect, Function, Op, Region, Value
from headrace._src.ir.primitive import Opaque
from headrace._src.ir.types import VARIABLE, role_of
from headrace._src.passes.detaching import detach_slices
from headrace._src.passes.fusion import Fusion
from headrace._src.passes.kernels import Group, Kernels, is_large
from headrace._src.passes.symbolic_dims import DryRun, SymbolicDims
from headrace._src.prims.cells import Read, Write
from headrace._src.prims.control import If, While
from headrace._src.prims.layout import Constant
from headrace._src.prims.schedules import Plan, Schedule
from headrace._src.prims.stacking import MANY, Unstack

# An op's weight is 1 for scalars, and these for tensors: a launch costs little beside a large op.
_SMALL_WEIGHT, _LARGE_WEIGHT = 4, 32
# A lighter function compiles in a moment as it is.
LEAST_FUNCTION_WEIGHT = 2400
LEAST_RUN_WEIGHT = 128
_MOST_OPS_IN_BRANCHES = 24  # Of an `if` that goes into a kernel whole.
_PURE = int(Effect.RAISES | Effect.FRESH)


def outline(functions: Sequence[Function], dry_run: DryRun) -> None:
    numbers = itertools.count()
    for function in functions:
        if sum(map(_weight, function.walk())) >= _least_weight(function):
            detach_slices(function)
            _Outliner(function, dry_run, numbers).rewrite(function, in_loop=False)


def _least_weight(function: Function) -> int:
    """The many columns of a table need a buffer each, so they gain little from being inline."""
    is_wide = sum(not is_static(value.shape) for value in function.results) >= MANY
    return LEAST_FUNCTION_WEIGHT // 10 if is_wide else LEAST_FUNCTION_WEIGHT


def _weight(op: Op) -> int:
    if op.primitive is Constant:
        return 0
    if is_large(op):
        return _LARGE_WEIGHT if op.primitive.cost != 0 and op.primitive is not Read else 1
    return _SMALL_WEIGHT if any(v.type.shape for v in (*op.operands, *op.results)) else 1


def _is_worth_scheduling(run: Sequence[Op], in_loop: bool, least: int) -> bool:
    """In a loop, the small ops of a run that is not very long are quicker inline."""
    weights = [_weight(inner) for op in run for inner in op.walk()]
    large = _LARGE_WEIGHT * weights.count(_LARGE_WEIGHT)
    total = sum(weights)
    return total >= least or (large if in_loop else total) >= LEAST_RUN_WEIGHT


class _Outliner:
    def __init__(self, function: Function, dry_run: DryRun, numbers: Iterator[int]) -> None:
        self.function, self.numbers = function, numbers
        self.least_weight = _least_weight(function)
        self.dims = SymbolicDims(function, dry_run)
        self.fusion = Fusion(function)
        self.captures = set(function.parameters[function.argument_count :])
        self.kernels = Kernels(function, self.dims)

    def uses_given_variable(self, op: Op) -> bool:
        """Those are locked for the whole call, so a kernel may simply use them."""
        if op.primitive is not Read and op.primitive is not Write:
            return False
        cells = op.operands[0]
        is_given = cells.op is None and cells.region is self.function
        return is_given and role_of(cells.type.dtype) == VARIABLE

    def fits_kernel(self, op: Op) -> bool:
        """Whether it never waits, runs Python or touches other state than given Variables."""
        values = (*op.operands, *op.results)
        if any(value.type.shape is None for value in values):
            return False
        if op.primitive is Unstack:  # It only makes views, and nothing would share its kernel.
            return False
        if self.uses_given_variable(op):
            return True
        if any(role_of(value.type.dtype) for value in values):
            return False
        if op.primitive is If:
            inside = [inner for region in op.regions for inner in region.ops]
            return len(op.walk()) <= _MOST_OPS_IN_BRANCHES and all(map(self.fits_kernel, inside))
        primitive = op.primitive
        is_pure = not primitive.regions and not int(primitive.effects) & ~_PURE
        return (
            is_pure and primitive.can_lower(op) and (not primitive.is_stateful or not op.operands)
        )

    def rewrite(self, region: Region, in_loop: bool) -> None:
        constants = [op for op in region.ops if op.primitive is Constant]
        ops = [op for op in region.ops if op.primitive is not Constant]
        parts: list[tuple[bool, list[Op]]] = []
        for fits, some in itertools.groupby(ops, self.fits_kernel):
            run = list(some)
            parts.append((fits and _is_worth_scheduling(run, in_loop, self.least_weight), run))
            for op in () if fits else run:
                for inner in op.regions:
                    self.rewrite(inner, in_loop or op.primitive is While)
        if not any(is_scheduled for is_scheduled, _ in parts):
            return
        grouping = _Grouping(self, region, ops, {op for yes, run in parts if yes for op in run})
        backwards: list[Op] = []
        for is_scheduled, run in reversed(parts):
            for op in self._scheduled(region, run, grouping) if is_scheduled else reversed(run):
                backwards.append(op)
                grouping.needed.update(op.inputs())
        used = [op for op in constants if op.results[0] in grouping.needed]
        region.ops = used + backwards[::-1]

    def _scheduled(self, region: Region, run: list[Op], grouping: _Grouping) -> list[Op]:
        results = [value for op in run for value in op.results if value in grouping.needed]
        launches = self.kernels.launches(grouping.groups(run), results)
        if not launches:
            return []
        made = {value for launch in launches for value in launch.results}
        used = dict.fromkeys(v for launch in launches for v in launch.operands if v not in made)
        operands = [v for v in used if v.op is not None or v.region is not self.function]
        plan = Plan(launches, run, operands, results, self.function.parameters)
        attrs = {"plan": Opaque(plan), "number": next(self.numbers)}
        op = Op(Schedule, operands, attrs, run[0].site)
        op.results = results
        return [op]


class _Grouping:
    """Goes through a region from its end, so it knows which values are `needed` in memory."""

    def __init__(
        self, outliner: _Outliner, region: Region, ops: list[Op], scheduled: set[Op]
    ) -> None:
        self.outliner, self.ops = outliner, ops
        self.needed = set(region.results)
        self.places = {op: place for place, op in enumerate(ops)}
        # For each op that its users may copy, the last place where a copy would do as well.
        self.expiry: dict[Op, float] = {}
        changes = self._next_changes(scheduled)
        formulas: set[Op] = set()
        for op in ops:
            makers = [value.op for value in op.operands]
            if outliner.uses_given_variable(op) and op.primitive is Read:
                self.expiry[op] = changes[op]
            elif op in scheduled and self._is_copied(op, formulas.isdisjoint(makers)):
                limits = [self.expiry.get(maker, math.inf) for maker in makers if maker]
                self.expiry[op] = min([changes[op], *limits])
                outcome = outliner.dims.outcomes.get(op)
                if not (outcome and outcome.is_view and formulas.isdisjoint(makers)):
                    formulas.add(op)

    def _is_copied(self, op: Op, reads_memory: bool) -> bool:
        fusion, outcome = self.outliner.fusion, self.outliner.dims.outcomes.get(op)
        if op in fusion.by_rows:
            return True
        if outcome is None:
            return op in fusion.fused
        return not outcome.allocates and (op in fusion.fused or (outcome.is_view and reads_memory))

    def _next_changes(self, scheduled: set[Op]) -> dict[Op, float]:
        """For each op, the next place where what it reads may be changed in place."""
        found: dict[Op, float] = {}
        changed: dict[Value, float] = {}
        any_variable = every_variable = math.inf
        captures = self.outliner.captures
        for place, op in reversed(list(enumerate(self.ops))):
            found[op] = min([changed.get(value, math.inf) for value in op.operands] or [math.inf])
            if op.primitive is Read:
                is_distinct = op.operands[0] in captures
                found[op] = min(found[op], every_variable if is_distinct else any_variable)
            if op not in scheduled and not self.outliner.fits_kernel(op):
                any_variable = every_variable = place
                continue
            for inner in op.walk() if op.primitive.regions else (op,):
                if inner.primitive is Write or inner.primitive.updates_in_place:
                    changed[inner.operands[0]] = place
                if inner.primitive is Write:
                    any_variable = place
                    every_variable = every_variable if inner.operands[0] in captures else place
        return found

    def groups(self, run: list[Op]) -> list[Group]:
        found: list[Group] = []
        for op in reversed(run):
            is_needed = not self.needed.isdisjoint(op.results)
            following = found[-1] if found else None
            if following and self._is_stored_next(op, following):
                found.pop()
                own = [op, *following.own]
            elif is_needed or any(inner.primitive is Write for inner in op.walk()):
                own = [op]
            elif self.outliner.dims.may_fail(op) and not (following and op in following.ops):
                own = [op]  # Its checks stay in their place, even if its work is done later.
            else:
                continue
            found.append(self._group(own))
        return found[::-1]

    def _is_stored_next(self, op: Op, following: Group) -> bool:
        """A Variable is only updated in place if the write is in the same kernel."""
        write = following.own[0]
        return (
            op.primitive.updates_in_place
            and write.primitive is Write
            and write.operands[1].op is op
            and self.places[write] == self.places[op] + 1
        )

    def _group(self, own: list[Op]) -> Group:
        place = self.places[own[0]]
        members, pending = dict.fromkeys(own), list(own)
        while pending:
            for value in pending.pop().inputs():
                maker = value.op
                if maker in members or (maker and maker.primitive is Constant):
                    continue
                if maker and self.expiry.get(maker, -1) >= place:
                    members[maker] = None
                    pending.append(maker)
                else:
                    self.needed.add(value)
        return Group(own, sorted(members, key=self.places.__getitem__), self.places)
