"""Edges of an image, and how alike two images are."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.images.colours import convert_image_dtype
from headrace._src.ops.images.layout import to_images
from headrace._src.ops.joining import pad
from headrace._src.ops.neural.activations import relu
from headrace._src.ops.neural.convolution import depthwise_conv2d
from headrace._src.ops.neural.pooling import avg_pool2d
from headrace._src.ops.reductions import reduce_mean
from headrace._src.ops.transcendental import log
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import dims_of, rank_of

_SCALE_WEIGHTS = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333)  # From Wang, Simoncelli and Bovik.


def to_batch(image: TensorLike) -> Tensor:
    x = convert(image)
    if x._value.shape is not None and rank_of(x) != 4:
        raise ShapeError(f"Expected `[batch, height, width, channels]`, and got shape {x.shape}.")
    return shaping.fit(x, x._type.with_shape([None] * 4))


@public
def image_gradients(image: TensorLike) -> tuple[Tensor, Tensor]:
    """Each pixel's difference to the one below, and to the one on its right; 0 at those edges."""
    x = to_batch(image)
    down, across = x[:, 1:] - x[:, :-1], x[:, :, 1:] - x[:, :, :-1]
    blank = shaping.zeros(dims_of(x), x.dtype)
    return shaping.with_block(blank, down, []), shaping.with_block(blank, across, [])


@public
def sobel_edges(image: TensorLike) -> Tensor:
    """Sobel's vertical and horizontal slopes of a batch of images, along a new last axis."""
    x = pad(to_batch(image), [[0, 0], [1, 1], [1, 1], [0, 0]], "REFLECT")
    down, across = x[:, 2:] - x[:, :-2], x[:, :, 2:] - x[:, :, :-2]
    down = down[:, :, :-2] + 2 * down[:, :, 1:-1] + down[:, :, 2:]
    return shaping.stack([down, across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]], 4)


def _in_float32(a: TensorLike, b: TensorLike, max_val: TensorLike) -> list[Tensor]:
    """The two images and their largest value, with integers scaled to `[0, 1]`."""
    x, y = to_images(a, any_batch=True), to_images(b, any_batch=True)
    for mine, theirs in zip(dims_of(x)[-3:], dims_of(y)[-3:], strict=True):
        text = "The images must have one shape, and have dimensions of {} and {}."
        check(
            mine == theirs, lambda *found, text=text: ShapeError(text.format(*found)), mine, theirs
        )
    top = cast(convert(max_val), x.dtype)
    return [convert_image_dtype(part, dtypes.float32) for part in (x, y, top)]


@public
def psnr(a: TensorLike, b: TensorLike, max_val: TensorLike, name: str | None = None) -> Tensor:
    """The peak signal-to-noise ratio of each pair of images, in decibels."""
    x, y, top = _in_float32(a, b, max_val)
    error = reduce_mean((x - y) * (x - y), [-3, -2, -1])
    return (20 * log(top) - 10 * log(error)) / math.log(10)


def _blurred(x: Tensor, size: int, sigma: float) -> Tensor:
    """The Gaussian means of the windows that lie inside the image."""
    *batch, height, width, channels = dims_of(x)
    text = "The images must be at least {} pixels high and wide, and here are {} by {}."
    check((height >= size) & (width >= size), text, size, height, width)
    weights = np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / sigma) ** 2)
    taps = convert((weights / weights.sum()).astype(np.float32))
    x = shaping.reshape(x, [shaping.product(batch), height, width, channels])
    for window in ([size, 1], [1, size]):
        filters = shaping.broadcast(shaping.reshape(taps, [*window, 1, 1]), [*window, channels, 1])
        x = depthwise_conv2d(x, filters, [1] * 4, "VALID")
    return shaping.reshape(x, [*batch, *dims_of(x)[1:]])


def _similarities(
    x: Tensor, y: Tensor, top: Tensor, size: int, sigma: float, k1: float, k2: float
) -> tuple[Tensor, Tensor]:
    """For each window: how alike the images are in brightness, and in contrast and structure."""
    first, second, product, squares = (
        _blurred(z, size, sigma) for z in (x, y, x * y, x * x + y * y)
    )
    shared, total = 2 * first * second, first * first + second * second
    c1, c2 = (k1 * top) ** 2, (k2 * top) ** 2
    return (shared + c1) / (total + c1), (2 * product - shared + c2) / (squares - total + c2)


@public
def ssim(
    img1: TensorLike,
    img2: TensorLike,
    max_val: TensorLike,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    return_index_map: bool = False,
) -> Tensor:
    """The structural similarity of each pair of images, or with the flag of each window."""
    size = shaping.to_int(filter_size, "`filter_size`")
    x, y, top = _in_float32(img1, img2, max_val)
    brightness, structure = _similarities(x, y, top, size, float(filter_sigma), k1, k2)
    return reduce_mean(brightness * structure, -1 if return_index_map else [-3, -2, -1])


def _halved(x: Tensor) -> Tensor:
    """At an odd edge, the mean leaves the padding out, as if the last pixel were repeated."""
    *batch, height, width, channels = dims_of(x)
    x = avg_pool2d(
        shaping.reshape(x, [shaping.product(batch), height, width, channels]), 2, 2, "SAME"
    )
    return shaping.reshape(x, [*batch, *dims_of(x)[1:]])


@public
def ssim_multiscale(
    img1: TensorLike,
    img2: TensorLike,
    max_val: TensorLike,
    power_factors: Sequence[float] = _SCALE_WEIGHTS,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
) -> Tensor:
    """`ssim` over one scale for each of `power_factors`, each half the size of the one before."""
    size = shaping.to_int(filter_size, "`filter_size`")
    (x, y, top), result = _in_float32(img1, img2, max_val), convert(1.0)
    for scale, power in enumerate(power_factors, 1):
        brightness, structure = _similarities(x, y, top, size, float(filter_sigma), k1, k2)
        if scale == len(power_factors):
            structure = structure * brightness
        else:
            x, y = _halved(x), _halved(y)
        result = result * relu(reduce_mean(structure, [-3, -2])) ** power
    return reduce_mean(result, -1)
