"""Checks that a function is well formed."""

from __future__ import annotations

from headrace._src.core import shapes
from headrace._src.core.errors import InternalError, OpError
from headrace._src.ir.nodes import Function, Region, Value


def verify(function: Function) -> None:
    """Raises unless each value is defined before its uses and has the type that its rule gives."""
    _verify_region(function, set(), function.name)


def _verify_region(region: Region, outer: set[Value], where: str) -> None:
    visible = outer | set(region.parameters)
    for op in region.ops:
        here = f"{where}/{op.primitive}"
        if not visible.issuperset(op.operands):
            raise InternalError(f"{here} uses a value that is not defined there.")
        for inner in op.regions:
            _verify_region(inner, visible, here)
        try:
            expected = op.primitive.result_types([v.type for v in op.operands], op.attrs)
        except OpError as error:
            raise InternalError(f"{here} is ill-typed: {error}") from None
        found = [value.type for value in op.results]
        if len(expected) != len(found) or not all(
            a.dtype is b.dtype and shapes.are_compatible(a.shape, b.shape)
            for a, b in zip(expected, found, strict=True)
        ):
            raise InternalError(f"{here} should give {list(map(str, expected))}, not {found}.")
        if any(value.region is not region or value.op is not op for value in op.results):
            raise InternalError(f"{here} has a result that belongs elsewhere.")
        visible.update(op.results)
    if not visible.issuperset(region.results):
        raise InternalError(f"{where} yields a value that is not defined there.")
