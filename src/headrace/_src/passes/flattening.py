"""Lets one elementwise kernel serve every shape, such as those of a model's Variables."""

from __future__ import annotations

from headrace._src.core import shapes
from headrace._src.ir.nodes import Function, Op, Value
from headrace._src.ir.types import INDEX, VARIABLE, TensorType, contents_of, handle, role_of
from headrace._src.prims.cells import Read, Write
from headrace._src.prims.layout import Broadcast, Constant, Reshape
from headrace._src.prims.pointwise import Pointwise
from headrace._src.prims.siblings import Siblings


def flattened(function: Function) -> tuple[Function, int] | None:
    """The same ops on vectors whose length is a last parameter, and that length.

    It must work element by element, on scalars and on tensors of one static shape.
    """
    if not all(map(_is_elementwise, function.ops)):
        return None
    outer = [_content(value.type) for value in (*function.parameters, *function.results)]
    inner = [value.type for op in function.ops for value in op.results]
    found = {t.shape for t in outer if t.shape} | {t.shape for t in inner if not _is_one(t)}
    if len(found) != 1 or any(type_.dtype.is_handle for type_ in outer):
        return None
    length = shapes.static_size(found.pop())
    if length is None or length < 2:
        return None
    flat = Function(function.name, [*(_flat(v.type) for v in function.parameters), INDEX])
    flat.argument_count = function.argument_count
    renaming = dict(zip(function.parameters, flat.parameters, strict=False))
    for op in function.ops:
        copy = Op(op.primitive, [renaming[value] for value in op.operands], op.attrs, op.site)
        copy.results = [Value(_flat(value.type), flat, copy) for value in op.results]
        if op.primitive in (Reshape, Broadcast):
            shape = copy.results[0].type.shape
            copy.attrs = {"shape": shape}
            copy.operands += flat.parameters[-1:] if shape else []
        flat.ops.append(copy)
        renaming.update(zip(op.results, copy.results, strict=True))
    flat.results = [renaming[value] for value in function.results]
    return flat, length


def _is_elementwise(op: Op) -> bool:
    if op.primitive is Constant:
        return op.results[0].type.shape == ()
    if op.primitive in (Reshape, Broadcast):
        return len(op.operands) == 1 and _is_one(op.operands[0].type)
    return op.primitive in (Read, Write, Siblings) or type(op.primitive).lower is Pointwise.lower


def _is_one(type_: TensorType) -> bool:
    return shapes.static_size(type_.shape) == 1


def _content(type_: TensorType) -> TensorType:
    is_plain_variable = role_of(type_.dtype) == VARIABLE and len(contents_of(type_.dtype)) == 1
    return contents_of(type_.dtype)[0] if is_plain_variable else type_


def _flat(type_: TensorType) -> TensorType:
    if role_of(type_.dtype) == VARIABLE:
        return TensorType(handle(VARIABLE, [_flat(_content(type_))]))
    return TensorType(type_.dtype, () if _is_one(type_) else (None,))
