"""The same elements in another order: reversed, rolled, or moved between axes in blocks."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.hot_ops import compiled_when_hot
from headrace._src.ops.indexing import gather, to_indices, where
from headrace._src.ops.joining import pad, to_margins
from headrace._src.ops.versions import instead, ragged_ops
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check, check_shape
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim, dims_of, rank_of, to_axes, to_axis, to_dims


@public(ragged=instead(ragged_ops.arrays.reverse))
@compiled_when_hot
def reverse(tensor: TensorLike, axis: Any, name: str | None = None) -> Tensor:
    """Returns `tensor` backwards along each of the axes in the list `axis`."""
    x = convert(tensor)
    axes = to_axes(axis, rank_of(x))
    if len(set(axes)) < len(axes):
        raise ShapeError(f"An axis is named twice in {axes}.")
    dims = dims_of(x)
    starts = [dim - 1 if place in axes else 0 for place, dim in enumerate(dims)]
    return shaping.block(
        x, starts, dims, [-1 if place in axes else 1 for place in range(len(dims))]
    )


@public
@compiled_when_hot
def reverse_sequence(
    input: TensorLike,
    seq_lengths: TensorLike,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Reverses the first `seq_lengths[i]` entries along `seq_axis` of each batch member `i`."""
    x, lengths = convert(input), cast(to_indices(seq_lengths), dtypes.int64)
    batch, steps = to_axis(batch_axis or 0, rank_of(x)), to_axis(seq_axis, rank_of(x))
    if batch == steps or rank_of(lengths) != 1:
        raise ShapeError("The two axes must differ, and `seq_lengths` must be a vector.")
    order = [batch, steps, *(axis for axis in range(rank_of(x)) if axis not in (batch, steps))]
    longest = dims_of(x)[steps]
    fit = (lengths >= 0) & (lengths <= longest)
    check(fit, "The lengths {} are not all in [0, {}].", lengths, longest)
    places, ends = shaping.iota(longest), shaping.expand(lengths, 1)
    sources = where(places < ends, ends - 1 - places, places)
    result = gather(shaping.transpose(x, order), sources, batch_dims=1)
    return shaping.transpose(result, map(order.index, range(len(order))))


@public
@compiled_when_hot
def roll(input: TensorLike, shift: Any, axis: Any, name: str | None = None) -> Tensor:
    """Moves entries `shift` places up along `axis`, and those that fall off to the start."""
    x = convert(input)
    shifts, axes = to_dims(shift), to_axes(axis, rank_of(x))
    if len(shifts) != len(axes):
        raise ShapeError("`shift` and `axis` must have the same length.")
    for places, along in zip(shifts, axes, strict=True):
        dim = dims_of(x)[along]
        wrapped = places % shaping.at_least(dim, 1)
        end = shaping.block_along(x, along, dim - wrapped, wrapped)
        start = shaping.block_along(x, along, 0, dim - wrapped)
        x = shaping.reshape(shaping.concat([end, start], along), dims_of(x))
    return x.__copy__()


def _divided(dim: Dim, size: Dim) -> Dim:
    check_shape(size > 0, "A block's size must be positive, and is {}.", size)
    check_shape(dim % size == 0, "A dimension of {} is not a multiple of {}.", dim, size)
    return dim // size


def _regrouped(x: Tensor, apart: list[Dim], order: list[int], together: list[Dim]) -> Tensor:
    return shaping.reshape(shaping.transpose(shaping.reshape(x, apart), order), together)


@public
def space_to_batch(
    input: TensorLike, block_shape: Any, paddings: Any, name: str | None = None
) -> Tensor:
    """Pads the axes after the first, and makes a batch member of each place within a block."""
    x, sizes = convert(input), to_dims(block_shape)
    count = len(sizes)
    x = pad(x, [[0, 0], *to_margins(paddings, count), *[[0, 0]] * (rank_of(x) - count - 1)])
    batch, *rest = dims_of(x)
    blocks = [_divided(dim, size) for dim, size in zip(rest, sizes, strict=False)]
    apart = [batch, *(dim for pair in zip(blocks, sizes, strict=True) for dim in pair)]
    spatial = list(range(1, len(apart)))
    order = [*spatial[1::2], 0, *spatial[::2], *range(len(apart), rank_of(x) + count)]
    together = [shaping.product([batch, *sizes]), *blocks, *rest[count:]]
    return _regrouped(x, apart + rest[count:], order, together)


@public
def batch_to_space(
    input: TensorLike, block_shape: Any, crops: Any, name: str | None = None
) -> Tensor:
    """Undoes `space_to_batch`, and cuts `crops` off the ends of the spatial axes."""
    x = convert(input)
    sizes = [block_shape] * 2 if isinstance(block_shape, int) else to_dims(block_shape)
    count = len(sizes)
    whole, *rest = dims_of(x)
    batch = _divided(whole, shaping.product(sizes))
    paired = [axis for place in range(count) for axis in (count + 1 + place, place)]
    order = [count, *paired, *range(2 * count + 1, rank_of(x) + count)]
    space = [dim * size for dim, size in zip(rest, sizes, strict=False)]
    x = _regrouped(x, [*sizes, batch, *rest], order, [batch, *space, *rest[count:]])
    for axis, (before, after) in enumerate(to_margins(crops, count)):
        x = shaping.block_along(x, axis + 1, before, space[axis] - before - after)
    return x


@public
def required_space_to_batch_paddings(
    input_shape: Any, block_shape: Any, base_paddings: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The paddings that make each dimension a multiple of its block, and the crops that undo what
    they add to `base_paddings`."""
    dims, sizes = to_dims(input_shape), to_dims(block_shape)
    if len(dims) != len(sizes):
        raise ShapeError(f"There are {len(sizes)} block sizes for {len(dims)} dimensions.")
    base = [[0, 0]] * len(dims) if base_paddings is None else to_margins(base_paddings, len(dims))
    paddings, crops = [], []
    for dim, size, (before, after) in zip(dims, sizes, base, strict=True):
        check_shape(size > 0, "A block's size must be positive, and is {}.", size)
        extra = -(dim + before + after) % size
        paddings += [before, after + extra]
        crops += [0, extra]

    def as_pairs(margins: list[Dim]) -> Tensor:
        return shaping.reshape(shaping.dims_tensor(margins, dtypes.int32), [len(dims), 2])

    return as_pairs(paddings), as_pairs(crops)
