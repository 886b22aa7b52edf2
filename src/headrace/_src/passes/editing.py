"""What the passes that look for patterns share: matching ops, and putting others in their place."""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.ir.nodes import Op, Region, Value
from headrace._src.ir.primitive import AnyPrimitive
from headrace._src.prims.layout import Constant, Dimension, Reshape


def maker(value: Value, *primitives: AnyPrimitive) -> Op | None:
    """The op that gives the value, if it is of one of the primitives."""
    return value.op if value.op is not None and value.op.primitive in primitives else None


def number_in(value: Value) -> Any:
    """That of a scalar constant, or None."""
    op = maker(value, Constant)
    return op.attrs["value"].item() if op and value.shape == () else None


def is_row(value: Value, columns: Sequence[int | None]) -> bool:
    """Whether its shape is `columns`, after any number of ones."""
    shape = value.shape
    return shape is not None and shape == (*[1] * (len(shape) - len(columns)), *columns)


def users_in(function: Region) -> dict[Value, list[Op | None]]:
    """None stands for a region that yields the value."""
    users: dict[Value, list[Op | None]] = collections.defaultdict(list)
    for region in (function, *(inner for op in function.walk() for inner in op.regions)):
        for op in region.ops:
            for value in op.operands:
                users[value].append(op)
        for value in region.results:
            users[value].append(None)
    return users


class Builder:
    """Appends to a region, with the site of the op that is being replaced."""

    def __init__(self, region: Region, op: Op) -> None:
        self.region, self._site = region, op.site

    def __call__(self, primitive: AnyPrimitive, *operands: Value, **attrs: Any) -> Any:
        results = self.region.add(primitive, operands, attrs, self._site)
        return results if primitive.multiple_results else results[0]

    def constant(self, number: Any, dtype: Any) -> Value:
        return self.region.add(Constant, [], {"value": np.array(number, dtype.numpy)})[0]

    def dims(self, x: Value) -> list[Any]:
        return [self(Dimension, x, axis=n) if d is None else d for n, d in enumerate(x.shape)]

    def reshape(self, x: Value, dims: Sequence[Any]) -> Value:
        shape = tuple(dim if isinstance(dim, int) else None for dim in dims)
        sizes = [dim for dim in dims if not isinstance(dim, int)]
        return self.region.add(Reshape, [x, *sizes], {"shape": shape}, self._site)[0]


def rewrite(function: Region, rule: Callable[[Builder, Op], Sequence[Value] | None]) -> bool:
    """Offers each op, with its new operands, to a rule that may give values for its results.

    Such an op is then left out. Returns whether any was.
    """
    renaming: dict[Value, Value] = {}

    def visit(region: Region) -> None:
        ops, region.ops = region.ops, []
        for op in ops:
            op.operands = [renaming.get(value, value) for value in op.operands]
            for inner in op.regions:
                visit(inner)
            results = rule(Builder(region, op), op)
            if results is None:
                region.ops.append(op)
            else:
                renaming.update(zip(op.results, results, strict=True))
        region.results = [renaming.get(value, value) for value in region.results]

    visit(function)
    return bool(renaming)
