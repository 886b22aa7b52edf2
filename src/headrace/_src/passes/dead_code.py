"""Removes what nothing needs: ops, results of branches, and values that loops carry."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

from headrace._src.ir.nodes import Effect, Function, Op, Region, Value
from headrace._src.prims.control import While

_T = TypeVar("_T")
_OBSERVABLE = Effect.RAISES | Effect.WRITES | Effect.HOST


def remove_dead_code(function: Function) -> None:
    owners = {region: op for op in function.walk() for region in op.regions}
    places = {
        value: place
        for region, op in owners.items()
        for values in (op.results, region.parameters)
        for place, value in enumerate(values)
    }
    homes = {op: region for region in (function, *owners) for op in region.ops}
    live: set[Op | Value] = set()
    # A loop counts as observable, since it may never end.
    pending: list[Op | Value] = [
        op for op in homes if op.primitive.effects_of(op) & _OBSERVABLE or op.primitive is While
    ]
    pending += function.results
    while pending:
        item = pending.pop()
        if item in live:
            continue
        live.add(item)
        if isinstance(item, Op):
            is_loop = item.primitive is While
            pending += item.attrs["condition"].results if is_loop else item.operands
            if homes[item] is not function:
                pending.append(owners[homes[item]])
        elif item in places:
            pending += _sources(item, item.op or owners[item.region], places[item])
        elif item.op is not None:
            pending.append(item.op)
    _sweep(function, live)


def _sources(value: Value, op: Op, place: int) -> list[Op | Value]:
    """For a result of an op with regions, or a parameter of one of those."""
    if op.primitive is While:
        return [op.results[place], op.operands[place], op.attrs["body"].results[place]]
    return [op, *(region.results[place] for region in op.regions if value.op)]


def _sweep(region: Region, live: set[Op | Value]) -> None:
    region.ops = [op for op in region.ops if op in live]
    for op in region.ops:
        if not op.primitive.regions:
            continue
        wanted = [value in live for value in op.results]
        op.results = _kept(op.results, wanted)
        for name, inner in zip(op.primitive.regions, op.regions, strict=True):
            _sweep(inner, live)
            if op.primitive is While:
                inner.parameters = _kept(inner.parameters, wanted)
            if name != "condition":
                inner.results = _kept(inner.results, wanted)
        if op.primitive is While:
            op.operands = _kept(op.operands, wanted)


def _kept(items: Iterable[_T], wanted: list[bool]) -> list[_T]:
    return [item for item, keep in zip(items, wanted, strict=True) if keep]
