"""Puts its decomposition in the place of each large op that a back end does not take whole."""

from __future__ import annotations

from collections.abc import Callable

from headrace._src.core import services
from headrace._src.ir.clone import Renaming, clone_into
from headrace._src.ir.fingerprint import attribute_key
from headrace._src.ir.nodes import Function, Op, Region
from headrace._src.prims.decomposable import Decomposable


def decompose(function: Function, takes_whole: Callable[[Op], bool]) -> bool:
    """Changes the function, and returns whether there was anything to do."""
    renaming: Renaming = {}
    bodies: dict[object, Function] = {}

    def add(region: Region, op: Op) -> None:
        op.operands = [renaming.get(value, value) for value in op.operands]
        if not isinstance(op.primitive, Decomposable) or takes_whole(op):
            region.ops.append(op)
            for inner in op.regions:
                visit(inner)
            return
        key = (op.primitive, *(v.type for v in op.operands), attribute_key([*op.attrs.items()]))
        if key not in bodies:
            bodies[key] = services.decompositions().traced(op)
        parts = Region()
        results = clone_into(parts, bodies[key], op.operands, {})
        for part in parts.ops:
            part.site = op.site
            for value in part.results:
                value.region = region
            add(region, part)
        renaming.update(zip(op.results, (renaming.get(v, v) for v in results), strict=True))

    def visit(region: Region) -> None:
        ops, region.ops = region.ops, []
        for op in ops:
            add(region, op)
        region.results = [renaming.get(value, value) for value in region.results]

    visit(function)
    return bool(bodies)
