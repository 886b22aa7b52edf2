"""Decides which values never get a buffer, and are computed inside the loops of their users."""

from __future__ import annotations

import collections

from headrace._src.core.shapes import typical_size
from headrace._src.ir.nodes import Op, Region, Value
from headrace._src.passes.recomputing import is_cheaper_again
from headrace._src.prims.layout import Broadcast, Dimension, Reshape
from headrace._src.prims.pointwise import Pointwise
from headrace._src.prims.reductions import Reduce

_LONGEST_CHAIN = 48
# Smaller tensors stay in cache anyway, and shorter rows would waste the vectors.
_SMALLEST_BY_ROWS = 1 << 15
_SHORTEST_ROW = 32


class Fusion:
    """An op is `fused` into each element of its users' loops if that repeats no real work; views
    are repeated freely. Failing that, it may be computed `by_rows` in the loop of one user."""

    def __init__(self, function: Region) -> None:
        self.fused: set[Op] = set()
        self.by_rows: set[Op] = set()
        self.free_values: dict[Region, list[Value]] = {}  # Found once, from the inside out.
        self._plan(function)

    def _plan(self, region: Region) -> None:
        stored, used = set(region.results), list[Value]()
        for op in region.ops:
            used += op.operands
            for inner in op.regions:
                self._plan(inner)
                stored.update(self.free_values[inner])
                used += self.free_values[inner]
            if not (op.primitive.reads_lazily and op.primitive.can_lower(op)):
                stored.update(op.operands)
        distinct = dict.fromkeys(used + region.results)
        self.free_values[region] = [value for value in distinct if value.region is not region]
        ops = [op for op in reversed(region.ops) if op.primitive is not Dimension]
        self._plan_elements(ops, stored)
        if any(map(_reduces_long_rows, ops)):
            self._plan_rows(ops, stored)

    def _plan_elements(self, ops: list[Op], stored: set[Value]) -> None:
        # For each value, the loops that would compute it, and whether one would do so many times.
        loops: dict[Value, set[Op]] = collections.defaultdict(set)
        repeated: set[Value] = set()
        depth: dict[Value, int] = collections.defaultdict(int)
        places = {op: -place for place, op in enumerate(ops)}
        for op in ops:
            has_elements = op.primitive.cost is not None and op.primitive.can_lower(op)
            result = op.results[0] if has_elements else None
            if result and result not in stored and depth[result] < _LONGEST_CHAIN:
                is_cheap = len(loops[result]) <= 1 or is_cheaper_again(op, loops[result], places)
                if op.primitive.cost == 0 or (is_cheap and result not in repeated):
                    self.fused.add(op)
            for operand in op.operands:
                if result and op in self.fused:
                    loops[operand] |= loops[result]
                    depth[operand] = max(depth[operand], depth[result] + 1)
                else:
                    loops[operand].add(op)
                if result and (
                    typical_size(result.shape) > typical_size(operand.shape)
                    or (op in self.fused and result in repeated)
                ):
                    repeated.add(operand)

    def _plan_rows(self, ops: list[Op], stored: set[Value]) -> None:
        """A group of ops by rows ends in one that is stored, and has a reduction along rows."""
        ends: dict[Value, set[Op | None]] = collections.defaultdict(set)
        groups: dict[Op | None, list[Op]] = collections.defaultdict(list)
        for op in ops:
            found: set[Op | None] = {None}
            if _works_by_rows(op):
                found = {op}
                if op in self.fused:
                    found = ends[op.results[0]]
                elif op.results[0] not in stored and len(ends[op.results[0]]) == 1:
                    (end,) = ends[op.results[0]]
                    if end is not None and len(groups[end]) < _LONGEST_CHAIN:
                        groups[end].append(op)
                        found = {end}
            for operand in op.operands:
                ends[operand] |= found
        for end, group in list(groups.items()):
            if any(op and _reduces_long_rows(op) for op in (end, *group)):
                self.by_rows.update(group)


def _works_by_rows(op: Op) -> bool:
    if not op.primitive.can_lower(op) or any(v.type.dtype.kind not in "biuf" for v in op.operands):
        return False
    if op.primitive is Reduce:
        return _reduces_long_rows(op)
    is_elementwise = isinstance(op.primitive, Pointwise) or op.primitive in (Reshape, Broadcast)
    return is_elementwise and op.results[0].type.dtype.kind in "biuf"


def _reduces_long_rows(op: Op) -> bool:
    if op.primitive is not Reduce:
        return False
    shape = op.operands[0].shape
    is_long = typical_size(shape[-1:]) >= _SHORTEST_ROW and typical_size(shape) >= _SMALLEST_BY_ROWS
    return is_long and len(shape) > 1 and op.attrs["axes"] == (len(shape) - 1,)
