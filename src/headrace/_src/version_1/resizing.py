"""Resizing as TensorFlow 1 did it, where a pixel lies at its top left corner, not at its centre."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import InvalidArgumentError
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import floor, maximum, minimum, round, select
from headrace._src.ops.images import resizing
from headrace._src.ops.images.layout import to_images
from headrace._src.ops.reductions import reduce_sum
from headrace._src.prims.indexing import Gather
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast
from headrace._src.tensor.shaping import Dim, dim_tensor, dims_of, expand, rank_of


class ResizeMethod:
    """The numbers that `resize` takes as its `method`."""

    BILINEAR, NEAREST_NEIGHBOR, BICUBIC, AREA = range(4)


_METHODS = ("bilinear", "nearest", "bicubic", "area")


def _real(dim: Dim) -> Tensor:
    return dim_tensor(dim, dtypes.float32)


def _cubic(x: Tensor) -> Tensor:
    outer = ((-0.75 * x + 3.75) * x - 6) * x + 3
    return select(x <= 1, (1.25 * x - 2.25) * x * x + 1, outer)


def _taps(method: str, axis: resizing.Axis, align_corners: bool) -> tuple[Tensor, Tensor]:
    """For each new pixel, a row of places and a row of weights."""
    step = axis.step()
    if align_corners:
        step = select(_real(axis.new) > 1, _real(axis.old - 1) / _real(axis.new - 1), step)
    numbers = _real(shaping.iota(axis.new))
    place = numbers * step
    first = floor(place)
    if method == "nearest":
        return (floor(place + 0.5) if align_corners else first), place
    if method == "bilinear":
        return axis.spans(first, 2), 1 - abs(axis.spans(first - place, 2))
    if method == "bicubic":
        fraction = round((place - first) * 1024) / 1024  # The steps of TensorFlow's table.
        return axis.spans(first - 1, 4), _cubic(abs(axis.spans(-1 - fraction, 4)))
    places = axis.spans(first, axis.old // shaping.at_least(axis.new - 1, 1) + 2)
    ends = expand((numbers + 1) * step, 1)
    return places, maximum(minimum(places + 1, ends) - maximum(places, expand(place, 1)), 0) / step


def _resized(
    method: str, images: TensorLike, size: Any, align_corners: bool, centres: bool = False
) -> Tensor:
    if centres:
        if align_corners:
            raise InvalidArgumentError(
                "`align_corners` and `half_pixel_centers` exclude each other."
            )
        return resizing.resize(images, size, method)
    x = to_images(images)
    for number, axis in enumerate(resizing.axes_of(x, size), rank_of(x) - 3):
        places, weights = _taps(method, axis, align_corners)
        x = bind(Gather, x, axis.clamped(places), axis=number)
        if method != "nearest":
            spread = [*dims_of(weights), *[1] * (rank_of(x) - number - 2)]
            x = reduce_sum(cast(x, dtypes.float32) * shaping.reshape(weights, spread), number + 1)
    return x


@public
def resize(
    images: TensorLike,
    size: Any,
    method: int | str = ResizeMethod.BILINEAR,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resamples to `size`. With `align_corners`, the corner pixels keep their values."""
    if method not in (*range(4), *_METHODS):
        raise ValueError(f"`method` must be one of `ResizeMethod`, and is {method!r}.")
    x = to_images(images)
    axes = resizing.axes_of(x, size, preserve_aspect_ratio)
    if all(shaping.same_dim(*axis) for axis in axes):
        return x.__copy__()
    chosen = method if isinstance(method, str) else _METHODS[method]
    return _resized(chosen, x, [axis.new for axis in axes], align_corners)


def _resizing(method: str) -> Any:
    def resize(
        images: TensorLike,
        size: Any,
        align_corners: bool = False,
        name: str | None = None,
        half_pixel_centers: bool = False,
    ) -> Tensor:
        return _resized(method, images, size, align_corners, half_pixel_centers)

    resize.__doc__ = f'Resizes by the method "{method}". `half_pixel_centers` is today\'s way.'
    return public(resize)


resize_bilinear, resize_nearest_neighbor, resize_bicubic = map(_resizing, _METHODS[:3])


@public
def resize_area(
    images: TensorLike, size: Any, align_corners: bool = False, name: str | None = None
) -> Tensor:
    """Makes each new pixel the mean of the old ones that it covers."""
    return _resized("area", images, size, align_corners)
