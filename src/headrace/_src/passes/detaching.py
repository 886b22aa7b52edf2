"""Copies a block that outlives an update of the tensor that it was sliced from.

A slice is a view, and between kernels a view keeps its whole buffer shared. The update would then
copy all of it, in every step of a loop such as the gradient of a `TensorArray`.
"""

from __future__ import annotations

from headrace._src.ir.nodes import Function, Op, Region, Value
from headrace._src.passes.editing import Builder, rewrite
from headrace._src.prims.layout import Reshape
from headrace._src.prims.slicing import Detach, Slice


def detach_slices(function: Function) -> None:
    regions = [function, *(inner for op in function.walk() for inner in op.regions)]
    outliving = {op for region in regions for op in _outliving_slices(region)}

    def replace(build: Builder, op: Op) -> list[Value] | None:
        if op not in outliving:
            return None
        return [build(Detach, build(Slice, *op.operands, **op.attrs))]

    if outliving:
        rewrite(function, replace)


def _outliving_slices(region: Region) -> list[Op]:
    updated = {
        op.operands[0]: n for n, op in enumerate(region.ops) if op.primitive.updates_in_place
    }
    if not updated:
        return []
    last_use = dict.fromkeys(region.results, len(region.ops))  # Of a value, or of a view of it.
    found = []
    for place, op in reversed(list(enumerate(region.ops))):
        end = last_use.get(op.results[0], place) if op.primitive in (Slice, Reshape) else place
        if op.primitive is Slice and place < updated.get(op.operands[0], -1) < end:
            found.append(op)
        for value in op.inputs():
            last_use[value] = max(last_use.get(value, end), end)
    return found
