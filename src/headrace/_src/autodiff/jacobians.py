"""Jacobians: one gradient for each element of the target."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.autodiff.cotangents import dims_like
from headrace._src.autodiff.steps import cotangent_type
from headrace._src.control import regions
from headrace._src.ir.types import INDEX
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim, dim_tensor
from headrace._src.tensor.trace import current

# Gives the gradient for each source, or None, from weights for the target's elements.
Pullback = Callable[[Tensor], Sequence[Any]]


def stacked_gradients(
    pull_back: Pullback, target: Tensor, batch_rank: int, primals: Sequence[Tensor]
) -> list[Tensor | None]:
    """For each source, its gradients in a stack: one for each element of a target's example."""
    dims = dims_like(target)
    count = shaping.product(dims[batch_rank:])

    def gradients(place: Dim) -> list[Tensor | None]:
        one_hot = cast(shaping.iota(count) == place, cotangent_type(target._type).dtype)
        weights = shaping.broadcast(shaping.reshape(one_hot, dims[batch_rank:]), dims)
        return [None if found is None else convert(found) for found in pull_back(weights)]

    if current.trace is not None:
        return _in_a_staged_loop(gradients, count, primals)
    # With no elements, one gradient still shows which sources are connected.
    columns = zip(*map(gradients, range(max(count, 1))), strict=True)
    return [None if column[0] is None else shaping.stack(column)[:count] for column in columns]


def _in_a_staged_loop(
    gradients: Callable[[Dim], list[Tensor | None]], count: Dim, primals: Sequence[Tensor]
) -> list[Tensor | None]:
    connected: list[bool] = []

    def step(place: Tensor, *stacks: Tensor) -> list[Tensor]:
        pairs = list(zip(stacks, gradients(place), strict=True))
        connected.extend(row is not None for _, row in pairs)
        rows = [
            stack if row is None else shaping.with_row(stack, place, row) for stack, row in pairs
        ]
        return [place + 1, *rows]

    start = [shaping.zeros([count, *dims_like(x)], cotangent_type(x._type).dtype) for x in primals]
    types = [INDEX, *(stack._type for stack in start)]
    _, *stacks = regions.repeat(
        lambda place, *_: place < count, step, [dim_tensor(0), *start], types
    )
    return [stack if is_ else None for stack, is_ in zip(stacks, connected, strict=True)]
