"""Makes explicit where a tensor of known rank is handed on as one of unknown rank.

Machine code holds the two in different ways, and only a host call turns one into the other.
"""

from __future__ import annotations

from collections.abc import Sequence

from headrace._src.ir.nodes import Op, Region, Value
from headrace._src.ir.types import TensorType, contents_of
from headrace._src.prims.cells import NewCells, Write
from headrace._src.prims.control import Call, While
from headrace._src.prims.layout import AsShape


def forget_ranks(region: Region, result_types: Sequence[TensorType]) -> None:
    ops, region.ops = region.ops, []
    for op in ops:
        op.operands = _converted(region, op.operands, _operand_types(op))
        for name, inner in zip(op.primitive.regions, op.regions, strict=True):
            yielded = inner.results if name == "condition" else op.results
            forget_ranks(inner, [value.type for value in yielded])
        region.ops.append(op)
    region.results = _converted(region, region.results, result_types)


def _operand_types(op: Op) -> Sequence[TensorType]:
    if op.primitive is While:
        return [value.type for value in op.results]
    if op.primitive is Call:
        return [value.type for value in op.attrs["callee"].parameters]
    if op.primitive is NewCells:
        return contents_of(op.attrs["dtype"])
    if op.primitive is Write:
        return [op.operands[0].type, contents_of(op.operands[0].type.dtype)[op.attrs["field"]]]
    return [value.type for value in op.operands]


def _converted(region: Region, values: list[Value], types: Sequence[TensorType]) -> list[Value]:
    return [
        region.add(AsShape, [value], {"shape": None})[0]
        if wanted.shape is None and value.shape is not None
        else value
        for value, wanted in zip(values, types, strict=True)
    ]
