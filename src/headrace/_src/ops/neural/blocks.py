"""Trading an image's resolution for channels, and back."""

from __future__ import annotations

from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.neural.geometry import Format
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check_shape
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import Dim, dims_of, reshape, to_int, transpose


def _side(block_size: int) -> int:
    side = to_int(block_size, "`block_size`")
    if side < 2:
        raise ShapeError(f"`block_size` must be at least 2, and is {side}.")
    return side


def _divided(dim: Dim, divisor: int) -> Dim:
    check_shape(dim % divisor == 0, "A dimension of {} is not divisible by {}.", dim, divisor)
    return dim // divisor


@public
def space_to_depth(
    input: TensorLike, block_size: int, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    """Makes each square block of pixels one pixel with more channels."""
    form, side = Format.of(data_format, 2), _side(block_size)
    x = form.to_channels_last(convert(input))
    batch, height, width, channels = dims_of(x)
    rows, columns = _divided(height, side), _divided(width, side)
    blocks = transpose(reshape(x, [batch, rows, side, columns, side * channels]), [0, 1, 3, 2, 4])
    return form.from_channels_last(reshape(blocks, [batch, rows, columns, side * side * channels]))


@public
def depth_to_space(
    input: TensorLike, block_size: int, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    """The inverse of `space_to_depth`."""
    form, side = Format.of(data_format, 2), _side(block_size)
    x = form.to_channels_last(convert(input))
    batch, rows, columns, depth = dims_of(x)
    channels = _divided(depth, side * side)
    blocks = transpose(reshape(x, [batch, rows, columns, side, side * channels]), [0, 1, 3, 2, 4])
    return form.from_channels_last(reshape(blocks, [batch, rows * side, columns * side, channels]))
