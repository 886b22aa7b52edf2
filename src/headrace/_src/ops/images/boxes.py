"""Cropping to, drawing and sampling boxes: `[y1, x1, y2, x2]`, as shares of an image's sides."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from headrace._src.core import dtypes
from headrace._src.core.errors import InvalidArgumentError, ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import (
    ceil,
    floor,
    maximum,
    minimum,
    rint,
    select,
    sqrt,
)
from headrace._src.ops.images.quality import to_batch
from headrace._src.ops.indexing import gather
from headrace._src.ops.operands import float32_by_default
from headrace._src.ops.randomness.stateful import uniform
from headrace._src.ops.randomness.stateless import stateless_uniform
from headrace._src.ops.reductions import argmax, reduce_any
from headrace._src.prims.indexing import Gather, Scatter
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check, check_shape
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim, along, dim_tensor, dims_of, expand, iota

# Yellow, blue, red, lime, purple, olive, maroon, navy, aqua and fuchsia.
_COLOURS = (
    *((1, 1, 0, 1), (0, 0, 1, 1), (1, 0, 0, 1), (0, 1, 0, 1), (0.5, 0, 0.5, 1)),
    *((0.5, 0.5, 0, 1), (0.5, 0, 0, 1), (0, 0, 0.5, 1), (0, 1, 1, 1), (1, 0, 1, 1)),
)


class SampledBox(NamedTuple):
    begin: Tensor
    size: Tensor
    bboxes: Tensor


def _boxes(value: TensorLike, rank: int) -> Tensor:
    x = convert(value, dtypes.float32)
    return shaping.fit(x, x._type.with_shape([*[None] * (rank - 1), 4]))


def _sample_places(first: Tensor, last: Tensor, count: Dim, side: Dim) -> tuple[Tensor, Tensor]:
    """`count` places in pixels from each first edge to the last, and whether they are inside."""
    span, gaps = (
        dim_tensor(side - 1, first.dtype),
        dim_tensor(shaping.at_least(count - 1, 1), first.dtype),
    )
    spaced = first * span + cast(iota(count), first.dtype) * ((last - first) * span / gaps)
    places = select(convert(count == 1), 0.5 * (first + last) * span, spaced)
    is_inside = (places >= 0) & (places <= span)
    return select(is_inside, places, 0), is_inside


@public
def crop_and_resize(
    image: TensorLike,
    boxes: TensorLike,
    box_indices: TensorLike,
    crop_size: TensorLike,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
    name: str | None = None,
) -> Tensor:
    """Samples each box of `image[box_indices]` to float32 of `crop_size`, corners on corners.

    `method` is "bilinear" or "nearest". The images and the boxes both have gradients.
    """
    if method not in ("bilinear", "nearest"):
        raise ShapeError(f'`method` must be "bilinear" or "nearest", and is {method!r}.')
    x, corners, owners = to_batch(image), _boxes(boxes, 2), convert(box_indices, hint=dtypes.int32)
    owners = shaping.fit(owners, owners._type.with_shape([None]))
    count, owned = dims_of(corners)[0], dims_of(owners)[0]
    check_shape(count == owned, "There are {} boxes, and {} `box_indices`.", count, owned)
    check(abs(corners) < math.inf, "The boxes must be finite.")
    rows, columns = shaping.to_dims(shaping.as_shape(convert(crop_size), (2,)))
    check_shape(
        (rows > 0) & (columns > 0), "`crop_size` must be positive: {} by {}.", rows, columns
    )
    _, height, width, _ = dims_of(x)
    ys, y_inside = _sample_places(corners[:, 0:1], corners[:, 2:3], rows, height)
    xs, x_inside = _sample_places(corners[:, 1:2], corners[:, 3:4], columns, width)

    def pixels(y: Tensor, at: Tensor) -> Tensor:
        places = (
            along(owners, 0, 3),
            expand(cast(y, dtypes.int64), 2),
            expand(cast(at, dtypes.int64), 1),
        )
        # Along a first axis, the gradient would be IndexedSlices.
        return cast(shaping.row(bind(Gather, expand(x, 0), *places, axis=1), 0), dtypes.float32)

    def row_at(y: Tensor) -> Tensor:
        left = pixels(y, floor(xs))
        return left + (pixels(y, ceil(xs)) - left) * (xs - floor(xs))[:, None, :, None]

    if method == "nearest":
        found = pixels(floor(ys + 0.5), floor(xs + 0.5))
    else:
        top = row_at(floor(ys))
        found = top + (row_at(ceil(ys)) - top) * (ys - floor(ys))[:, :, None, None]
    is_inside = y_inside[:, :, None, None] & x_inside[:, None, :, None]
    return select(is_inside, found, extrapolation_value)


@public
def draw_bounding_boxes(
    images: TensorLike, boxes: TensorLike, colors: TensorLike, name: str | None = None
) -> Tensor:
    """Outlines `boxes[batch, count, 4]`, one over another, in the RGBA `colors` in turn."""
    x, corners = to_batch(float32_by_default(images)), _boxes(boxes, 3)
    x._type.require("f", "draw_bounding_boxes")
    (batch, height, width, channels), (boxed, count, _) = dims_of(x), dims_of(corners)
    check_shape(batch == boxed, "There are {} images, and boxes for {}.", batch, boxed)
    is_known = (channels == 1) | (channels == 3) | (channels == 4)
    check_shape(is_known, "Images must have 1, 3 or 4 channels, not {}.", channels)
    palette = convert(_COLOURS if colors is None else colors, dtypes.float32)
    if colors is None:  # On grey, every box is white.
        palette = select(convert(channels == 1), 1, palette)
    palette = shaping.block_along(
        shaping.fit(palette, palette._type.with_shape([None, None])), 1, 0, channels
    )
    spans = cast(shaping.dims_tensor([height, width] * 2, dtypes.int64) - 1, dtypes.float32)
    edges = cast(corners * spans, dtypes.int64)
    top, left, bottom, right = (edges[:, :, n, None, None] for n in range(4))
    numbers = select((top <= bottom) & (left <= right), along(iota(count) + 1, 1, 4), 0)
    # For each pixel, the number of the last box whose outline has it.
    owners, image = shaping.zeros([batch, height, width], dtypes.int64), along(iota(batch), 0, 4)
    rows, columns = shaping.concat([top, bottom], 2), shaping.concat([left, right], 2)
    for ys, xs in ((rows, iota(width)), (iota(height), columns)):
        is_drawn = (ys >= maximum(top, 0)) & (ys <= minimum(bottom, dim_tensor(height - 1)))
        is_drawn &= (xs >= maximum(left, 0)) & (xs <= minimum(right, dim_tensor(width - 1)))
        places = image, select(is_drawn, ys, 0), select(is_drawn, xs, 0)
        owners = bind(Scatter, owners, select(is_drawn, numbers, 0), *places, axis=0, combine="max")
    colours = gather(palette, (owners - 1) % shaping.at_least(dims_of(palette)[0], 1))
    return select(expand(owners > 0, 3), cast(colours, x.dtype), x)


def _range(given: Sequence[float] | None, default: tuple[float, float], most: float) -> Any:
    low, high = default if given is None else given
    if not 0 < low <= high <= most:
        raise InvalidArgumentError(f"A range must rise within (0, {most}], and is {given}.")
    return low, high


def _random_crops(
    units: Tensor, height: Tensor, width: Tensor, ratios: Any, areas: Any
) -> tuple[Tensor, Tensor]:
    """A box in pixels for each column of `units`, and whether its shape is allowed."""
    ratio = ratios[0] + units[0] * (ratios[1] - ratios[0])
    least, most = areas[0] * height * width, areas[1] * height * width
    tallest = minimum(minimum(rint(sqrt(most / ratio)), floor((width + 0.4999999) / ratio)), height)
    shortest = minimum(rint(sqrt(least / ratio)), tallest)
    rows = shortest + floor(units[1] * (tallest - shortest + 1))
    # Rounding may have taken the area just out of its range.
    rows = select(rows * rint(rows * ratio) < least, rows + 1, rows)
    rows = select(rows * rint(rows * ratio) > most, rows - 1, rows)
    columns = rint(rows * ratio)
    fits = (
        (rows * columns >= least) & (rows * columns <= most) & (rows <= height) & (columns <= width)
    )
    top, left = floor(units[2] * (height - rows + 1)), floor(units[3] * (width - columns + 1))
    return shaping.stack([top, left, top + rows, left + columns], 1), fits


def _area(first: Tensor, last: Tensor) -> Tensor:
    sides = maximum(last - first, 0)
    return sides[..., 0] * sides[..., 1]


def _sampled_box(
    draw: Any,
    image_size: TensorLike,
    bounding_boxes: TensorLike,
    min_object_covered: TensorLike,
    aspect_ratio_range: Sequence[float] | None,
    area_range: Sequence[float] | None,
    max_attempts: int | None,
    may_use_image: bool | None,
) -> SampledBox:
    size, corners = shaping.as_shape(convert(image_size), (3,)), _boxes(bounding_boxes, 3)
    check(size[:2] > 0, "The image's height and width must be positive.")
    check((corners >= 0) & (corners <= 1), "All coordinates of the boxes must be in [0, 1].")
    count = shaping.product(dims_of(corners)[:2])
    if not may_use_image:
        check(count > 0, "Without any boxes, set `use_image_if_no_bounding_boxes`.")
    height, width = cast(size[0], dtypes.float64), cast(size[1], dtypes.float64)
    sides = shaping.stack([height, width] * 2)
    whole = expand(sides * [0, 0, 1, 1], 0)
    objects = floor(
        cast(shaping.reshape(corners, [count, 4]) * cast(sides, corners.dtype), sides.dtype)
    )
    objects = shaping.concat([objects, whole * cast(convert(count == 0), sides.dtype)])
    units = draw([4, 100 if max_attempts is None else max_attempts], dtype=dtypes.float64)
    ratios, areas = (
        _range(aspect_ratio_range, (0.75, 1.33), float("inf")),
        _range(area_range, (0.05, 1), 1),
    )
    crops, fits = _random_crops(units, height, width, ratios, areas)
    shared = _area(
        maximum(crops[:, None, :2], objects[:, :2]), minimum(crops[:, None, 2:], objects[:, 2:])
    )
    own = _area(objects[:, :2], objects[:, 2:])
    share = cast(convert(min_object_covered, hint=dtypes.float32), dtypes.float32)
    fits &= reduce_any((own >= 1) & (cast(shared / own, dtypes.float32) >= share), 1)
    crop = shaping.concat([crops, whole])[argmax(shaping.concat([fits, convert([True])]))]
    begin, extent = cast(crop[:2], size.dtype), cast(crop[2:] - crop[:2], size.dtype)
    return SampledBox(
        shaping.concat([begin, convert([0], size.dtype)]),
        shaping.concat([extent, cast(convert([-1]), size.dtype)]),
        shaping.reshape(cast(crop / sides, dtypes.float32), [1, 1, 4]),
    )


@public
def sample_distorted_bounding_box(
    image_size: TensorLike,
    bounding_boxes: TensorLike,
    seed: int = 0,
    min_object_covered: TensorLike = 0.1,
    aspect_ratio_range: Sequence[float] | None = None,
    area_range: Sequence[float] | None = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> SampledBox:
    """A random crop that covers a share of one of the boxes: `begin` and `size` for `tf.slice`, and
    the crop as a box. If no attempt succeeds, it is the whole image."""

    def draw(shape: Any, dtype: Any) -> Tensor:
        return uniform(shape, dtype=dtype, seed=seed or None)

    limits = min_object_covered, aspect_ratio_range, area_range, max_attempts
    return _sampled_box(draw, image_size, bounding_boxes, *limits, use_image_if_no_bounding_boxes)


@public
def stateless_sample_distorted_bounding_box(
    image_size: TensorLike,
    bounding_boxes: TensorLike,
    seed: TensorLike,
    min_object_covered: TensorLike = 0.1,
    aspect_ratio_range: Sequence[float] | None = None,
    area_range: Sequence[float] | None = None,
    max_attempts: int | None = None,
    use_image_if_no_bounding_boxes: bool | None = None,
    name: str | None = None,
) -> SampledBox:
    """`sample_distorted_bounding_box`, decided by `seed` alone."""

    def draw(shape: Any, dtype: Any) -> Tensor:
        return stateless_uniform(shape, seed, dtype=dtype)

    limits = min_object_covered, aspect_ratio_range, area_range, max_attempts
    return _sampled_box(draw, image_size, bounding_boxes, *limits, use_image_if_no_bounding_boxes)
