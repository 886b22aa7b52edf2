"""Which values of staged control flow need a cotangent, found before any is made."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from headrace._src.autodiff.steps import Key, has_cotangent, is_differentiable, is_variable, key_of
from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.ir.nodes import Op, Region, Value
from headrace._src.ir.types import contents_of
from headrace._src.prims.cells import Read
from headrace._src.prims.control import If, While
from headrace._src.prims.indexing import Gather


def _mark(marked: set[Key], causes: Sequence[Value], effects: Sequence[Value]) -> None:
    """Marks each effect whose cause, at the same place, is marked."""
    for cause, effect in zip(causes, effects, strict=True):
        if has_cotangent(effect.type.dtype) and key_of(cause) in marked:
            marked.add(key_of(effect))


def _mark_all(marked: set[Key], causes: Sequence[Value], effects: Sequence[Value]) -> None:
    if any(key_of(cause) in marked for cause in causes):
        marked.update(key_of(effect) for effect in effects if has_cotangent(effect.type.dtype))


def spread_forward(op: Op, active: set[Key], hidden: Collection[Op]) -> None:
    """Adds the values of an op, inner ones too, that depend on those in `active`."""

    def through(region: Region) -> None:
        for inner in region.ops:
            spread_forward(inner, active, hidden)

    if op in hidden or not is_differentiable(op.primitive):
        return
    if op.primitive is While:
        body, size = op.attrs["body"], -1
        _mark(active, op.operands, body.parameters)
        while size != len(active):
            size = len(active)
            through(body)
            _mark(active, body.results, body.parameters)
        _mark(active, body.parameters, op.results)
    elif op.primitive.regions:
        for region in op.regions:
            through(region)
            _mark(active, region.results, op.results)
    else:
        _mark_all(active, op.operands, op.results)


def spread_backward(op: Op, useful: set[Key], hidden: Collection[Op]) -> None:
    """Adds the inputs and inner values of an op that those in `useful` depend on."""

    def through(region: Region) -> None:
        for inner in reversed(region.ops):
            spread_backward(inner, useful, hidden)

    if op in hidden or not is_differentiable(op.primitive):
        return
    if op.primitive is While:
        body, size = op.attrs["body"], -1
        _mark(useful, op.results, body.parameters)
        while size != len(useful):
            size = len(useful)
            _mark(useful, body.parameters, body.results)
            through(body)
        _mark(useful, body.parameters, op.operands)
    elif op.primitive.regions:
        for region in op.regions:
            _mark(useful, op.results, region.results)
            through(region)
    else:
        _mark_all(useful, op.results, op.operands)


def surely_used(op: Op) -> set[Key]:
    """The inputs that an op uses whichever way its branches go."""
    if not op.regions:
        return set(map(key_of, op.operands))
    inside = [set().union(*map(surely_used, region.ops)) for region in op.regions]
    return set.intersection(*inside) if op.primitive is If else set().union(*inside)


def row_index_dtype(op: Op, handle: Value) -> DType | None:
    """If an op's regions only gather rows from a Variable, a dtype that holds their indices."""
    if not is_variable(handle.type):
        return None
    shape = contents_of(handle.type.dtype)[0].shape
    if not shape or not shapes.is_static(shape[1:]):
        return None
    whole, found = {key_of(handle)}, set()
    for inner in (inner for region in op.regions for inner in region.walk()):
        if whole.isdisjoint(map(key_of, inner.operands)) or not is_differentiable(inner.primitive):
            continue
        if inner.primitive is Read:
            whole.add(key_of(inner.results[0]))
        elif inner.primitive is Gather and len(inner.operands) == 2 and not inner.attrs["axis"]:
            found.add(inner.operands[1].type.dtype)
        else:
            return None
    nested = [region for outer in op.regions for inner in outer.walk() for region in inner.regions]
    if any(key_of(v) in whole for region in (*op.regions, *nested) for v in region.results):
        return None
    return found.pop() if len(found) == 1 else dtypes.int64
