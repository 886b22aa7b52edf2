"""Resizing. Pixel centres are at halves, and positions are float32, as in TensorFlow."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import ceil, floor, maximum, minimum, round, select
from headrace._src.ops.images.layout import pad_to_bounding_box, require_size, to_images
from headrace._src.ops.reductions import reduce_sum
from headrace._src.ops.transcendental import exp, sin
from headrace._src.prims.indexing import Gather
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast
from headrace._src.tensor.notes import noted
from headrace._src.tensor.shaping import Dim, dim_tensor, dims_of, expand, rank_of, to_dim


class ResizeMethod:
    """The names that `resize` takes as its `method`."""

    BILINEAR = "bilinear"
    NEAREST_NEIGHBOR = "nearest"
    BICUBIC = "bicubic"
    AREA = "area"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    GAUSSIAN = "gaussian"
    MITCHELLCUBIC = "mitchellcubic"


def _real(dim: Dim) -> Tensor:
    return dim_tensor(dim, dtypes.float32)


def _whole(x: Tensor) -> Tensor:
    return cast(x, dtypes.int64)


class Axis(NamedTuple):
    """An axis that goes from `old` pixels to `new`."""

    old: Dim
    new: Dim

    def step(self) -> Tensor:
        return _real(self.old) / _real(self.new)

    def centres(self, step: Tensor) -> Tensor:
        """Where the middle of each new pixel is among the old."""
        return (_real(shaping.iota(self.new)) + 0.5) * step

    def clamped(self, places: Tensor) -> Tensor:
        return shaping.clamp(_whole(places), 0, self.old - 1)

    def spans(self, starts: Tensor, length: Dim) -> Tensor:
        """For each new pixel, a row of `length` consecutive places."""
        return expand(starts, 1) + _real(shaping.iota(length))


# For each new pixel, a row of places and a row of weights.
_Taps = Callable[[Axis], tuple[Tensor, Tensor]]


def _pixels(x: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    return bind(Gather, x, expand(rows, 1), columns, axis=rank_of(x) - 3)


def _nearest(x: Tensor, *axes: Axis) -> Tensor:
    return _pixels(x, *(axis.clamped(axis.centres(axis.step())) for axis in axes))


def _neighbours(axis: Axis) -> tuple[Tensor, Tensor, Tensor]:
    """The old pixels before and after each new one, and how far it is from the first."""
    place = axis.centres(axis.step()) - 0.5
    return axis.clamped(floor(place)), axis.clamped(ceil(place)), place - floor(place)


def _bilinear(x: Tensor, vertical: Axis, horizontal: Axis) -> Tensor:
    (top, bottom, down), (left, right, across) = _neighbours(vertical), _neighbours(horizontal)

    def along(rows: Tensor) -> Tensor:
        start, end = (cast(_pixels(x, rows, side), dtypes.float32) for side in (left, right))
        return start + (end - start) * expand(across, 1)

    upper, lower = along(top), along(bottom)
    return upper + (lower - upper) * shaping.along(down, 0, 3)


def _triangle(x: Tensor) -> Tensor:
    return maximum(1 - x, 0)


def _keys_cubic(x: Tensor) -> Tensor:
    outer = ((-0.5 * x + 2.5) * x - 4) * x + 2
    return select(x < 1, (1.5 * x - 2.5) * x * x + 1, select(x < 2, outer, 0))


def _mitchell_cubic(x: Tensor) -> Tensor:
    outer = ((-7 / 18 * x + 2) * x - 10 / 3) * x + 16 / 9
    return select(x < 1, (7 / 6 * x - 2) * x * x + 8 / 9, select(x < 2, outer, 0))


def _gaussian(x: Tensor) -> Tensor:
    return select(x < 1.5, exp(-2 * x * x), 0)


def _lanczos(radius: int, x: Tensor) -> Tensor:
    angle = math.pi * x
    wave = radius * sin(angle) * sin(angle / radius) / (angle * angle)
    return select(x <= 1e-3, 1, select(x <= radius, wave, 0))


# Each method's weight as a function of distance, and the distance from which that is 0.
_KERNELS: dict[str, tuple[Callable[[Tensor], Tensor], float]] = {
    ResizeMethod.BILINEAR: (_triangle, 1),
    ResizeMethod.BICUBIC: (_keys_cubic, 2),
    ResizeMethod.MITCHELLCUBIC: (_mitchell_cubic, 2),
    ResizeMethod.GAUSSIAN: (_gaussian, 1.5),
    ResizeMethod.LANCZOS3: (functools.partial(_lanczos, 3), 3),
    ResizeMethod.LANCZOS5: (functools.partial(_lanczos, 5), 5),
}


def _kernel_taps(method: str, antialias: bool, axis: Axis) -> tuple[Tensor, Tensor]:
    kernel, radius = _KERNELS[method]
    step = 1 / (_real(axis.new) / _real(axis.old))
    stretch = maximum(step, 1) if antialias else _real(1)
    centres, reach = axis.centres(step), radius * stretch
    length = shaping.clamp(to_dim(_whole(2 * reach)) + 1, 1, axis.old)
    places = axis.spans(maximum(ceil(centres - reach - 0.5), 0), length)
    return places, kernel(abs(places + 0.5 - expand(centres, 1)) / stretch)


def _bicubic_taps(axis: Axis) -> tuple[Tensor, Tensor]:
    place = axis.centres(axis.step()) - 0.5
    # TensorFlow reads these weights from a table with 1,024 steps to a pixel.
    fraction = round((place - floor(place)) * 1024) / 1024
    distances = abs(axis.spans(-1 - fraction, 4))
    return axis.spans(floor(place) - 1, 4), _keys_cubic(distances)


def _area_taps(axis: Axis) -> tuple[Tensor, Tensor]:
    numbers = _real(shaping.iota(axis.new))
    starts, ends = numbers * axis.step(), (numbers + 1) * axis.step()
    places = axis.spans(floor(starts), axis.old // axis.new + 2)
    overlap = minimum(places + 1, expand(ends, 1)) - maximum(places, expand(starts, 1))
    return places, maximum(overlap, 0)


def _filtered(taps: _Taps, x: Tensor, *axes: Axis) -> Tensor:
    """Makes each new pixel a weighted mean of old ones, first down and then across."""
    for number, axis in enumerate(axes, rank_of(x) - 3):
        places, weights = taps(axis)
        weights = select((places >= 0) & (places < _real(axis.old)), weights, 0)
        weights = weights / reduce_sum(weights, 1, keepdims=True)
        weights = shaping.reshape(weights, [*dims_of(weights), *[1] * (rank_of(x) - number - 1)])
        pixels = cast(bind(Gather, x, axis.clamped(places), axis=number), dtypes.float32)
        x = reduce_sum(select(weights == 0, 0, pixels * weights), number + 1)
    return x


def _resampler(method: str, antialias: bool) -> Callable[..., Tensor]:
    if method == ResizeMethod.NEAREST_NEIGHBOR:
        return _nearest
    if method == ResizeMethod.AREA:
        return functools.partial(_filtered, _area_taps)
    if method not in _KERNELS:
        raise ValueError(f"`method` must be a name from `ResizeMethod`, and is {method!r}.")
    if method == ResizeMethod.BILINEAR and not antialias:
        return _bilinear
    if method == ResizeMethod.BICUBIC and not antialias:
        return functools.partial(_filtered, _bicubic_taps)
    return functools.partial(_filtered, functools.partial(_kernel_taps, method, antialias))


def _require_pixels(height: Dim, width: Dim, what: str) -> None:
    require_size((height > 0) & (width > 0), what + " must be positive: {} by {}.", height, width)


def axes_of(x: Tensor, size: Any, preserve_aspect_ratio: bool = False) -> list[Axis]:
    old, new = dims_of(x)[-3:-1], shaping.to_dims(size)
    if len(new) != 2:
        raise ShapeError(f"`size` must be a height and a width, and has {len(new)} numbers.")
    _require_pixels(old[0], old[1], "The size of the image")
    if preserve_aspect_ratio:
        scale = minimum(_real(new[0]) / _real(old[0]), _real(new[1]) / _real(old[1]))
        new = [to_dim(_whole(round(scale * _real(dim)))) for dim in old]
    _require_pixels(new[0], new[1], "The new size")
    return list(map(Axis, old, new))


@noted("resize")
def _resampled(x: Tensor, axes: list[Axis], method: str, antialias: bool) -> Tensor:
    return _resampler(method, antialias)(x, *axes)


@public
def resize(
    images: TensorLike,
    size: Any,
    method: str = ResizeMethod.BILINEAR,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resamples to `size`, a height and a width. The result is float32, except with "nearest".

    With `preserve_aspect_ratio` it is the largest of the image's proportions that fits `size`.
    `antialias` widens the filter when shrinking, which "nearest" and "area" have no use for.
    """
    x = to_images(images)
    return _resampled(x, axes_of(x, size, preserve_aspect_ratio), method, antialias)


@public
def resize_with_pad(
    image: TensorLike,
    target_height: TensorLike,
    target_width: TensorLike,
    method: str = ResizeMethod.BILINEAR,
    antialias: bool = False,
) -> Tensor:
    """Resizes without distortion to fit the target size, and centres the result on zeros."""
    x, target = to_images(image), [to_dim(target_height), to_dim(target_width)]
    _require_pixels(target[0], target[1], "The target size")
    old, room = [_real(dim) for dim in dims_of(x)[-3:-1]], [_real(dim) for dim in target]
    ratio = maximum(old[0] / room[0], old[1] / room[1])
    fitted = [length / ratio for length in old]
    offsets = [maximum(_whole((a - b) / 2), 0) for a, b in zip(room, fitted, strict=True)]
    resized = resize(x, [_whole(length) for length in fitted], method, antialias=antialias)
    return pad_to_bounding_box(resized, *offsets, *target)
