"""Joins branches that follow one another on one condition, as a pipeline's stages do.

What the first computes then fuses with what the second does with it.
"""

from __future__ import annotations

from headrace._src.ir.clone import Renaming, append_like, clone_into
from headrace._src.ir.nodes import Op, Region, Value
from headrace._src.prims.control import If
from headrace._src.prims.layout import AsShape, Dimension

# The pure ops between two branches are copied into both arms.
_MOST_BETWEEN = 64


def join_branches(region: Region) -> bool:
    """Returns whether it changed anything."""
    ops, region.ops = region.ops, []
    first: Op | None = None
    between: list[Op] = []
    changed = False
    for op in ops:
        if first and op.primitive is If and op.operands == first.operands:
            _absorb(first, between, op)
            changed = True
            continue
        region.ops.append(op)
        if op.primitive is If:
            first, between = op, []
        elif first and _is_cheap(op) and len(between) < _MOST_BETWEEN:
            between.append(op)
        else:
            first = None
    for op in region.ops:
        for inner in op.regions:
            changed |= join_branches(inner)
    return changed


def _is_cheap(op: Op) -> bool:
    if op.primitive.regions or op.effects or not op.primitive.can_lower(op):
        return False
    is_free = op.primitive.cost == 0 or op.primitive is Dimension
    return is_free or all(value.shape == () for value in (*op.operands, *op.results))


def _absorb(first: Op, between: list[Op], second: Op) -> None:
    for name in If.regions:
        arm = first.attrs[name]
        renaming: Renaming = {
            result: _typed_like(arm, value, result)
            for result, value in zip(first.results, arm.results, strict=True)
        }
        for op in between:
            operands = [renaming.get(value, value) for value in op.operands]
            renaming.update(zip(op.results, append_like(arm, op, operands, op.attrs), strict=True))
        arm.results = [*arm.results, *clone_into(arm, second.attrs[name], [], renaming)]
    for result in second.results:
        result.op = first
    first.results = [*first.results, *second.results]


def _typed_like(arm: Region, value: Value, result: Value) -> Value:
    if value.type == result.type:
        return value
    return arm.add(AsShape, [value], {"shape": result.shape})[0]
