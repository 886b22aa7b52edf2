"""Computes neighbouring elementwise values in one loop, such as the gates of a recurrent step.

Each needs a buffer, as a gradient or several loops read it. Together they read what they share
once, and are long enough a piece of work for threads to share.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from headrace._src.core import shapes
from headrace._src.ir.clone import append_like
from headrace._src.ir.nodes import Effect, Function, Op, Region, Value
from headrace._src.passes.dead_code import remove_dead_code
from headrace._src.passes.editing import users_in
from headrace._src.passes.fusion import Fusion
from headrace._src.prims.layout import Reshape
from headrace._src.prims.pointwise import Pointwise
from headrace._src.prims.siblings import Siblings

SMALLEST = 1024  # Elements.
_FARTHEST, _MOST_JOINED = 40, 8
# Each sequence of formulas is a kernel of its own to compile, and irregular code has very many.
_MOST_SEQUENCES = 16


def join_siblings(function: Function) -> bool:
    """Changes the function, and returns whether it did."""
    if not any(map(_can_lead, function.walk())):
        return False
    fusion, joined, sequences = Fusion(function), list[Op](), set[Hashable]()
    for op in function.walk():  # To store a formula in another shape is to store it.
        if op.primitive is Reshape and op not in fusion.fused and op not in fusion.by_rows:
            fusion.fused.discard(op.operands[0].op)
    for region in [function, *(inner for op in function.walk() for inner in op.regions)]:
        joined += _join_in(region, fusion, sequences)
    if joined:
        remove_dead_code(function)
        users = users_in(function)
        for op in joined:
            op.operands = [x for x, y in zip(op.operands, op.results, strict=True) if users[y]]
            op.results = [y for y in op.results if users[y]]
    return bool(joined)


def _is_elementwise(op: Op) -> bool:
    return (
        isinstance(op.primitive, Pointwise)
        and (shapes.static_size(op.results[0].shape) or 0) >= SMALLEST
        and all(value.type.dtype.kind in "biuf" for value in (*op.operands, *op.results))
        and op.primitive.can_lower(op)
        and not op.effects
    )


def _can_lead(op: Op) -> bool:
    """Cheap formulas gain little, and are better left to the kernels that all shapes share."""
    return isinstance(op.primitive, Pointwise) and not op.primitive.is_exact and _is_elementwise(op)


def _join_in(region: Region, fusion: Fusion, sequences: set[Hashable]) -> Iterator[Op]:
    ops, place = region.ops, 0
    while place < len(ops):
        family = _Family(ops[place : place + _FARTHEST], fusion) if _can_lead(ops[place]) else None
        if family and len(family.stored) > 1:
            end = ops.index(family.stored[-1], place) + 1
            sequence = tuple(op.primitive for op in ops[place:end] if op in family.formulas)
            if sequence in sequences or len(sequences) < _MOST_SEQUENCES:
                sequences.add(sequence)
                ops[place:end], joined = family.joined(region, ops[place:end])
                place = ops.index(joined, place)
                yield joined
        place += 1


class _Family:
    """The `formulas` among some ops that one loop can compute with the first."""

    def __init__(self, ops: list[Op], fusion: Fusion) -> None:
        self._fusion = fusion
        self.formulas, self.stored, self.late = set[Op](), list[Op](), set[Op]()
        shape, related, is_ordered = ops[0].results[0].shape, self._sources(ops[0]), False
        for op in ops:
            makers, sources = {value.op for value in op.operands}, self._sources(op)
            if op.regions or op.effects & ~(Effect.RAISES | Effect.READS):
                break
            if op in fusion.by_rows or any(value.op in fusion.by_rows for value in sources):
                break
            is_free = self.late.isdisjoint(makers)
            is_related = not (self.formulas.isdisjoint(makers) and related.isdisjoint(sources))
            if is_free and is_related and _is_elementwise(op) and op.results[0].shape == shape:
                self.formulas.add(op)
                self.stored += [] if op in fusion.fused else [op]
            elif (
                not (is_free and self.formulas.isdisjoint(makers))
                or op.primitive.updates_in_place
                or (op.effects and is_ordered)
            ):
                self.late.add(op)
                is_ordered |= bool(op.effects)
            if len(self.stored) == _MOST_JOINED:
                break

    def _sources(self, op: Op) -> set[Value]:
        """The large buffers that its formula reads."""
        pending, seen = [op], set[Value]()
        while pending:
            for value in pending.pop().operands:
                if value not in seen and shapes.typical_size(value.shape) >= SMALLEST:
                    seen.add(value)
                    pending += [value.op] if value.op in self._fusion.fused else []
        return {value for value in seen if value.op not in self._fusion.fused}

    def joined(self, region: Region, ops: list[Op]) -> tuple[list[Op], Op]:
        """The ops in their new order, and the one among them that stores the family."""
        copies, renaming = Region(), dict[Value, Value]()
        for op in filter(self.formulas.__contains__, ops):
            operands = [renaming.get(value, value) for value in op.operands]
            (renaming[op.results[0]],) = append_like(copies, op, operands, op.attrs)
            renaming[op.results[0]].region = region
        results = [op.results[0] for op in self.stored]
        joined = Op(Siblings, [renaming[value] for value in results], {}, ops[-1].site)
        joined.results = results
        for value in results:
            value.op = joined
        early = [op for op in ops if op not in self.formulas and op not in self.late]
        rest = [op for op in ops if op not in early and op not in self.stored]
        return [*early, *copies.ops, joined, *rest], joined
