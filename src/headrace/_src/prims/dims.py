"""Dimensions that may be known only at run time.

A primitive takes them as a tuple attribute with a None for each, and an int64 scalar operand for
each None. In a lowering, a dimension is a Python int or a kernel value; two that are the same
object are known to be equal.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from headrace._src.core import shapes
from headrace._src.core.errors import ShapeError
from headrace._src.ir.nodes import Effect, Op
from headrace._src.prims.interfaces import Lowering

Dim = Any


def fill(static: Iterable[int | None], dynamic: Iterator[Any]) -> list[Any]:
    """Replaces each None by the next of `dynamic`."""
    return [next(dynamic) if dim is None else dim for dim in static]


def split(dims: Sequence[Dim]) -> tuple[shapes.Shape, list[Dim]]:
    """The attribute and the operands that `fill` makes `dims` of."""
    static = tuple(dim if isinstance(dim, int) else None for dim in dims)
    return static, [dim for dim in dims if not isinstance(dim, int)]


def evaluated(arrays: Iterable[Any]) -> Iterator[int]:
    return (int(array) for array in arrays)


def lowered(scalars: Iterable[Any]) -> Iterator[Dim]:
    return (scalar.as_dim() for scalar in scalars)


def same(a: Dim, b: Dim) -> bool:
    """Whether two lowered dimensions are known to be equal."""
    return a is b or (isinstance(a, int) and isinstance(b, int) and a == b)


def all_same(a: Sequence[Dim], b: Sequence[Dim]) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


def require_equal(k: Lowering, a: Dim, b: Dim, what: str) -> Dim:
    """Checks at run time that two dimensions agree, and returns the better known."""
    if not same(a, b):
        k.check(a == b, what + ": {} vs. {}.", a, b, error=ShapeError)
    return a if isinstance(a, int) else b


def broadcast(k: Lowering, *operands: Sequence[Dim]) -> list[Dim]:
    """The dimensions that operands broadcast to, checked at run time."""
    result: list[Dim] = [1] * max(map(len, operands), default=0)
    for dims in operands:
        for axis, dim in enumerate(dims, len(result) - len(dims)):
            known = result[axis]
            if same(known, 1):
                result[axis] = dim
            elif not same(dim, 1) and not same(dim, known):
                fits = (dim == known) | (dim == 1) | (known == 1)
                text = "Incompatible shapes: dimension {} vs. {}."
                k.check(fits, text, known, dim, error=ShapeError)
                if isinstance(dim, int):
                    result[axis] = dim
                elif not isinstance(known, int):
                    result[axis] = (dim == 1).select(known, dim)
    return result


def raises_unless_static(op: Op) -> Effect:
    """The effects of an op that only shapes can make fail."""
    for value in op.operands + op.results:
        shape = value.type.shape
        if shape is None or None in shape:
            return Effect.RAISES
    return Effect.NONE
