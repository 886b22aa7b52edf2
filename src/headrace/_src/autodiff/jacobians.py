"""Jacobians: one gradient for each element of the target, many of them at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.autodiff.cotangents import dims_like
from headrace._src.autodiff.row_loops import RowShape, stack_rows
from headrace._src.autodiff.steps import cotangent_type
from headrace._src.autodiff.vectorizing import RowFunction, Rows
from headrace._src.ir.types import INDEX
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import cast
from headrace._src.tensor.shaping import Dim, dim_tensor
from headrace._src.tensor.trace import current

# Gives the gradient for each source, or None, from weights for the target's elements.
Pullback = Callable[[Tensor], Sequence[Any]]

_AT_ONCE = 256  # Each value of the backward pass is held this many times over.
_FEW = 4  # Eagerly, so few gradients take less time than tracing one.


def stacked_gradients(
    pull_back: Pullback,
    target: Tensor,
    batch_rank: int,
    primals: Sequence[Tensor],
    at_once: int | None = None,
) -> list[Tensor | None]:
    """For each source, its gradients in a stack: one for each element of a target's example."""
    dims, most = dims_like(target), _AT_ONCE if at_once is None else at_once
    if most < 1:
        raise ValueError(f"`parallel_iterations` must be positive, and is {most}.")
    count, rows = shaping.product(dims[batch_rank:]), [*map(RowShape.of_cotangent, primals)]

    def gradients(place: Dim) -> Sequence[Any]:
        one_hot = cast(shaping.iota(count) == place, cotangent_type(target._type).dtype)
        return pull_back(shaping.broadcast(shaping.reshape(one_hot, dims[batch_rank:]), dims))

    if current.trace is None and (most == 1 or count <= _FEW):
        # With no elements, one gradient still shows which sources are connected.
        return [x if x is None else x[:count] for x in stack_rows(gradients, max(count, 1), rows)]
    if most == 1:
        return stack_rows(gradients, count, rows)
    function = RowFunction(gradients, [INDEX], rows)
    if type(count) is int and count <= most:
        return function([Rows(shaping.iota(count), True)], count)
    # The last group may run past the end, where it does the last element again.
    groups = (count + (most - 1)) // most
    size = -(-count // shaping.at_least(groups, 1))

    def of_group(group: Dim) -> list[Any]:
        places = shaping.clamp(shaping.iota(size) + group * size, 0, dim_tensor(count - 1))
        return function([Rows(places, True)], size)

    stacks = stack_rows(of_group, groups, [RowShape([size, *row.dims], row.dtype) for row in rows])
    return [
        x
        if x is None
        else shaping.block(shaping.reshape(x, [groups * size, *row.dims]), [0], [count])
        for x, row in zip(stacks, rows, strict=True)
    ]
