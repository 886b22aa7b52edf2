"""The gradient of `if` and `try`: a branch on which region ran."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from headrace._src.autodiff import residuals
from headrace._src.autodiff.cotangents import Cotangent
from headrace._src.autodiff.outer_values import OuterValue, outer_values
from headrace._src.autodiff.steps import Step, key_of
from headrace._src.core import shapes
from headrace._src.ir.nodes import Op, Region, Value
from headrace._src.ir.types import BOOL
from headrace._src.prims.control import If
from headrace._src.tensor.binding import bind, value_of
from headrace._src.tensor.box import Tensor, staged
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.placeholders import blank

if TYPE_CHECKING:
    from headrace._src.autodiff.backward import Backward, Memory

_LARGEST_BLANK = 1024  # Elements. A larger residual is empty where its branch did not run.


def differentiate(backward: Backward, step: Step, upstream: Sequence[Cotangent | None]) -> None:
    op: Op = step.op
    seeds = {
        place: cotangent.as_carried(step.results[place])
        for place, cotangent in enumerate(upstream)
        if cotangent is not None
    }
    conditions = [None if found is None else found.condition for found in upstream]
    outer = outer_values(backward, op, op.regions)
    # The sums so far enter the branches, which can then add to them in place.
    starts = [item.sum_so_far(backward) for item in outer]
    sides = [Region(), Region()]
    walks = []
    for forward, side in zip(op.regions, sides, strict=True):
        with backward.mirroring(forward, side) as inner:
            for item, start in zip(outer, starts, strict=True):
                if start is not None:
                    inner.add(item.key, start)
                    item.set_condition(inner, backward.cotangents[item.key].condition)
            for place, seed in seeds.items():
                inner.add(key_of(forward.results[place]), seed, conditions[place])
            inner.run_region(forward)
        walks.append(inner)
    reached = [
        item
        for item, start in zip(outer, starts, strict=True)
        if any(item.was_reached(walk, start) for walk in walks)
    ]
    if not reached:
        return
    uncertain = [
        item for item in reached if not all(item.condition(walk) is True for walk in walks)
    ]
    for forward, side, walk in zip(op.regions, sides, walks, strict=True):
        with backward.mirroring(forward, side):
            side.results = [value_of(x) for item in reached for x in _yielded(item, walk)]
            side.results += [value_of(convert(item.condition(walk))) for item in uncertain]
        _provide_residuals(backward, op, forward, side)
    results = iter(bind(If, _ran_first(backward.memory, op), then=sides[0], otherwise=sides[1]))
    earlier = [item.condition(backward) for item in uncertain]
    for item in reached:
        if item.index_dtype is None:
            item.replace_sum(backward, next(results))
        else:
            item.add_rows(backward, next(results), next(results))
    for item, before, now in zip(uncertain, earlier, results, strict=True):
        if before is not True:
            item.set_condition(backward, now if before is False else now | before)


def _yielded(item: OuterValue, walk: Backward) -> Sequence[Tensor]:
    return [walk.dense(item.key, item.primal)] if item.index_dtype is None else item.rows(walk)


def _provide_residuals(backward: Backward, op: Op, forward: Region, side: Region) -> None:
    plan = residuals.Residuals(op, forward, side, backward.enclosing, {})
    saved = [_as_result(op, forward, value) for value in plan.saved]
    plan.restore(lambda: saved)


def _as_result(op: Op, forward: Region, value: Value) -> Tensor:
    if value not in forward.results:
        other = next(region for region in op.regions if region is not forward)
        type_ = value.type
        if (shapes.static_size(type_.shape) or 0) > _LARGEST_BLANK:
            type_ = type_.with_shape((None, *type_.dims[1:]))
        with residuals.inserting(other, len(other.ops)):
            other.results.append(value_of(blank(type_)))
        forward.results.append(value)
        residuals.add_result(op, type_)
    return staged(op.results[forward.results.index(value)])


def _ran_first(memory: Memory, op: Op) -> Tensor:
    """Whether the first of the op's two regions gave its results."""
    if op.primitive is If:
        return staged(op.operands[0])
    if op not in memory.flags:
        for region, flag in zip(op.regions, (True, False), strict=True):
            with residuals.inserting(region, len(region.ops)):
                region.results.append(value_of(convert(flag)))
        memory.flags[op] = residuals.add_result(op, BOOL)
    return staged(memory.flags[op])
