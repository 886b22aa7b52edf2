"""The axes that a reduction, running total or sort works along."""

from __future__ import annotations

import functools
import itertools
import operator
from typing import NamedTuple

from headrace._src.core import shapes
from headrace._src.core.errors import ShapeError
from headrace._src.ops.shapes import reshape as reshape_with_rest
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check, check_shape
from headrace._src.tensor.shaping import Dim, dims_of, product, rank_of, reshape, to_dim, to_dims
from headrace._src.tensor.subscripts import choose


class Along(NamedTuple):
    """A tensor and sorted axes of it.

    An axis that is only known at run time becomes the middle one of three: `x` is then a view,
    and `chosen` is the user's axis among the user's `dims`. With several such axes, each of the
    user's becomes two, of which the second is reduced, and `remaining` has the others' dimensions.
    """

    x: Tensor
    axes: tuple[int, ...]
    chosen: Dim = None
    dims: tuple[Dim, ...] = ()
    remaining: tuple[Dim, ...] | None = None

    def kept(self, result: Tensor) -> Tensor:
        """A reduction of `x` in the shape that broadcasts against it."""
        dims = dims_of(self.x)
        return reshape(result, [1 if axis in self.axes else dim for axis, dim in enumerate(dims)])

    def reduced(self, result: Tensor, keepdims: bool) -> Tensor:
        """A reduction of `x` in the shape that the user asked for."""
        if self.remaining is not None:
            return result if keepdims else reshape(result, self.remaining)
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


def _from_the_front(axis: Dim, rank: int) -> Dim:
    if type(axis) is int:
        return shapes.normalize_axis(axis, rank)
    text = f"Axis {{}} is out of range for a tensor of rank {rank}."
    check((axis >= -rank) & (axis < rank), text, axis)
    return axis % max(rank, 1)


def along_axis(x: Tensor, axis: TensorLike) -> Along:
    axis, rank = to_dim(axis), rank_of(x)
    if type(axis) is int:
        return Along(x, (shapes.normalize_axis(axis, rank),))
    chosen, dims = _from_the_front(axis, rank), dims_of(x)
    parts = [
        product(choose(is_in_part(n), dim, 1) for n, dim in enumerate(dims))
        for is_in_part in (chosen.__gt__, chosen.__eq__, chosen.__lt__)
    ]
    return Along(reshape(x, parts), (1,), chosen, tuple(dims))


def _along_computed(x: Tensor, named: list[Dim]) -> Along:
    dims = dims_of(x)
    axes = [_from_the_front(axis, len(dims)) for axis in named]
    for first, second in itertools.combinations(axes, 2):
        check_shape(first != second, "Axis {} is named twice among those to reduce.", first)
    halves: list[Dim] = []
    remaining: list[Dim] = [1] * (len(dims) - len(axes))
    place: Dim = 0  # That of the next axis to be kept.
    for n, dim in enumerate(dims):
        is_kept = functools.reduce(operator.and_, [axis != n for axis in axes])
        halves += [choose(is_kept, dim, 1), choose(is_kept, 1, dim)]
        remaining = [choose(is_kept & (place == k), dim, old) for k, old in enumerate(remaining)]
        place = place + choose(is_kept, 1, 0)
    return Along(reshape(x, halves), tuple(range(1, len(halves), 2)), remaining=tuple(remaining))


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
        return _along_computed(x, named)
    axes = sorted(shapes.normalize_axis(each, rank_of(x)) for each in named)
    if len(set(axes)) < len(axes):
        raise ShapeError(f"An axis to reduce is named twice, in {named}.")
    return Along(x, tuple(axes))
