"""Ops on neighbourhoods that are neither convolutions nor plain pools."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from headrace._src.core import dtypes
from headrace._src.core.errors import DTypeError, ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import select
from headrace._src.ops.joining import pad
from headrace._src.ops.neural.convolution import patches_of
from headrace._src.ops.neural.geometry import Format
from headrace._src.ops.operands import float32_by_default
from headrace._src.ops.reductions import argmax, reduce_max, widened
from headrace._src.prims.windows import Slide
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check_shape
from headrace._src.tensor.conversion import cast, convert, convert_alike
from headrace._src.tensor.shaping import Dim, dims_of, iota


class MaxPoolWithArgmax(NamedTuple):
    output: Tensor
    argmax: Tensor


def _winners(
    x: Tensor, offsets: Any, window: list[Dim], slide: Slide, padding: Any, form: Format
) -> tuple[Tensor, Tensor]:
    """The first largest of `x + offsets` in each window, and its pixel's number in the image."""
    _, height, width, _ = dims_of(x)

    def cells(y: Tensor) -> Tensor:
        patches = patches_of(y, window, slide, padding, form)
        *windows, _, _, channels = dims_of(patches)
        return shaping.reshape(patches, [*windows, shaping.product(window), channels])

    pixels = cells(shaping.reshape(iota(height * width) + 1, [1, height, width, 1])) - 1
    lowest = -math.inf if x.dtype.is_floating else x.dtype.min
    values = select(pixels >= 0, cells(x) + offsets, lowest)
    best = argmax(values, 3)
    is_best = shaping.along(iota(shaping.product(window)), 3, 5) == shaping.expand(best, 3)
    winner = reduce_max(select(is_best, pixels, -1), 3)
    return reduce_max(select(is_best, values, lowest), 3), winner


@public
def max_pool_with_argmax(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    output_dtype: Any = dtypes.int64,
    include_batch_in_index: bool = False,
    name: str | None = None,
) -> MaxPoolWithArgmax:
    """`max_pool2d`, and the place of each result in its flattened image, or in the whole batch."""
    if data_format != "NHWC":
        raise ShapeError(f'`data_format` must be "NHWC", and is {data_format!r}.')
    dtype, form = dtypes.as_dtype(output_dtype), Format.of(data_format, 2)
    if dtype not in (dtypes.int32, dtypes.int64):
        raise DTypeError(f"`output_dtype` must be int32 or int64, not {dtype.name}.")
    x = form.to_channels_last(convert(input))
    batch, height, width, channels = dims_of(x)
    window = list(form.for_space(ksize, "ksize"))
    largest, pixels = _winners(x, 0, window, form.slide(strides, None), padding, form)
    places = pixels * channels + iota(channels)
    if include_batch_in_index:
        places += shaping.along(iota(batch), 0, 4) * (height * width * channels)
    return MaxPoolWithArgmax(largest, cast(places, dtype))


@public
def dilation2d(
    input: TensorLike,
    filters: TensorLike,
    strides: Any,
    padding: str,
    data_format: str,
    dilations: Any,
    name: str | None = None,
) -> Tensor:
    """Greyscale dilation: the largest of each window plus `filters[height, width, channels]`."""
    form, (x, offsets) = Format.of(data_format, 2), convert_alike(input, filters)
    x, offsets = form.to_channels_last(x), shaping.fit(offsets, x._type.with_shape([None] * 3))
    (rows, columns, depth), channels = dims_of(offsets), dims_of(x)[3]
    check_shape(
        depth == channels, "The filters have {} channels, and the input {}.", depth, channels
    )
    offsets, slide = (
        shaping.reshape(offsets, [rows * columns, depth]),
        form.slide(strides, dilations),
    )
    return form.from_channels_last(_winners(x, offsets, [rows, columns], slide, padding, form)[0])


@public
def erosion2d(
    value: TensorLike,
    filters: TensorLike,
    strides: Any,
    padding: str,
    data_format: str,
    dilations: Any,
    name: str | None = None,
) -> Tensor:
    """Greyscale erosion: the least of each window less the reflected `filters`."""
    x, offsets = convert_alike(value, filters)
    return -dilation2d(-x, offsets[::-1, ::-1], strides, padding, data_format, dilations)


@public
def local_response_normalization(
    input: TensorLike,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
    name: str | None = None,
) -> Tensor:
    """Divides by `(bias + alpha * s) ** beta`, where `s` adds the squares of nearby channels."""
    given, radius = float32_by_default(input), shaping.to_int(depth_radius, "`depth_radius`")
    given._type.require("f", "local_response_normalization")
    check_shape(radius >= 0, "`depth_radius` cannot be negative, and is {}.", radius)
    x = widened(Format.of("NHWC", 2).to_channels_last(given))
    channels = dims_of(x)[3]
    radius = min(radius, channels) if type(channels) is int else radius
    squares = pad(x * x, [[0, 0]] * 3 + [[radius, radius]])
    total = sum(shaping.block_along(squares, 3, start, channels) for start in range(2 * radius + 1))
    return cast(x * (bias + alpha * total) ** -beta, given.dtype)
