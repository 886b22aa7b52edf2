"""Pooling: the largest or the mean of each window."""

from __future__ import annotations

import math
from typing import Any

from headrace._src.core.errors import ShapeError, UnimplementedError
from headrace._src.core.sites import public
from headrace._src.ops.neural.geometry import Format, is_unpadded, padded
from headrace._src.ops.reductions import widened
from headrace._src.prims.reductions import identity
from headrace._src.prims.windows import Pool, Slide
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import dims_of, rank_of


def _maximum(
    x: Tensor, window: tuple[int, ...], slide: Slide, padding: Any, form: Format
) -> Tensor:
    margins = form.margins(padding, dims_of(x)[1:-1], window, slide)
    x._type.require("iuf", "max_pool")
    x = padded(x, margins, identity("max", x._dtype))
    return bind(Pool, x, window=window, slide=slide, kind="max")


def _mean(x: Tensor, window: tuple[int, ...], slide: Slide, padding: Any, form: Format) -> Tensor:
    def sums(values: Tensor) -> Tensor:
        return bind(Pool, padded(values, margins), window=window, slide=slide, kind="sum")

    x._type.require("f", "avg_pool")
    wide, space = widened(x), dims_of(x)[1:-1]
    margins = form.margins(padding, space, window, slide)
    if is_unpadded(margins):
        return cast(sums(wide) / math.prod(window), x._dtype)
    ones = shaping.broadcast(convert(1, wide._dtype), [1, *space, 1])
    return cast(sums(wide) / sums(ones), x._dtype)


def _pool(
    combine: Any,
    rank: int | None,
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None,
    dilations: Any = None,
) -> Tensor:
    x = convert(input)
    form = Format.of(data_format, rank or rank_of(x) - 2)
    x = form.to_channels_last(x)
    window, steps = form.for_every_axis(ksize, "ksize"), form.for_every_axis(strides, "strides")
    if (window[0], steps[0]) != (1, 1):
        raise UnimplementedError("Pooling across the batch is not supported.")
    spacing = form.for_space(dilations, "dilations")
    if (window[-1], steps[-1]) == (1, 1):
        result = combine(x, tuple(window[1:-1]), Slide(tuple(steps[1:-1]), spacing), padding, form)
    else:  # The channels are one more axis for the windows to slide along.
        x, slide = shaping.expand(x, rank_of(x)), Slide(tuple(steps[1:]), (*spacing, 1))
        result = combine(x, tuple(window[1:]), slide, padding, Format(form.rank + 1, False))[..., 0]
    return form.from_channels_last(result)


@public
def pool(
    input: TensorLike,
    window_shape: Any,
    pooling_type: str,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`max_pool` or `avg_pool`, as `pooling_type` is "MAX" or "AVG". Windows may be dilated."""
    if pooling_type not in ("MAX", "AVG"):
        raise ShapeError(f'`pooling_type` must be "MAX" or "AVG", and is {pooling_type!r}.')
    combine = _maximum if pooling_type == "MAX" else _mean
    return _pool(combine, None, input, window_shape, strides, padding, data_format, dilations)


@public
def max_pool(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The largest of each window. The gradient goes to the first of equals."""
    return _pool(_maximum, None, input, ksize, strides, padding, data_format)


@public
def max_pool1d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NWC",
    name: str | None = None,
) -> Tensor:
    """`max_pool` along one axis."""
    return _pool(_maximum, 1, input, ksize, strides, padding, data_format)


@public
def max_pool2d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    name: str | None = None,
) -> Tensor:
    """`max_pool` along two axes."""
    return _pool(_maximum, 2, input, ksize, strides, padding, data_format)


@public
def max_pool3d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """`max_pool` along three axes."""
    return _pool(_maximum, 3, input, ksize, strides, padding, data_format)


@public
def avg_pool(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The mean of each window, in which padding does not count."""
    return _pool(_mean, None, input, ksize, strides, padding, data_format)


@public
def avg_pool1d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NWC",
    name: str | None = None,
) -> Tensor:
    """`avg_pool` along one axis."""
    return _pool(_mean, 1, input, ksize, strides, padding, data_format)


@public
def avg_pool2d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    name: str | None = None,
) -> Tensor:
    """`avg_pool` along two axes."""
    return _pool(_mean, 2, input, ksize, strides, padding, data_format)


@public
def avg_pool3d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """`avg_pool` along three axes."""
    return _pool(_mean, 3, input, ksize, strides, padding, data_format)
