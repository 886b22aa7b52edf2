"""Which values follow from shapes and constants alone, and so can be known while compiling."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable

from headrace._src.backends.xla import rules
from headrace._src.core import shapes
from headrace._src.ir.nodes import Op, Value
from headrace._src.prims.control import If, While
from headrace._src.prims.layout import Constant, Dimension

# Up to this many elements, such a value is computed while compiling even if no size needs it.
LARGEST_KNOWN = 64
Carriers = dict[Value, tuple[Op, int]]  # For a parameter of a loop: the loop, and its place.


def carried_by(loop: Op) -> Carriers:
    return {x: (loop, place) for each in loop.regions for place, x in enumerate(each.parameters)}


def ancestry(
    values: Iterable[Value], carriers: Carriers, stops: Callable[[Value], bool]
) -> Iterable[Value]:
    """The values, and all that they are computed from, as far back as shapes and `stops`."""
    pending = list(dict.fromkeys(values))
    seen, carriers = set(pending), dict(carriers)
    while pending:
        yield (value := pending.pop())
        if not stops(value):
            found = [x for x in dict.fromkeys(_sources(value, carriers)) if x not in seen]
            pending += found
            seen.update(found)


def _sources(value: Value, carriers: Carriers) -> list[Value]:
    op, place = (value.op, value.op.results.index(value)) if value.op else carriers[value]
    if op.primitive is While:
        carriers.update(carried_by(op))
        condition, body = op.regions
        return [op.operands[place], body.results[place], *condition.results]
    if op.primitive is Dimension:
        return []
    return [*op.operands, *(region.results[place] for region in op.regions)]


def _is_small(value: Value) -> bool:
    size = shapes.static_size(value.shape)
    return size is not None and size <= LARGEST_KNOWN


def is_computable(op: Op) -> bool:
    return op.primitive in (Constant, If) or rules.has_rule(op.primitive)


def follows_from_shapes(value: Value) -> bool:
    """By a few small ops, with no loop."""
    values = ancestry([value], {}, lambda _: False)
    return all(x.op and _is_small(x) and is_computable(x.op) for x in values)


def is_bookkeeping(value: Value, carriers: Carriers, proven: Container[Value]) -> bool:
    """It may also follow through loops and tables of integers, as a list's sizes do."""
    carriers = dict(carriers)
    for x in ancestry([value], carriers, proven.__contains__):
        if x.op and x.op.primitive is While:
            carriers.update(carried_by(x.op))
        is_made = (x.op.primitive is While or is_computable(x.op)) if x.op else x in carriers
        if x not in proven and not (is_made and (_is_small(x) or x.type.dtype.kind in "biu")):
            return False
    return True
