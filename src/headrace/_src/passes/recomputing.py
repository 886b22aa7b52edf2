"""Says when a large value is cheaper to compute in each loop that needs it than to store.

Such as `x - mean` in a normalisation: every loop reads `x` instead, and nothing is written.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping

from headrace._src.core.shapes import typical_size
from headrace._src.ir.nodes import Op, Value
from headrace._src.prims import arithmetic, layout, special

# Smaller values stay in the second cache.
SMALLEST = 1 << 16
_CHEAP = {
    *(arithmetic.Add, arithmetic.Subtract, arithmetic.Multiply, arithmetic.Negative),
    *(arithmetic.Less, arithmetic.LessEqual, arithmetic.Select, special.Relu, layout.Broadcast),
}
_LONGEST_FORMULA, _MOST_LOOPS = 8, 6
_NEARBY = 100  # Ops, over which it hardly matters what stays alive.


def is_cheaper_again(op: Op, loops: Collection[Op], places: Mapping[Op, int]) -> bool:
    """`loops` are the ops that would each compute it, and `places` number the region's ops."""
    size = typical_size(op.results[0].shape)
    if op.primitive not in _CHEAP or size < SMALLEST or len(loops) > _MOST_LOOPS:
        return False
    formula, sources = [op], set[Value]()
    for part in formula:
        for value in part.operands:
            if 2 * typical_size(value.shape) <= size or value.op in formula:
                continue
            if value.op and value.op in places and value.op.primitive in _CHEAP - {special.Relu}:
                formula.append(value.op)
            else:
                sources.add(value)
        if len(formula) > _LONGEST_FORMULA:
            return False
    if len(sources) > 1 and max(places[loop] for loop in loops) - places[op] > _NEARBY:
        return False  # It would take more memory.
    # Storing reads each source once, and writes, which costs two reads; then each loop reads it.
    return len(loops) * len(sources) < len(sources) + 2 + len(loops)
