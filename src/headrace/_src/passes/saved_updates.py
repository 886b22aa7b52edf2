"""Updates a tensor in place even though a `try` has saved it for its handler.

The saved value is in a cell, and is replaced by the updated one right afterwards. So the update is
made in that cell, as a Variable's is, which an op that raises leaves as it was.
"""

from __future__ import annotations

from headrace._src.ir.nodes import Function, Op, Region, Value
from headrace._src.ir.types import CELLS, contents_of, role_of
from headrace._src.prims.cells import NewCells, Read, Write
from headrace._src.prims.control import Try


def update_saved_in_place(function: Function) -> None:
    for op in function.walk():
        if op.primitive is Try:
            _rewrite(op.attrs["body"])


def _saves(op: Op) -> bool:
    maker = op.operands[0].op if op.primitive is Write else None
    is_made_here = maker is not None and maker.primitive is NewCells
    return is_made_here and role_of(op.operands[0].type.dtype) == CELLS


def _rewrite(region: Region) -> None:
    ops, region.ops = region.ops, []
    held: dict[tuple[Value, int], Value] = {}
    moved: set[Op] = set()
    for place, op in enumerate(ops):
        if op in moved:
            continue
        following = _next_save(ops, place) if op.primitive.updates_in_place else None
        if following is not None:
            cells, field = following.operands[0], following.attrs["field"]
            has_own_type = contents_of(cells.type.dtype)[field] == op.operands[0].type
            if held.get((cells, field)) is op.operands[0] and has_own_type:
                (op.operands[0],) = region.add(Read, [cells], {"field": field}, op.site)
                region.ops.append(op)
                op = following
                moved.add(op)
        if _saves(op):
            held[op.operands[0], op.attrs["field"]] = op.operands[1]
        elif op.primitive.regions or op.primitive is Write:
            held.clear()
        region.ops.append(op)


def _next_save(ops: list[Op], place: int) -> Op | None:
    """The one of this op's result, if nothing can raise before it."""
    for later in range(place + 1, len(ops)):
        op = ops[later]
        if _saves(op) and op.operands[1].op is ops[place]:
            return op
        if op.effects and not _saves(op):
            break
    return None
