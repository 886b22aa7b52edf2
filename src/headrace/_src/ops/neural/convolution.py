"""Convolutions: their arguments and checks, around the primitives of `prims/convolution.py`."""

from __future__ import annotations

from typing import Any

from headrace._src.autodiff.emitter import Emitter
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.hot_ops import compiled_when_hot
from headrace._src.ops.linear.products import require_same_dim
from headrace._src.ops.neural.geometry import Format
from headrace._src.prims import windows
from headrace._src.prims.convolution import Convolution, ConvolutionInputGradient
from headrace._src.prims.windows import Slide
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check_shape
from headrace._src.tensor.conversion import convert, convert_alike
from headrace._src.tensor.shaping import Dim, dims_of, product, rank_of, reshape


def patches_of(x: Tensor, window: list[Dim], slide: Slide, padding: Any, form: Format) -> Tensor:
    """`[batch, *windows, *window, channels]` from an input with its channels last."""
    padding = form.padding(padding, dims_of(x)[1:-1], window, slide)
    return windows.patches_of(Emitter(), x, window, slide, padding)


def _operands(input: TensorLike, filters: TensorLike, form: Format) -> list[Tensor]:
    x, weights = convert_alike(input, filters)
    x._type.require("if", "convolution")
    if rank_of(weights) != form.rank + 2:
        raise ShapeError(f"The filters must have rank {form.rank + 2}, not shape {weights.shape}.")
    return [x, weights]


def _require_groups(channels: Dim, weights: Tensor) -> None:
    """Each group of `depth` channels has an equal share of the filters to itself."""
    *_, depth, count = dims_of(weights)
    text = "The input's {} channels cannot be split in groups of {} for {} filters."
    check_shape((depth > 0) & (channels > 0), text, channels, depth, count)
    check_shape(channels % depth == 0, text, channels, depth, count)
    check_shape(count % (channels // depth) == 0, text, channels, depth, count)


def _correlate(form: Format, x: Tensor, weights: Tensor, slide: Slide, padding: Any) -> Tensor:
    """`x` has its channels last, and the result has them where `form` does."""
    _, *space, channels = dims_of(x)
    padding = form.padding(padding, space, dims_of(weights)[:-2], slide)
    _require_groups(channels, weights)
    return form.from_channels_last(bind(Convolution, x, weights, slide=slide, padding=padding))


def _convolve(
    form: Format, input: TensorLike, filters: TensorLike, strides: Any, padding: Any, dilations: Any
) -> Tensor:
    x, weights = _operands(input, filters, form)
    batch, signal = dims_of(x)[: -form.rank - 1], dims_of(x)[-form.rank - 1 :]
    if len(batch) > 1:
        x = reshape(x, [product(batch), *signal])
    slide = form.slide(strides, dilations)
    result = _correlate(form, form.to_channels_last(x), weights, slide, padding)
    return reshape(result, [*batch, *dims_of(result)[1:]]) if len(batch) > 1 else result


def _spread(
    form: Format,
    input: TensorLike,
    filters: TensorLike,
    output_shape: Any,
    strides: Any,
    padding: Any,
    dilations: Any,
) -> Tensor:
    """The transpose of `_convolve` on an input of `output_shape`."""
    given, weights = _operands(input, filters, form)
    x, slide = form.to_channels_last(given), form.slide(strides, dilations)
    wanted = shaping.to_dims(output_shape, form.rank + 2)
    if len(wanted) != form.rank + 2:
        raise ShapeError(f"`output_shape` must have {form.rank + 2} dimensions, not {len(wanted)}.")
    batch, *space, channels = form.in_order(wanted)
    *window, _, count = dims_of(weights)
    padding = form.padding(padding, space, window, slide)
    _require_groups(channels, weights)
    extent = windows.padded_extent(space, slide.margins(padding, space, window))
    counts = slide.counts([batch, *extent], window)
    for dim, other in zip([batch, *counts, count], dims_of(x), strict=True):
        require_same_dim(
            dim, other, "A convolution of `output_shape` would not have the input's shape"
        )
    shape, sizes = shaping.split_dims([dims_of(x)[0], *space, channels])
    return form.from_channels_last(
        bind(
            ConvolutionInputGradient, x, weights, *sizes, shape=shape, slide=slide, padding=padding
        )
    )


@public
@compiled_when_hot
def convolution(
    input: TensorLike,
    filters: TensorLike,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Correlates a batch with filters of shape `[*window, in, out]`, along 1, 2 or 3 axes.

    `padding` is "SAME", "VALID" or a pair for each axis. An input with a multiple of `in` channels
    is convolved in groups.
    """
    form = Format.of(data_format, rank_of(convert(filters)) - 2)
    return _convolve(form, input, filters, strides, padding, dilations)


@public
@compiled_when_hot
def conv1d(
    input: TensorLike,
    filters: TensorLike,
    stride: Any,
    padding: Any,
    data_format: str | None = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """A `convolution` with filters of shape `[width, in, out]`."""
    return _convolve(Format.of(data_format, 1), input, filters, stride, padding, dilations)


@public
@compiled_when_hot
def conv2d(
    input: TensorLike,
    filters: TensorLike,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """A `convolution` with filters of shape `[height, width, in, out]`."""
    return _convolve(Format.of(data_format, 2), input, filters, strides, padding, dilations)


@public
@compiled_when_hot
def conv3d(
    input: TensorLike,
    filters: TensorLike,
    strides: Any,
    padding: Any,
    data_format: str | None = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """A `convolution` with filters of shape `[depth, height, width, in, out]`."""
    return _convolve(Format.of(data_format, 3), input, filters, strides, padding, dilations)


@public
@compiled_when_hot
def conv_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of a `convolution` of `output_shape`, with filters `[*window, out, in]`."""
    form = Format.of(data_format, rank_of(convert(filters)) - 2)
    return _spread(form, input, filters, output_shape, strides, padding, dilations)


@public
@compiled_when_hot
def conv1d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv1d`. See `conv_transpose`."""
    form = Format.of(data_format, 1)
    return _spread(form, input, filters, output_shape, strides, padding, dilations)


@public
@compiled_when_hot
def conv2d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv2d`. See `conv_transpose`."""
    form = Format.of(data_format, 2)
    return _spread(form, input, filters, output_shape, strides, padding, dilations)


@public
@compiled_when_hot
def conv3d_transpose(
    input: TensorLike,
    filters: TensorLike,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str | None = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of `conv3d`. See `conv_transpose`."""
    form = Format.of(data_format, 3)
    return _spread(form, input, filters, output_shape, strides, padding, dilations)


@public
@compiled_when_hot
def atrous_conv2d(
    value: TensorLike, filters: TensorLike, rate: int, padding: Any, name: str | None = None
) -> Tensor:
    """A `conv2d` whose filters are dilated by `rate`."""
    return conv2d(value, filters, 1, padding, dilations=rate)


@public
@compiled_when_hot
def atrous_conv2d_transpose(
    value: TensorLike,
    filters: TensorLike,
    output_shape: Any,
    rate: int,
    padding: Any,
    name: str | None = None,
) -> Tensor:
    """The transpose of `atrous_conv2d`. See `conv_transpose`."""
    return conv2d_transpose(value, filters, output_shape, 1, padding, dilations=rate)


@public
@compiled_when_hot
def depthwise_conv2d(
    input: TensorLike,
    filter: TensorLike,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """Correlates each channel with its own filters, of shape `[height, width, in, multiplier]`."""
    form = Format.of(data_format, 2)
    given, weights = _operands(input, filter, form)
    x = form.to_channels_last(given)
    *window, channels, multiplier = dims_of(weights)
    require_same_dim(dims_of(x)[-1], channels, "The input and the filter differ in their channels")
    weights = reshape(weights, [*window, 1, channels * multiplier])
    return _correlate(form, x, weights, form.slide(strides, dilations), padding)


@public
@compiled_when_hot
def separable_conv2d(
    input: TensorLike,
    depthwise_filter: TensorLike,
    pointwise_filter: TensorLike,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """A `depthwise_conv2d`, and then a `conv2d` with filters of 1 by 1."""
    mixed = depthwise_conv2d(input, depthwise_filter, strides, padding, data_format, dilations)
    return conv2d(mixed, pointwise_filter, 1, "VALID", data_format)
