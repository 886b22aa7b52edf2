"""Projective transforms of images, such as rotations, shears and zooms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.autodiff.overrides import with_gradient
from headrace._src.core import dtypes
from headrace._src.core.errors import InvalidArgumentError, ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import floor, maximum, minimum, select
from headrace._src.ops.images.layout import require_size
from headrace._src.prims.indexing import Gather
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim, dim_tensor, dims_of, expand, rank_of

# Takes coordinates along an axis, and that axis's length.
_Folding = Callable[[Tensor, Tensor], Tensor]


def _clamped(place: Tensor, length: Tensor) -> Tensor:
    return minimum(maximum(place, 0), length - 1)


def _reflected(place: Tensor, length: Tensor) -> Tensor:
    period = 2 * length
    rest = abs(place) - period * floor(abs(place) / period)
    before = select(rest > length, period - rest, rest - 1)
    after = select(rest >= length, period - rest - 1, rest)
    return _clamped(select(place < 0, before, after), length)


def _wrapped(place: Tensor, length: Tensor) -> Tensor:
    # TensorFlow counts the turns in steps that are one pixel short.
    turns = floor(abs(place) / maximum(length - 1, 1))
    after = select(place > length - 1, place - length * turns, place)
    return _clamped(select(place < 0, place + length * (turns + 1), after), length)


_FILL_MODES: dict[str, _Folding] = {
    "CONSTANT": lambda place, length: place,
    "NEAREST": _clamped,
    "REFLECT": _reflected,
    "WRAP": _wrapped,
}


def _read(images: Tensor, rows: Tensor, columns: Tensor, fill: Tensor) -> Tensor:
    """The pixels at whole float coordinates, and `fill` for those outside."""
    count, height, width, _ = dims_of(images)
    is_inside = (rows >= 0) & (rows < _real(height)) & (columns >= 0) & (columns < _real(width))
    places = [cast(select(is_inside, along, 0), dtypes.int32) for along in (rows, columns)]
    pixels = bind(Gather, images, shaping.iota_along(count, 0, 3), *places, axis=0)
    return select(expand(is_inside, 3), pixels, fill)


def _nearest(images: Tensor, y: Tensor, x: Tensor, fill: Tensor) -> Tensor:
    def rounded(place: Tensor) -> Tensor:
        below = floor(place)
        goes_up = select(place < 0, place - below > 0.5, place - below >= 0.5)
        return select(goes_up, below + 1, below)

    return _read(images, rounded(y), rounded(x), fill)


def _bilinear(images: Tensor, y: Tensor, x: Tensor, fill: Tensor) -> Tensor:
    def between(place: Tensor, at: Callable[[Tensor], Tensor]) -> Tensor:
        below = floor(place)
        first, second = (cast(at(side), dtypes.float32) for side in (below, below + 1))
        return expand(below + 1 - place, 3) * first + expand(place - below, 3) * second

    mixed = between(y, lambda row: between(x, lambda column: _read(images, row, column, fill)))
    return cast(mixed, images._dtype)


_INTERPOLATIONS = {"NEAREST": _nearest, "BILINEAR": _bilinear}


def _real(dim: Dim) -> Tensor:
    return dim_tensor(dim, dtypes.float32)


def _inverses(transforms: Tensor) -> Tensor:
    """Each matrix's adjugate, scaled so that its last entry is 1."""
    a, b, c, d, e, f, g, h = (transforms[:, place] for place in range(8))
    entries = [e - f * h, c * h - b, b * f - c * e, f * g - d, a - c * g, c * d - a * f]
    entries += [d * h - e * g, b * g - a * h]
    return shaping.stack(entries, 1) / expand(a * e - b * d, 1)


def _warped_back(
    upstream: Tensor, result: Tensor, images: Tensor, transforms: Tensor, *rest: Any, **modes: Any
) -> list[Any]:
    """TensorFlow's gradient, which is the inverse warp. It is exact only for whole-pixel moves."""
    height, width = map(dim_tensor, dims_of(images)[1:3])
    back = _warped(
        upstream, _inverses(transforms), convert(0, images._dtype), height, width, **modes
    )
    return [back, None, None, None, None]


@with_gradient(_warped_back)
def _warped(
    images: Tensor,
    transforms: Tensor,
    fill: Tensor,
    height: Tensor,
    width: Tensor,
    interpolation: str,
    fill_mode: str,
) -> Tensor:
    y = _real(shaping.iota_along(shaping.to_dim(height), 1, 3))
    x = _real(shaping.iota_along(shaping.to_dim(width), 2, 3))
    a, b, c, d, e, f, g, h = (transforms[:, place, None, None] for place in range(8))
    depth = g * x + h * y + 1
    fold = _FILL_MODES[fill_mode]
    rows = fold((d * x + e * y + f) / depth, _real(dims_of(images)[1]))
    columns = fold((a * x + b * y + c) / depth, _real(dims_of(images)[2]))
    pixels = _INTERPOLATIONS[interpolation](images, rows, columns, fill)
    return select(expand(depth == 0, 3), fill, pixels)


@public
def projective_transform(
    images: TensorLike,
    transforms: TensorLike,
    output_shape: TensorLike,
    fill_value: TensorLike,
    interpolation: str,
    fill_mode: str = "CONSTANT",
    name: str | None = None,
) -> Tensor:
    """Warps a batch of images, by one transform for all of them or by one for each.

    A transform is the first 8 entries of a 3 by 3 matrix whose last entry is 1. It takes a point
    `(x, y)` of the result to the point of the image that is read for it.
    """
    for given, known in ((interpolation, _INTERPOLATIONS), (fill_mode, _FILL_MODES)):
        if given not in known:
            raise InvalidArgumentError(f"Expected one of {', '.join(known)}, and got {given!r}.")
    x, size = convert(images), shaping.to_dims(output_shape)
    x._type.require("iuf", "a projective transform")
    if rank_of(x) != 4 or len(size) != 2:
        raise ShapeError(f"Expected a batch of images and a size of 2 numbers, and got {x.shape}.")
    matrices = convert(transforms, dtypes.float32)
    if not matrices.shape.is_compatible_with([None, 8]):
        raise ShapeError(f"`transforms` must have shape [count, 8], and has {matrices.shape}.")
    count, entries = dims_of(matrices)
    fits = ((count == 1) | (count == dims_of(x)[0])) & (entries == 8)
    require_size(fits, "Expected a transform for each image, and got {} by {}.", count, entries)
    require_size((size[0] > 0) & (size[1] > 0), "The new size must be positive: {} by {}.", *size)
    fill = cast(shaping.as_shape(convert(fill_value, dtypes.float32), ()), x._dtype)
    modes = {"interpolation": interpolation, "fill_mode": fill_mode}
    warped = _warped(x, matrices, fill, dim_tensor(size[0]), dim_tensor(size[1]), **modes)
    return shaping.reshape(warped, [dims_of(x)[0], *size, dims_of(x)[3]])
