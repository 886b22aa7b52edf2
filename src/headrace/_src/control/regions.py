"""Branches and loops over flat lists of tensors, which the rest of staging builds on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.ir.nodes import Op, Region
from headrace._src.ir.types import TensorType
from headrace._src.prims.control import If, While
from headrace._src.prims.layout import Constant
from headrace._src.tensor.binding import bind, value_of
from headrace._src.tensor.box import Tensor, staged
from headrace._src.tensor.trace import Trace, current

Tensors = Sequence[Tensor]


def active_trace() -> Trace:
    assert current.trace is not None, "only a trace can stage control flow"
    return current.trace


def known(value: Any) -> Any:
    """A tensor's array if every run would compute just that, and otherwise None."""
    trace = current.trace
    if trace is None:
        return value._concrete("a Python value")
    return value._value if trace.is_literal(value._value) else None


def traced(function: Callable[..., Tensors], types: Sequence[TensorType] = ()) -> Region:
    region = Region(types)
    with active_trace().inside(region):
        region.results = [value_of(x) for x in function(*map(staged, region.parameters))]
    return region


def either(test: Tensor, then: Callable[[], Tensors], otherwise: Callable[[], Tensors]) -> Tensors:
    decided = known(test)
    if decided is not None:
        return then() if decided else otherwise()
    return bind(If, test, then=traced(then), otherwise=traced(otherwise))


def repeat(
    test: Callable[..., Tensor],
    step: Callable[..., Tensors],
    start: Tensors,
    types: Sequence[TensorType],
) -> Tensors:
    """Replaces tensors of `types` by `step(*tensors)` while `test(*tensors)`."""
    if current.trace is None:
        while test(*start):
            start = step(*start)
        return start
    condition = traced(lambda *values: [test(*values)], types)
    return bind(While, *start, condition=condition, body=traced(step, types))


def split_off(region: Region, start: int) -> Region:
    """Moves the ops from `start` on into a new region. Constants stay, as the trace reuses them."""
    moved = Region()
    kept: list[Op] = []
    for op in region.ops[start:]:
        (kept if op.primitive is Constant else moved.ops).append(op)
    region.ops[start:] = kept
    for op in moved.ops:
        for value in op.results:
            value.region = moved
    return moved
