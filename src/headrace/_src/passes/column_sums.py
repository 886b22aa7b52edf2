"""Finds the sums that normalisation and its gradient take down the columns of large tensors.

Users and Keras write those as plain ops, each of which would be a pass over memory.
"""

from __future__ import annotations

from headrace._src.core import dtypes, shapes
from headrace._src.core.shapes import typical_size
from headrace._src.ir.nodes import Effect, Function, Op, Region, Value
from headrace._src.passes.editing import Builder, is_row, maker, number_in, rewrite
from headrace._src.passes.recomputing import SMALLEST
from headrace._src.prims.arithmetic import Add, Less, Multiply, Select, Subtract
from headrace._src.prims.columns import ColumnMoments, ColumnSums
from headrace._src.prims.pointwise import Pointwise
from headrace._src.prims.reductions import Reduce
from headrace._src.prims.special import Relu

_FARTHEST = 24  # Ops between two sums that are joined.
_MOST_JOINED = 4


def join_column_sums(function: Function) -> bool:
    """Changes the function, and returns whether it did."""
    if not any(map(_sums_columns, function.walk())):
        return False
    changed = _find_moments(function)
    changed |= _mask_from_inputs(function)
    for region in [function, *(inner for op in function.walk() for inner in op.regions)]:
        changed |= _join_neighbours(region)
    return changed


def _sums_columns(op: Op) -> bool:
    if op.primitive is not Reduce or op.attrs["kind"] != "sum":
        return False
    (x,), axes = op.operands, op.attrs["axes"]
    if x.type.dtype is not dtypes.float32 or x.shape is None or typical_size(x.shape) < SMALLEST:
        return False
    columns = shapes.static_size(x.shape[len(axes) :])
    return bool(axes) and axes == tuple(range(len(axes))) and (columns or 0) >= 8


def _find_moments(function: Function) -> bool:
    """The sum of `(x - m)**2` follows from the moments of `x`, which come with its sum."""
    sums: dict[tuple[Value, Region, int], Op] = {}
    squares: dict[Op, tuple[Op, Value]] = {}
    for op in filter(_sums_columns, function.walk()):
        (x,), (total,), leading = op.operands, op.results, len(op.attrs["axes"])
        sums[x, total.region, leading] = op
        square = maker(x, Multiply)
        gap = (
            square
            and square.operands[0] is square.operands[1]
            and maker(square.operands[0], Subtract)
        )
        if gap and gap.operands[0].shape == x.shape and is_row(gap.operands[1], total.shape):
            if first := sums.get((gap.operands[0], total.region, leading)):
                squares[op] = first, gap.results[0]
    moments: dict[Op, list[Value]] = {first: [] for first, _ in squares.values()}

    def replace(build: Builder, op: Op) -> list[Value] | None:
        if op in squares:
            first, deviations = squares[op]
            _, mean, remainder, spread, count = moments[first]
            assert deviations.op is not None
            gap = build(Subtract, mean, build.reshape(deviations.op.operands[1], mean.shape))
            zero = build.constant(0, dtypes.float32)
            gap = build(Select, build(Less, zero, count), build(Add, gap, remainder), zero)
            return [build(Add, spread, build(Multiply, count, build(Multiply, gap, gap)))]
        if op in moments:
            moments[op] = build(ColumnMoments, *op.operands, leading=len(op.attrs["axes"]))
            return moments[op][:1]
        return None

    return bool(squares) and rewrite(function, replace)


def _mask_from_inputs(function: Function) -> bool:
    """The gradient of `relu(x * a + b)` needs `x`, so its mask need not read the result too."""
    places = {op: place for place, op in enumerate(function.walk())}
    last_use = {value: place for op, place in places.items() for value in op.operands}

    def large_operands(op: Op | None) -> list[Value]:
        return [v for v in op.operands if typical_size(v.shape) >= SMALLEST] if op else []

    changed = False
    for op, place in places.items():
        relu = (
            op.primitive is Less and number_in(op.operands[0]) == 0 and maker(op.operands[1], Relu)
        )
        if relu and len(scaled := large_operands(maker(relu.operands[0], Add))) == 1:
            inputs = large_operands(maker(scaled[0], Multiply))
            if len(inputs) == 1 and last_use[inputs[0]] > place:
                op.operands[1], changed = relu.operands[0], True
    return changed


def _join_neighbours(region: Region) -> bool:
    ops, changed, place = region.ops, False, 0
    while place < len(ops):
        first = ops[place]
        if _sums_columns(first):
            sums, moved = _siblings(first, ops[place + 1 : place + 1 + _FARTHEST])
            if len(sums) > 1:
                operands = [op.operands[0] for op in sums]
                joined = Op(ColumnSums, operands, {"leading": len(first.attrs["axes"])}, first.site)
                joined.results = [op.results[0] for op in sums]
                for value in joined.results:
                    value.op = joined
                end, changed = place + 1 + _FARTHEST, True
                rest = [op for op in ops[place:end] if op not in sums and op not in moved]
                ops[place:end] = [*moved, joined, *rest]
        place += 1
    return changed


def _siblings(first: Op, following: list[Op]) -> tuple[list[Op], list[Op]]:
    """The sums of tensors made from what `first` sums, and the ops that must go before them all."""
    sums, related, blocked = [first], set(first.operands), set(first.results)
    movable: list[Op] = []
    for op in following:
        if (
            op.regions
            or op.effects & (Effect.WRITES | Effect.HOST)
            or Effect.RAISES in op.primitive.effects
        ):
            break
        is_free = blocked.isdisjoint(op.operands)
        if is_free and isinstance(op.primitive, Pointwise):
            movable.append(op)
            related.update(op.results if not related.isdisjoint(op.operands) else ())
            continue
        blocked.update(op.results)
        if is_free and _sums_columns(op) and op.operands[0] in related and len(sums) < _MOST_JOINED:
            if op.attrs == first.attrs and op.operands[0].type == first.operands[0].type:
                sums.append(op)
    needed = {op.operands[0] for op in sums}
    for op in reversed(movable):
        needed.update(op.operands if op.results[0] in needed else ())
    return sums, [op for op in movable if op.results[0] in needed]
