"""Inlines a known pipeline into the loop that pulls from it."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping
from typing import Any

from headrace._src.ir.clone import append_like, clone_into
from headrace._src.ir.nodes import Function, Op, Region, Value
from headrace._src.ir.types import TensorType
from headrace._src.prims.cells import NewCells
from headrace._src.prims.control import While
from headrace._src.prims.pipelines import Erase, Holding, Next, Start

# Each inlined `next` is a copy of the whole pipeline.
_MOST_COPIES = 2


def _pulls_in_loops(region: Region, in_loop: bool = False) -> Iterator[Op]:
    for op in region.ops:
        if op.primitive is Next and in_loop:
            yield op
        for inner in op.regions:
            yield from _pulls_in_loops(inner, in_loop or op.primitive is While)


def _worth_inlining(function: Function) -> set[Op]:
    """Outside a loop, a call through the table costs nothing much and compiles nothing new."""
    pulls = list(_pulls_in_loops(function))
    copies = collections.Counter(op.operands[0] for op in pulls)
    pulls = [op for op in pulls if copies[op.operands[0]] <= _MOST_COPIES]
    makers = [op.operands[0].op for op in pulls]
    return {*pulls, *(op for op in makers if op and op.primitive is Start)}


def parameters_to_specialise(function: Function) -> list[int]:
    """The places of the datasets and iterators whose tables would change the code."""
    used = {op.operands[0] for op in _worth_inlining(function)}
    return [place for place, value in enumerate(function.parameters) if value in used]


def specialise(function: Function, tables: Mapping[int, Any]) -> Function:
    """A copy whose parameters at these places are known to have these tables."""
    copy = Function(function.name, [parameter.type for parameter in function.parameters])
    copy.argument_count = function.argument_count
    arguments = list(copy.parameters)
    for place, table in tables.items():
        erased = arguments[place].type.dtype
        copy.parameters[place].type = TensorType(table.record_behind(erased))
        (arguments[place],) = copy.add(Erase, [arguments[place]], {"table": table, "dtype": erased})
    copy.results = clone_into(copy, function, arguments, {})
    return copy


def inline_pipelines(function: Function) -> bool:
    """Returns whether it changed the function."""
    chosen = _worth_inlining(function)
    renamed: dict[Value, Value] = {}

    def rewrite(region: Region) -> None:
        ops, region.ops = region.ops, []
        for op in ops:
            op.operands = [renamed.get(value, value) for value in op.operands]
            maker = op.operands[0].op if op in chosen else None
            if maker and maker.primitive is Erase:
                results = _inline(region, op, maker.operands[0], maker.attrs["table"])
                renamed.update(zip(op.results, results, strict=True))
                continue
            for inner in op.regions:
                rewrite(inner)
            region.ops.append(op)
        region.results = [renamed.get(value, value) for value in region.results]

    rewrite(function)
    return bool(renamed)


def _inline(region: Region, op: Op, record: Value, table: Any) -> list[Value]:
    if op.primitive is Start:
        state = clone_into(region, table.start, [record], {})
        return region.add(
            Erase, state, {"table": table, "dtype": op.results[0].type.dtype}, op.site
        )
    if record.op and record.op.primitive is NewCells:  # No other thread has seen it.
        return clone_into(region, table.next, [record], {})
    body = Region()
    body.results = clone_into(body, table.next, [record], {})
    holder = Op(Holding, [record], {"body": body}, op.site)
    holder.results = op.results
    return append_like(region, holder, [record], holder.attrs)
