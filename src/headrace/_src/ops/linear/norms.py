"""Norms of vectors and matrices."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

from headrace._src.core import shapes
from headrace._src.core.sites import public
from headrace._src.ops.axes import Along
from headrace._src.ops.complex_parts import real
from headrace._src.ops.elementwise import conjugate, maximum, rsqrt, select, sqrt
from headrace._src.ops.hot_ops import compiled_when_hot
from headrace._src.ops.linear.decompositions import svd
from headrace._src.ops.reductions import reduce_max, reduce_sum, widened
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert


def _sum_of_squares(x: Tensor, axis: TensorLike, keepdims: bool = False) -> Tensor:
    return reduce_sum(real(x * conjugate(x)) if x._dtype.is_complex else x * x, axis, keepdims)


def _euclidean_norm(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    x._type.require("fc", "norm")
    squares = _sum_of_squares(x, axes)
    # The root has an infinite slope at 0, where the norm's gradient is to be 0.
    is_zero = squares == 0
    return select(is_zero, 0, sqrt(select(is_zero, 1, squares)))


def _vector_norm(x: Tensor, order: Any, axes: tuple[int, ...]) -> Tensor:
    if order in ("euclidean", 2):
        return _euclidean_norm(x, axes)
    if not isinstance(order, Real) or order <= 0:
        raise ValueError(f"The `ord` of a vector norm must be positive, and is {order!r}.")
    if order == 1:
        return reduce_sum(abs(x), axes)
    if order == math.inf:
        return reduce_max(abs(x), axes)
    return reduce_sum(abs(x) ** order, axes) ** (1 / order)


def _matrix_norm(x: Tensor, order: Any, axes: tuple[int, ...]) -> Tensor:
    if order in ("euclidean", "fro"):
        return _euclidean_norm(x, axes)
    others = [axis for axis in range(shaping.rank_of(x)) if axis not in axes]
    matrices = shaping.transpose(x, [*others, *axes])
    if order == 2:
        return reduce_max(svd(matrices, compute_uv=False), -1)
    if order not in (1, math.inf):
        raise ValueError(f'The `ord` of a matrix norm must be "fro", 1, 2 or inf, not {order!r}.')
    return reduce_max(reduce_sum(abs(matrices), -2 if order == 1 else -1), -1)


@public
@compiled_when_hot
def norm(
    tensor: TensorLike,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
) -> Tensor:
    """The norm of the whole tensor, of the vectors along an axis, or of the matrices along two."""
    x = convert(tensor)
    rank = shaping.rank_of(x)
    if isinstance(axis, list | tuple) and len(axis) == 2:
        axes = tuple(shapes.normalize_axis(each, rank) for each in axis)
        if axes[0] == axes[1]:
            raise ValueError(f"The two axes of a matrix norm must differ, and are {axis}.")
        result = _matrix_norm(widened(x), ord, axes)
    else:
        axes = tuple(range(rank)) if axis is None else (shaping.to_axis(axis, rank),)
        result = _vector_norm(widened(x), ord, axes)
    result = cast(result, x._dtype)
    return Along(x, axes).kept(result) if keepdims else result


@public
@compiled_when_hot
def normalize(
    tensor: TensorLike, ord: Any = "euclidean", axis: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """Returns `tensor` divided by its `norm`, and that norm with its axes kept."""
    x = convert(tensor)
    size = norm(x, ord, axis, keepdims=True)
    return x / size, size


@public
@compiled_when_hot
def l2_normalize(
    x: TensorLike,
    axis: TensorLike = None,
    epsilon: TensorLike = 1e-12,
    name: str | None = None,
    dim: TensorLike = None,
) -> Tensor:
    """Returns `x / sqrt(max(reduce_sum(x ** 2, axis), epsilon))`. `dim` is another `axis`."""
    if axis is not None and dim is not None:
        raise ValueError("Give only one of `axis` and `dim`.")
    x = convert(x)
    wide = widened(x)
    squares = _sum_of_squares(wide, dim if axis is None else axis, keepdims=True)
    floor = cast(convert(epsilon, hint=squares._dtype), squares._dtype)
    return cast(wide * cast(rsqrt(maximum(squares, floor)), wide._dtype), x._dtype)
