"""Decides which values never get a buffer, and are computed inside the loops of their users."""

from __future__ import annotations

import collections
import math

from headrace.ir.nodes import Op, Region, Value
from headrace.prims.layout import Dimension

_LONGEST_CHAIN = 48
_TYPICAL_DIMENSION = 1000


def typical_size(value: Value) -> int:
    return math.prod(_TYPICAL_DIMENSION if dim is None else dim for dim in value.shape or ())


def find_fused(region: Region) -> set[Op]:
    """An op is fused if that repeats no real work. Views are repeated freely."""
    fused: set[Op] = set()
    # For each value, the loops that would compute it, and whether one would do so many times.
    loops: dict[Value, set[Op]] = collections.defaultdict(set)
    repeated: set[Value] = set()
    depth: dict[Value, int] = collections.defaultdict(int)
    stored = set(region.results)
    for op in reversed(region.ops):
        for inner in op.regions:
            fused |= find_fused(inner)
            stored.update(inner.free_values())
        if op.primitive is Dimension:
            continue
        is_native = op.primitive.can_lower(op)
        has_elements = is_native and op.primitive.cost is not None
        result = op.results[0] if has_elements else None
        if result and result not in stored and depth[result] < _LONGEST_CHAIN:
            if op.primitive.cost == 0 or (len(loops[result]) <= 1 and result not in repeated):
                fused.add(op)
        if not (is_native and op.primitive.reads_lazily):
            stored.update(op.operands)
            continue
        for operand in op.operands:
            if result and op in fused:
                loops[operand] |= loops[result]
                depth[operand] = max(depth[operand], depth[result] + 1)
            else:
                loops[operand].add(op)
            if result and (
                typical_size(result) > typical_size(operand) or (op in fused and result in repeated)
            ):
                repeated.add(operand)
    return fused
