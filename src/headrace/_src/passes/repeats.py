"""Finds runs of ops that repeat, as the iterations of a Python loop leave them in a trace."""

from __future__ import annotations

import collections
import types
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from headrace._src.ir.fingerprint import identity_key
from headrace._src.ir.nodes import Op, Region, Value
from headrace._src.ir.primitive import Opaque
from headrace._src.prims.slicing import Slice, UpdateSlice

_FEWEST_REPEATS = 4
_PERIODS_TRIED = 12


class Run(NamedTuple):
    start: int
    period: int
    repeats: int


def has_static_starts(op: Op) -> bool:
    return op.primitive in (Slice, UpdateSlice) and all(None not in a for a in op.attrs.values())


def _callback_key(item: Any) -> Any:
    """Each iteration makes its own closures, which are alike if they hold the same things."""
    if isinstance(item, str | bytes | int | type(None)):
        return type(item), item
    if isinstance(item, tuple):
        return type(item), *map(_callback_key, item)
    if not isinstance(item, types.FunctionType) or item.__kwdefaults__:
        return id(item)
    try:
        held = [cell.cell_contents for cell in item.__closure__ or ()]
    except ValueError:
        return id(item)
    held = [id(x) if isinstance(x, types.FunctionType) else x for x in held]
    return item.__code__, id(item.__globals__), _callback_key((*held, item.__defaults__))


def _attribute_key(value: Any) -> Hashable:
    return _callback_key(value.item) if isinstance(value, Opaque) else identity_key(value)


def _region_key(region: Region, numbers: dict[Value, int]) -> Hashable:
    parts: list[Hashable] = [tuple(value.type for value in region.parameters)]
    numbers.update({value: len(numbers) + n for n, value in enumerate(region.parameters)})
    for op in region.ops:
        parts += [tuple(numbers[value] for value in op.operands), _op_key(op, numbers)]
        numbers.update({value: len(numbers) + n for n, value in enumerate(op.results)})
    return *parts, tuple(numbers[value] for value in region.results)


def _op_key(op: Op, numbers: dict[Value, int], but: str = "") -> Hashable:
    facts = [
        _region_key(value, numbers) if name in op.primitive.regions else _attribute_key(value)
        for name, value in op.attrs.items()
        if name != but
    ]
    return op.primitive, op.site, *facts, *(value.type for value in op.results)


def inputs_of(op: Op) -> list[Value]:
    """The operands, and then each outer value that the regions use."""
    inside = [value for region in op.regions for value in region.free_values()]
    return [*op.operands, *dict.fromkeys(inside)]


def kinds_of(ops: Sequence[Op]) -> list[int]:
    """Equal numbers for ops that differ only in their inputs, and in where a slice starts."""
    known: dict[Hashable, int] = {}
    kinds = []
    for op in ops:
        inputs = inputs_of(op)
        numbers = {value: n for n, value in enumerate(inputs[len(op.operands) :])}
        key = _op_key(op, numbers, but="starts" if has_static_starts(op) else "")
        kinds.append(known.setdefault((key, *(value.type for value in inputs)), len(known)))
    return kinds


class Runs:
    def __init__(self, ops: Sequence[Op]) -> None:
        self._ops, self.kinds = ops, kinds_of(ops)
        self._places: dict[int, list[int]] = collections.defaultdict(list)
        self._ranks = []
        for place, kind in enumerate(self.kinds):
            self._ranks.append(len(self._places[kind]))
            self._places[kind].append(place)

    def starting_at(self, start: int, fewest_ops: int) -> Iterator[Run]:
        """Shorter periods come first."""
        kinds, rank = self.kinds, self._ranks[start]
        for again in self._places[kinds[start]][rank + 1 : rank + 1 + _PERIODS_TRIED]:
            period, end = again - start, again
            if all(self._ops[n].primitive.cost == 0 for n in range(start, again)):
                return  # Views need no code, and a loop would copy them.
            while end < len(kinds) and kinds[end] == kinds[end - period]:
                end += 1
            repeats = (end - start) // period
            if repeats >= _FEWEST_REPEATS and (repeats - 1) * period >= fewest_ops:
                yield Run(start, period, repeats)
