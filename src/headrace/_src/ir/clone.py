"""Copies of ops and regions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.ir.nodes import Op, Region, Value

Renaming = dict[Value, Value]


def clone_attrs(op: Op, renaming: Renaming) -> dict[str, Any]:
    return op.attrs | {
        name: clone_region(op.attrs[name], renaming) for name in op.primitive.regions
    }


def clone_region(region: Region, renaming: Renaming) -> Region:
    """A copy in which outer values are replaced as `renaming` says. It adds the inner ones."""
    copy = Region([parameter.type for parameter in region.parameters])
    copy.results = clone_into(copy, region, copy.parameters, renaming)
    return copy


def clone_into(
    target: Region, region: Region, arguments: Sequence[Value], renaming: Renaming
) -> list[Value]:
    """Appends copies of a region's ops to `target`, and returns what the region would yield."""
    renaming.update(zip(region.parameters, arguments, strict=True))
    for op in region.ops:
        operands = [renaming.get(value, value) for value in op.operands]
        results = append_like(target, op, operands, clone_attrs(op, renaming))
        renaming.update(zip(op.results, results, strict=True))
    return [renaming.get(value, value) for value in region.results]


def append_like(
    target: Region, op: Op, operands: Sequence[Value], attrs: dict[str, Any]
) -> list[Value]:
    """Appends an op with the primitive, site and result types of `op`."""
    copy = Op(op.primitive, operands, attrs, op.site)
    for original in op.results:
        copy.results.append(Value(original.type, target, copy))
        copy.results[-1].concrete = original.concrete
    target.ops.append(copy)
    return copy.results
