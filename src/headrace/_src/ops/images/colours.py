"""Changing the values of pixels: their dtype, brightness, contrast and colour."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DTypeError, ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.casting import saturate_cast
from headrace._src.ops.elementwise import clip_by_value, floor, maximum, minimum, rsqrt, select
from headrace._src.ops.images.layout import of_known_rank, require_size, to_images
from headrace._src.ops.operands import float32_by_default
from headrace._src.ops.reductions import reduce_mean, reduce_std, reduce_sum, widened
from headrace._src.ops.versions import UNARY
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import dim_tensor, dims_of, rank_of

_LUMINANCE = (0.2989, 0.5870, 0.1140)


@public(ragged=UNARY)
def convert_image_dtype(
    image: TensorLike, dtype: Any, saturate: bool = False, name: str | None = None
) -> Tensor:
    """Casts and rescales: floats span `[0, 1]`, and integers 0 to their largest value.

    Without `saturate`, what falls outside the range of an integer dtype wraps around.
    """
    x, new = convert(image), dtypes.as_dtype(dtype)
    old = x._dtype
    if old.kind not in "iuf" or new.kind not in "iuf":
        raise DTypeError(f"Images are integers or floats: cannot convert {old.name} to {new.name}.")
    if old is new or (old.is_floating and new.is_floating):
        return cast(x, new).__copy__()
    narrowed: Callable[[Tensor, DType], Tensor] = saturate_cast if saturate else cast
    if new.is_floating:
        return cast(x, new) * (1 / old.max)
    if old.is_floating:
        return narrowed(x * (new.max + 0.5), new)
    if old.max > new.max:
        return narrowed(x // ((old.max + 1) // (new.max + 1)), new)
    return narrowed(x, new) * ((new.max + 1) // (old.max + 1))


def _in_floats(x: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
    floats = widened(x) if x._dtype.is_floating else convert_image_dtype(x, dtypes.float32)
    return convert_image_dtype(change(floats), x._dtype, saturate=True)


def _like(number: TensorLike, x: Tensor) -> Tensor:
    return cast(convert(number, hint=x._dtype), x._dtype)


def _with_channels(images: TensorLike, count: int) -> Tensor:
    x = convert(images)
    x = to_images(x) if x._value.shape is None else x
    if not rank_of(x) or x._type.dims[-1] not in (count, None):
        raise ShapeError(f"The last dimension must be {count}, and the shape is {x.shape}.")
    return shaping.as_shape(x, (*x._type.dims[:-1], count))


def _channels(x: Tensor) -> list[Tensor]:
    return [shaping.block_along(x, rank_of(x) - 1, channel, 1) for channel in range(3)]


def _hue_and_extremes(rgb: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The hue in sixths of a turn from red, the largest channel, and how far the least is below."""
    red, green, blue = _channels(rgb)
    value = maximum(maximum(red, green), blue)
    chroma = value - minimum(minimum(red, green), blue)
    scale = 1 / select(chroma > 0, chroma, 1)
    beyond_red = select(green == value, (blue - red) * scale + 2, (red - green) * scale + 4)
    return select(red == value, (green - blue) * scale, beyond_red), value, chroma


def _wrapped(sixths: Tensor) -> Tensor:
    return sixths - 6 * floor(sixths / 6)


def _from_hue(sixths: Tensor, value: Tensor, chroma: Tensor) -> Tensor:
    phase = _wrapped(sixths + convert([5, 3, 1], sixths._dtype))
    return value - chroma * clip_by_value(minimum(phase, 4 - phase), 0, 1)


def _saturation(value: Tensor, chroma: Tensor) -> Tensor:
    return select(value > 0, chroma / select(value > 0, value, 1), 0)


@public
def rgb_to_hsv(images: TensorLike, name: str | None = None) -> Tensor:
    """Hue, saturation and value, each in `[0, 1]`, from float red, green and blue."""
    x = _with_channels(float32_by_default(images, keeps_floats=True), 3)
    sixths, value, chroma = _hue_and_extremes(x)
    return shaping.concat([_wrapped(sixths) / 6, _saturation(value, chroma), value], rank_of(x) - 1)


@public
def hsv_to_rgb(images: TensorLike, name: str | None = None) -> Tensor:
    """The inverse of `rgb_to_hsv`."""
    x = _with_channels(float32_by_default(images, keeps_floats=True), 3)
    hue, saturation, value = _channels(x)
    return _from_hue(6 * hue, value, saturation * value)


@public
def rgb_to_grayscale(images: TensorLike, name: str | None = None) -> Tensor:
    """The luminance of each pixel, as one channel."""

    def luminance(rgb: Tensor) -> Tensor:
        red, green, blue = (x * share for x, share in zip(_channels(rgb), _LUMINANCE, strict=True))
        return red + green + blue

    return _in_floats(_with_channels(images, 3), luminance)


@public
def grayscale_to_rgb(images: TensorLike, name: str | None = None) -> Tensor:
    """Repeats the one channel three times."""
    x = _with_channels(images, 1)
    return shaping.broadcast(x, [*dims_of(x)[:-1], 3])


@public(ragged=UNARY)
def adjust_brightness(image: TensorLike, delta: TensorLike) -> Tensor:
    """Adds `delta`, for which the range of an integer dtype counts as `[0, 1]`."""
    return _in_floats(convert(image), lambda x: x + _like(delta, x))


@public
def adjust_contrast(images: TensorLike, contrast_factor: TensorLike) -> Tensor:
    """Scales each channel of each image about its mean."""

    def stretch(x: Tensor) -> Tensor:
        mean = reduce_mean(x, [-3, -2], keepdims=True)
        return (x - mean) * shaping.as_shape(_like(contrast_factor, x), ()) + mean

    return _in_floats(of_known_rank(images, any_batch=True), stretch)


@public(ragged=UNARY)
def adjust_gamma(image: TensorLike, gamma: TensorLike = 1, gain: TensorLike = 1) -> Tensor:
    """Returns `gain * image ** gamma`, for which the range of an integer dtype is `[0, 1]`."""
    require_size(convert(gamma) >= 0, "`gamma` must not be negative.")
    return _in_floats(convert(image), lambda x: _like(gain, x) * x ** _like(gamma, x))


@public
def adjust_hue(image: TensorLike, delta: TensorLike, name: str | None = None) -> Tensor:
    """Turns each pixel's hue by `delta`, a part of the colour wheel in `[-1, 1]`."""

    def turn(x: Tensor) -> Tensor:
        angle = shaping.as_shape(_like(delta, x), ())
        require_size(abs(angle) <= 1, "`delta` must be in [-1, 1], and is {}.", angle)
        sixths, value, chroma = _hue_and_extremes(x)
        return _from_hue(sixths + 6 * angle, value, chroma)

    return _in_floats(_with_channels(of_known_rank(image, any_batch=True), 3), turn)


@public
def adjust_saturation(
    image: TensorLike, saturation_factor: TensorLike, name: str | None = None
) -> Tensor:
    """Multiplies each pixel's saturation, which stays in `[0, 1]`."""

    def saturate(x: Tensor) -> Tensor:
        _, value, chroma = _hue_and_extremes(x)
        factor = shaping.as_shape(_like(saturation_factor, x), ())
        wanted = clip_by_value(_saturation(value, chroma) * factor, 0, 1) * value
        return value - (value - x) * (wanted / select(chroma > 0, chroma, 1))

    return _in_floats(_with_channels(of_known_rank(image, any_batch=True), 3), saturate)


@public
def per_image_standardization(image: TensorLike) -> Tensor:
    """Gives each image, as float32, a mean of 0 and, unless it is nearly even, a variance of 1."""
    x, axes = cast(of_known_rank(image, any_batch=True), dtypes.float32), [-3, -2, -1]
    least = rsqrt(dim_tensor(shaping.product(dims_of(x)[-3:]), dtypes.float32))
    spread = maximum(reduce_std(x, axes, keepdims=True), least)
    return (x - reduce_mean(x, axes, keepdims=True)) / spread


@public
def total_variation(images: TensorLike, name: str | None = None) -> Tensor:
    """The sum of the absolute differences between each image's neighbouring pixels."""
    x, axes = to_images(images), [-3, -2, -1]
    down, across = x[..., 1:, :, :] - x[..., :-1, :, :], x[..., 1:, :] - x[..., :-1, :]
    return reduce_sum(abs(down), axes) + reduce_sum(abs(across), axes)


def _mixed(images: TensorLike, *weights: tuple[float, float, float]) -> Tensor:
    """Three channels, each a weighted sum of the three given."""
    x = _with_channels(images, 3)
    x._type.require("f", "a change of colour space")
    a, b, c = _channels(x)
    return shaping.concat([a * i + b * j + c * k for i, j, k in weights], rank_of(x) - 1)


@public
def rgb_to_yuv(images: TensorLike) -> Tensor:
    """Converts floats to luma in `[0, 1]` and two colour differences in about `[-0.5, 0.5]`."""
    u, v = (-0.14714119, -0.28886916, 0.43601035), (0.61497538, -0.51496512, -0.10001026)
    return _mixed(images, (0.299, 0.587, 0.114), u, v)


@public
def yuv_to_rgb(images: TensorLike) -> Tensor:
    """The inverse of `rgb_to_yuv`."""
    return _mixed(images, (1, 0, 1.13988303), (1, -0.394642334, -0.58062185), (1, 2.03206185, 0))


@public
def rgb_to_yiq(images: TensorLike) -> Tensor:
    """Converts floats to NTSC's luma in `[0, 1]` and its two colour differences."""
    i, q = (0.59590059, -0.27455667, -0.32134392), (0.2115, -0.52273617, 0.31119955)
    return _mixed(images, (0.299, 0.587, 0.114), i, q)


@public
def yiq_to_rgb(images: TensorLike) -> Tensor:
    """The inverse of `rgb_to_yiq`."""
    green, blue = (1, -0.27201283, -0.64720424), (1, -1.10674021, 1.70423049)
    return _mixed(images, (1, 0.95598634, 0.6208248), green, blue)
