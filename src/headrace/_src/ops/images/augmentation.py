"""Random changes to images. Each has a stateful form, and a stateless one whose seed is a pair."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import select
from headrace._src.ops.images import colours
from headrace._src.ops.images.codecs import adjust_jpeg_quality
from headrace._src.ops.images.layout import flip_left_right, flip_up_down, require_size, to_images
from headrace._src.ops.randomness.stateful import uniform
from headrace._src.ops.randomness.stateless import stateless_uniform
from headrace._src.ops.versions import UNARY
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import dims_of

# `draw(shape, minval=, maxval=, dtype=)` gives uniform numbers.
Draw = Callable[..., Tensor]


def _stateful(seed: int | None) -> Draw:
    return functools.partial(uniform, seed=seed)


def _stateless(seed: TensorLike) -> Draw:
    return functools.partial(stateless_uniform, seed=seed)


def _flip(draw: Draw, flip: Callable[[Tensor], Tensor], image: TensorLike) -> Tensor:
    x = to_images(image)
    return select(draw([*dims_of(x)[:-3], 1, 1, 1]) < 0.5, flip(x), x)


def _crop(draw: Draw, value: TensorLike, size: Any) -> Tensor:
    x, sizes = convert(value), shaping.to_dims(size)
    if x._value.shape is None:
        x = shaping.as_shape(x, (None,) * len(sizes))
    if len(sizes) != shaping.rank_of(x):
        raise ShapeError(f"`size` needs a number for each axis of {x.shape}, not {len(sizes)}.")
    numbers = draw([len(sizes)], minval=0, maxval=2**62, dtype=dtypes.int64)
    starts = []
    for axis, (dim, wanted) in enumerate(zip(dims_of(x), sizes, strict=True)):
        require_size(wanted <= dim, "Cannot crop {} from a dimension of {}.", wanted, dim)
        starts.append(0 if shaping.same_dim(dim, wanted) else numbers[axis] % (dim - wanted + 1))
    return shaping.block(x, starts, sizes)


def _shift(draw: Draw, max_delta: TensorLike) -> Tensor:
    require_size(max_delta >= 0, "`max_delta` must not be negative.")
    return draw([], minval=-max_delta, maxval=max_delta)


def _turn(draw: Draw, max_delta: TensorLike) -> Tensor:
    require_size(max_delta <= 0.5, "`max_delta` must be at most 0.5.")
    return _shift(draw, max_delta)


def _factor(draw: Draw, lower: TensorLike, upper: TensorLike) -> Tensor:
    require_size(lower >= 0, "`lower` must not be negative.")
    require_size(upper > lower, "`upper` must be above `lower`.")
    return draw([], minval=lower, maxval=upper)


@public
def random_flip_left_right(image: TensorLike, seed: int | None = None) -> Tensor:
    """Flips each image left to right, with a chance of one half."""
    return _flip(_stateful(seed), flip_left_right, image)


@public
def stateless_random_flip_left_right(image: TensorLike, seed: TensorLike) -> Tensor:
    """`random_flip_left_right`, decided by `seed` alone."""
    return _flip(_stateless(seed), flip_left_right, image)


@public
def random_flip_up_down(image: TensorLike, seed: int | None = None) -> Tensor:
    """Flips each image upside down, with a chance of one half."""
    return _flip(_stateful(seed), flip_up_down, image)


@public
def stateless_random_flip_up_down(image: TensorLike, seed: TensorLike) -> Tensor:
    """`random_flip_up_down`, decided by `seed` alone."""
    return _flip(_stateless(seed), flip_up_down, image)


@public
def random_crop(
    value: TensorLike, size: Any, seed: int | None = None, name: str | None = None
) -> Tensor:
    """A block of shape `size`, from anywhere in `value`."""
    return _crop(_stateful(seed), value, size)


@public
def stateless_random_crop(
    value: TensorLike, size: Any, seed: TensorLike, name: str | None = None
) -> Tensor:
    """`random_crop`, decided by `seed` alone."""
    return _crop(_stateless(seed), value, size)


@public(ragged=UNARY)
def random_brightness(image: TensorLike, max_delta: TensorLike, seed: int | None = None) -> Tensor:
    """`adjust_brightness` by a number from `[-max_delta, max_delta)`."""
    return colours.adjust_brightness(image, _shift(_stateful(seed), max_delta))


@public(ragged=UNARY)
def stateless_random_brightness(
    image: TensorLike, max_delta: TensorLike, seed: TensorLike
) -> Tensor:
    """`random_brightness`, decided by `seed` alone."""
    return colours.adjust_brightness(image, _shift(_stateless(seed), max_delta))


@public
def random_contrast(
    image: TensorLike, lower: TensorLike, upper: TensorLike, seed: int | None = None
) -> Tensor:
    """`adjust_contrast` by a factor from `[lower, upper)`."""
    return colours.adjust_contrast(image, _factor(_stateful(seed), lower, upper))


@public
def stateless_random_contrast(
    image: TensorLike, lower: TensorLike, upper: TensorLike, seed: TensorLike
) -> Tensor:
    """`random_contrast`, decided by `seed` alone."""
    return colours.adjust_contrast(image, _factor(_stateless(seed), lower, upper))


@public
def random_hue(image: TensorLike, max_delta: TensorLike, seed: int | None = None) -> Tensor:
    """`adjust_hue` by a number from `[-max_delta, max_delta)`."""
    return colours.adjust_hue(image, _turn(_stateful(seed), max_delta))


@public
def stateless_random_hue(image: TensorLike, max_delta: TensorLike, seed: TensorLike) -> Tensor:
    """`random_hue`, decided by `seed` alone."""
    return colours.adjust_hue(image, _turn(_stateless(seed), max_delta))


@public
def random_saturation(
    image: TensorLike, lower: TensorLike, upper: TensorLike, seed: int | None = None
) -> Tensor:
    """`adjust_saturation` by a factor from `[lower, upper)`."""
    return colours.adjust_saturation(image, _factor(_stateful(seed), lower, upper))


@public
def stateless_random_saturation(
    image: TensorLike, lower: TensorLike, upper: TensorLike, seed: TensorLike
) -> Tensor:
    """`random_saturation`, decided by `seed` alone."""
    return colours.adjust_saturation(image, _factor(_stateless(seed), lower, upper))


def _quality(draw: Draw, least: TensorLike, most: TensorLike) -> Tensor:
    require_size((least >= 0) & (most <= 100), "JPEG qualities must be in [0, 100].")
    require_size(least < most, "`min_jpeg_quality` must be below `max_jpeg_quality`.")
    return draw([], minval=least, maxval=most, dtype=dtypes.int32)


@public
def random_jpeg_quality(
    image: TensorLike, min_jpeg_quality: int, max_jpeg_quality: int, seed: int | None = None
) -> Tensor:
    """`adjust_jpeg_quality` to a quality from `[min_jpeg_quality, max_jpeg_quality)`."""
    return adjust_jpeg_quality(image, _quality(_stateful(seed), min_jpeg_quality, max_jpeg_quality))


@public
def stateless_random_jpeg_quality(
    image: TensorLike, min_jpeg_quality: int, max_jpeg_quality: int, seed: TensorLike
) -> Tensor:
    """`random_jpeg_quality`, decided by `seed` alone."""
    quality = _quality(_stateless(seed), min_jpeg_quality, max_jpeg_quality)
    return adjust_jpeg_quality(image, quality)
