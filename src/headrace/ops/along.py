"""The axes that a reduction, running total or sort works along."""

from __future__ import annotations

from typing import NamedTuple

from headrace.core import shapes
from headrace.core.errors import ShapeError, StagingError
from headrace.core.sites import explained
from headrace.ops.shapes import reshape as reshape_with_rest
from headrace.tensor.box import Tensor, TensorLike
from headrace.tensor.checks import check
from headrace.tensor.shaping import Dim, dims_of, product, rank_of, reshape, to_dim, to_dims
from headrace.tensor.subscripts import choose


class Along(NamedTuple):
    """A tensor and sorted axes of it.

    An axis that is only known at run time becomes the middle one of three: `x` is then a view,
    and `chosen` is the user's axis among the user's `dims`.
    """

    x: Tensor
    axes: tuple[int, ...]
    chosen: Dim = None
    dims: tuple[Dim, ...] = ()

    def kept(self, result: Tensor) -> Tensor:
        """A reduction of `x` in the shape that broadcasts against it."""
        dims = dims_of(self.x)
        return reshape(result, [1 if axis in self.axes else dim for axis, dim in enumerate(dims)])

    def reduced(self, result: Tensor, keepdims: bool) -> Tensor:
        """A reduction of `x` in the shape that the user asked for."""
        if self.chosen is None:
            return self.kept(result) if keepdims else result
        if keepdims:
            return reshape(
                result, [choose(self.chosen == n, 1, d) for n, d in enumerate(self.dims)]
            )
        pairs = enumerate(zip(self.dims, self.dims[1:], strict=False))
        return reshape(result, [choose(self.chosen > n, dim, after) for n, (dim, after) in pairs])

    def whole(self, result: Tensor) -> Tensor:
        """A tensor of the shape of `x` in the shape of the user's."""
        return result if self.chosen is None else reshape(result, self.dims)


def along_axis(x: Tensor, axis: TensorLike) -> Along:
    axis, rank = to_dim(axis), rank_of(x)
    if type(axis) is int:
        return Along(x, (shapes.normalize_axis(axis, rank),))
    text = f"Axis {{}} is out of range for a tensor of rank {rank}."
    check((axis >= -rank) & (axis < rank), text, axis)
    chosen, dims = axis % max(rank, 1), dims_of(x)
    parts = [
        product(choose(is_in_part(n), dim, 1) for n, dim in enumerate(dims))
        for is_in_part in (chosen.__gt__, chosen.__eq__, chosen.__lt__)
    ]
    return Along(reshape(x, parts), (1,), chosen, tuple(dims))


def along_axes(x: Tensor, axis: TensorLike, keepdims: bool) -> Along:
    """`axis` is one, several, or None for all."""
    if axis is None:
        if x._value.shape is None and not keepdims:
            x = reshape_with_rest(x, [-1])
        return Along(x, tuple(range(rank_of(x))))
    named = [axis] if type(axis) is int else to_dims(axis)
    if len(named) == 1:
        return along_axis(x, named[0])
    if any(type(each) is not int for each in named):
        raise StagingError(
            explained(
                "Several axes to reduce must be known while tracing, and these are computed.",
                "Pass them as Python ints, or reduce one at a time with `keepdims=True`.",
            )
        )
    axes = sorted(shapes.normalize_axis(each, rank_of(x)) for each in named)
    if len(set(axes)) < len(axes):
        raise ShapeError(f"An axis to reduce is named twice, in {named}.")
    return Along(x, tuple(axes))
