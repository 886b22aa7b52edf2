"""Cropping, padding, flipping and turning images: `[height, width, channels]`, maybe in a batch."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.neural.convolution import patches_of
from headrace._src.ops.neural.geometry import Format
from headrace._src.ops.reordering import reverse
from headrace._src.prims.indexing import Gather
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim, choose, dim_tensor, dims_of, rank_of, to_dim


def to_images(value: TensorLike, any_batch: bool = False) -> Tensor:
    """One image or a batch. What has an unknown rank, as from `decode_image`, must be one image."""
    x = convert(value)
    if x._value.shape is None:
        return shaping.as_shape(x, (None, None, None))
    return of_known_rank(x, any_batch)


def of_known_rank(value: TensorLike, any_batch: bool = False) -> Tensor:
    """As `to_images`, for an op that TensorFlow can trace at any rank. The host then runs it."""
    x = convert(value)
    if rank_of(x) < 3 or (rank_of(x) > 4 and not any_batch):
        raise ShapeError(f"An image must have 3 dimensions, or a batch 4. The shape is {x.shape}.")
    return x


def require_size(ok: Any, text: str, *details: Dim) -> None:
    """A check on sizes, whose error is a ValueError as well, as TensorFlow's is eagerly."""
    check(ok, lambda *found: ShapeError(text.format(*found)), *details)


def _cropped(x: Tensor, top: Dim, left: Dim, height: Dim, width: Dim) -> Tensor:
    batch = dims_of(x)[:-3]
    return shaping.block(x, [*[0] * len(batch), top, left], [*batch, height, width])


def _require_box_inside(offsets: list[Dim], box: list[Dim], whole: list[Dim]) -> None:
    for name, offset, size, dim in zip(("height", "width"), offsets, box, whole, strict=True):
        fits = (offset >= 0) & (size > 0) & (offset + size <= dim)
        text = f"A {name} of {{}} at offset {{}} must be positive, and fit inside {{}}."
        require_size(fits, text, size, offset, dim)


@public
def crop_to_bounding_box(
    image: TensorLike,
    offset_height: TensorLike,
    offset_width: TensorLike,
    target_height: TensorLike,
    target_width: TensorLike,
) -> Tensor:
    """The box of the target size whose top left corner is at the offsets."""
    x = to_images(image)
    offsets = [to_dim(offset_height), to_dim(offset_width)]
    box = [to_dim(target_height), to_dim(target_width)]
    _require_box_inside(offsets, box, dims_of(x)[-3:-1])
    return _cropped(x, *offsets, *box)


@public
def pad_to_bounding_box(
    image: TensorLike,
    offset_height: TensorLike,
    offset_width: TensorLike,
    target_height: TensorLike,
    target_width: TensorLike,
) -> Tensor:
    """Zeros of the target size, with the image's top left corner at the offsets."""
    x = to_images(image)
    *batch, height, width, channels = dims_of(x)
    offsets = [to_dim(offset_height), to_dim(offset_width)]
    whole = [to_dim(target_height), to_dim(target_width)]
    _require_box_inside(offsets, [height, width], whole)
    canvas = shaping.zeros([*batch, *whole, channels], x._dtype)
    return shaping.with_block(canvas, x, [*[0] * len(batch), *offsets])


@public
def resize_with_crop_or_pad(
    image: TensorLike, target_height: TensorLike, target_width: TensorLike
) -> Tensor:
    """Crops, or pads with zeros, evenly on both sides of each axis to reach the target size."""
    x = to_images(image)
    target = [to_dim(target_height), to_dim(target_width)]
    excess = [dim - size for dim, size in zip(dims_of(x)[-3:-1], target, strict=True)]
    kept = [size + choose(more < 0, more, 0) for size, more in zip(target, excess, strict=True)]
    x = crop_to_bounding_box(x, *(choose(more > 0, more // 2, 0) for more in excess), *kept)
    return pad_to_bounding_box(x, *(choose(more < 0, -more // 2, 0) for more in excess), *target)


@public
def central_crop(image: TensorLike, central_fraction: TensorLike) -> Tensor:
    """The middle of the image: `central_fraction` of its height and of its width."""
    x = to_images(image)
    fraction = cast(convert(central_fraction, hint=dtypes.float64), dtypes.float64)
    require_size((fraction > 0) & (fraction <= 1), "`central_fraction` must be in (0, 1].")

    def margin(dim: Dim) -> Dim:
        length = dim_tensor(dim, dtypes.float64)
        return to_dim(cast((length - length * fraction) / 2, dtypes.int64))

    height, width = dims_of(x)[-3:-1]
    top, left = margin(height), margin(width)
    return _cropped(x, top, left, height - 2 * top, width - 2 * left)


@public
def flip_left_right(image: TensorLike) -> Tensor:
    """Reverses the order of the columns."""
    return reverse(of_known_rank(image), [-2])


@public
def flip_up_down(image: TensorLike) -> Tensor:
    """Reverses the order of the rows."""
    return reverse(of_known_rank(image), [-3])


@public
def transpose(image: TensorLike, name: str | None = None) -> Tensor:
    """Swaps rows and columns."""
    x = of_known_rank(image)
    return shaping.move_axis(x, rank_of(x) - 3, rank_of(x) - 2)


@public
def rot90(image: TensorLike, k: TensorLike = 1, name: str | None = None) -> Tensor:
    """Turns the image counter-clockwise by `k` right angles."""
    x, turns = of_known_rank(image), to_dim(k) % 4
    if isinstance(turns, int):
        x = reverse(x, [[], [-2], [-3, -2], [-3]][turns])
        return transpose(x) if turns % 2 else x
    height, width = dims_of(x)[-3:-1]
    swaps = turns % 2 == 1
    rows, columns = height, width
    if not shaping.same_dim(height, width):
        rows, columns = choose(swaps, width, height), choose(swaps, height, width)
    i, j = shaping.iota_along(rows, 0, 2), shaping.iota_along(columns, 1, 2)
    i, j = choose(swaps, j, i), choose(swaps, i, j)
    i = choose(turns >= 2, height - 1 - i, i)
    j = choose((turns == 1) | (turns == 2), width - 1 - j, j)
    return bind(Gather, x, i, j, axis=rank_of(x) - 3)


@public
def extract_patches(
    images: TensorLike, sizes: Any, strides: Any, rates: Any, padding: str, name: str | None = None
) -> Tensor:
    """Each window of a batch of images, flattened into the channels of one pixel."""
    form = Format(2, channels_first=False)
    x, window = form.to_channels_last(convert(images)), list(form.for_space(sizes, "sizes"))
    dims = dims_of(patches := patches_of(x, window, form.slide(strides, rates), padding, form))
    return shaping.reshape(patches, [*dims[:3], shaping.product(dims[3:])])
