"""Finds which unknown dimensions are equal, so that kernels know it across their borders.

A *symbol* is a number that stands for one unknown dimension, or for an int64 scalar's value. No
primitive has a rule for this: the back end tries its lowering, and reports what that found out.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from headrace._src.ir.fingerprint import attribute_key
from headrace._src.ir.nodes import Effect, Function, Op, Region, Value
from headrace._src.ir.types import INDEX, TensorType

Symbols = tuple[int, ...]


class Outcome(NamedTuple):
    """What lowering an op does, if its operands are in memory."""

    symbols: tuple[Symbols, ...]  # Of each result. Those past the operands' are new.
    may_fail: bool = True  # For another reason than a lack of memory.
    allocates: bool = True
    is_view: bool = False
    is_identity: bool = False  # It gives its first operand.


# Takes an op, its operands' symbols numbered from 0, and those of them that cannot be negative.
DryRun = Callable[[Op, tuple[Symbols, ...], frozenset[int]], Outcome]


def symbol_count(type_: TensorType) -> int:
    return 1 if type_ == INDEX else (type_.shape or ()).count(None)


def renumbered(symbols: Sequence[Symbols]) -> tuple[tuple[Symbols, ...], list[int]]:
    """The symbols numbered from 0 in the order of their first use, and the old ones in that."""
    if not any(symbols):
        return tuple(symbols), []
    numbers: dict[int, int] = {}
    new = tuple(tuple([numbers.setdefault(s, len(numbers)) for s in some]) for some in symbols)
    return new, list(numbers)


class SymbolicDims:
    """Also removes the ops that this shows to give a value that is at hand already."""

    def __init__(self, function: Function, dry_run: DryRun) -> None:
        self._dry_run = dry_run
        self._symbols: dict[Value, Symbols] = {}
        self._fresh = itertools.count()
        self._sizes: set[int] = set()  # Symbols that began as a tensor's dimension.
        self._known: dict[Hashable, Outcome] = {}
        self._renamed: dict[Value, Value] = {}
        self.outcomes: dict[Op, Outcome] = {}
        self._visit(function, {})

    def of(self, value: Value) -> Symbols:
        found = self._symbols.get(value)
        if found is None:
            found = tuple(itertools.islice(self._fresh, symbol_count(value.type)))
            self._symbols[value] = found
            if value.type.shape:
                self._sizes.update(found)
        return found

    def may_fail(self, op: Op) -> bool:
        outcome = self.outcomes.get(op)
        return (outcome is None or outcome.may_fail) and Effect.RAISES in op.effects

    def _visit(self, region: Region, scalars: dict[Symbols, Value]) -> None:
        """`scalars` has the values at hand that hold a symbol."""
        renamed, kept = self._renamed, []
        for op in region.ops:
            op.operands = [renamed.get(value, value) for value in op.operands]
            for inner in op.regions:
                self._visit(inner, dict(scalars))
            if _is_worth_trying(op) and (same := self._try(op, scalars)):
                renamed[op.results[0]] = same
                continue
            kept.append(op)
            for value in op.results:
                if value.type == INDEX:
                    scalars.setdefault(self.of(value), value)
        region.ops = kept
        region.results = [renamed.get(value, value) for value in region.results]

    def _try(self, op: Op, scalars: dict[Symbols, Value]) -> Value | None:
        """Gives a value that may replace the op, if there is one."""
        pattern, given = renumbered([self.of(value) for value in op.operands])
        sizes = frozenset(n for n, symbol in enumerate(given) if symbol in self._sizes)
        types = [value.type for value in op.operands]
        key = (op.primitive, pattern, sizes, *types, *map(attribute_key, op.attrs.values()))
        if key not in self._known:
            self._known[key] = self._dry_run(op, pattern, sizes)
        outcome = self.outcomes[op] = self._known[key]
        for value, numbers in zip(op.results, outcome.symbols, strict=True):
            while numbers and max(numbers) >= len(given):
                given.append(next(self._fresh))
                if value.type.shape:
                    self._sizes.add(given[-1])
            self._symbols[value] = tuple([given[number] for number in numbers])
        if outcome.may_fail or len(op.results) != 1:
            return None
        (result,) = op.results
        if outcome.is_identity and result.type == types[0]:
            return op.operands[0]
        return scalars.get(self._symbols[result]) if result.type == INDEX else None


def _is_worth_trying(op: Op) -> bool:
    primitive = op.primitive
    if primitive.is_stateful or primitive.regions or not op.operands or not primitive.can_lower(op):
        return False
    if int(primitive.effects) & ~int(Effect.RAISES | Effect.FRESH):
        return False
    types = [value.type for value in (*op.operands, *op.results)]
    if any(type_.dtype.is_handle and type_.shape == () for type_ in types):
        return False
    return primitive.cost == 0 or any(None in type_.dims for type_ in types)
