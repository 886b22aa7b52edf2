"""Shifting and scaling activations, and the statistics for that."""

from __future__ import annotations

import itertools

from headrace._src.autodiff.overrides import stop_gradient
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import divide_no_nan, rsqrt, square
from headrace._src.ops.hot_ops import compiled_when_hot
from headrace._src.ops.linear.products import require_same_dim
from headrace._src.ops.reductions import reduce_mean, reduce_sum, widened
from headrace._src.ops.versions import instead, ragged_ops
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert, convert_alike
from headrace._src.tensor.shaping import dims_of, rank_of


@public
def bias_add(
    value: TensorLike, bias: TensorLike, data_format: str | None = None, name: str | None = None
) -> Tensor:
    """Adds a vector along the channel axis: the last, or the second for a format "NC..."."""
    x, vector = convert_alike(value, bias)
    is_first = data_format is not None and data_format.startswith("NC")
    if data_format is not None and not is_first and data_format[:1] + data_format[-1:] != "NC":
        raise ValueError(f'`data_format` must be "N...C" or "NC...", and is {data_format!r}.')
    rank = rank_of(x)
    if rank < 2 or rank_of(vector) != 1:
        raise ShapeError(
            f"`bias_add` needs a rank of 2 or more and a vector, not {x.shape} and {vector.shape}."
        )
    channels = dims_of(x)[1 if is_first else -1]
    require_same_dim(channels, dims_of(vector)[0], "There must be one bias for each channel")
    return x + (shaping.along(vector, 1, rank) if is_first else vector)


@public(ragged=instead(ragged_ops.reductions.moments))
@compiled_when_hot
def moments(
    x: TensorLike,
    axes: TensorLike,
    shift: TensorLike = None,
    keepdims: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and the variance along `axes`. With two passes, they need no `shift`."""
    x = convert(x)
    wide = widened(x)
    mean = reduce_mean(wide, axes, keepdims=True)
    # The variance is least at the mean, so no gradient is lost.
    variance = reduce_mean(square(wide - stop_gradient(mean)), axes, keepdims)
    if not keepdims:
        mean = shaping.reshape(mean, dims_of(variance))
    return cast(mean, x._dtype), cast(variance, x._dtype)


@public
@compiled_when_hot
def weighted_moments(
    x: TensorLike,
    axes: TensorLike,
    frequency_weights: TensorLike,
    keepdims: bool = False,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:
    """As `moments`, with each element counted as often as its weight says."""
    x = convert(x)
    wide = widened(x)
    weights = shaping.broadcast(cast(convert(frequency_weights), wide._dtype), dims_of(x))
    total = reduce_sum(weights, axes, keepdims=True)
    mean = divide_no_nan(reduce_sum(weights * wide, axes, keepdims=True), total)
    spread = reduce_sum(weights * square(wide - mean), axes, keepdims)
    mean, total = (shaping.reshape(each, dims_of(spread)) for each in (mean, total))
    return cast(mean, x._dtype), cast(divide_no_nan(spread, total), x._dtype)


def _cross(a: Tensor, b: Tensor) -> bool:
    """Whether each is broadcast along the other, as in layer normalization."""
    first, second = a._value.shape, b._value.shape
    if not first or not second:
        return False
    pairs = list(itertools.zip_longest(reversed(first), reversed(second), fillvalue=1))
    return any(m == 1 != n for m, n in pairs) and any(n == 1 != m for m, n in pairs)


@public
@compiled_when_hot
def batch_normalization(
    x: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    offset: TensorLike,
    scale: TensorLike,
    variance_epsilon: TensorLike,
    name: str | None = None,
) -> Tensor:
    """Returns `scale * (x - mean) / sqrt(variance + epsilon) + offset`.

    `scale` and `offset` may be None.
    """
    x = convert(x)
    factor = rsqrt(convert(variance, hint=x._dtype) + variance_epsilon)
    if scale is not None:
        scale = convert(scale, hint=factor._dtype)
        if factor._dtype is x._dtype and not x._dtype.is_half and _cross(factor, scale):
            result = (x - mean) * factor * scale
            return result if offset is None else result + offset
        factor = factor * scale
    shift = -(factor * mean) if offset is None else offset - factor * mean
    return x * cast(factor, x._dtype) + cast(shift, x._dtype)
