"""Entries for ops that make, measure, rearrange and index tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.autodiff.overrides import stop_gradient
from headrace._src.containers.tensor_list import TensorList
from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import ShapeError
from headrace._src.ops import (
    counting,
    creation,
    indexing,
    joining,
    reductions,
    reordering,
    scattering,
    segments,
    shapes,
    sorting,
)
from headrace._src.raw_ops.table import direct, entry
from headrace._src.raw_ops.variants import Columns, Packed, RaggedRows
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert, from_array, static_value

direct(
    ShapeN=shapes.shape_n, Size=shapes.size, Rank=shapes.rank,
    Reshape=shapes.reshape, ExpandDims=shapes.expand_dims, Transpose=shapes.transpose,
    BroadcastTo=shapes.broadcast_to, BroadcastArgs=shapes.broadcast_dynamic_shape,
    Fill=creation.fill, OnesLike=creation.ones_like,
    Range=creation.range, LinSpace=creation.linspace, OneHot=creation.one_hot,
    Pack=joining.stack, Unpack=joining.unstack, ConcatV2=joining.concat, Tile=joining.tile,
    Pad=joining.pad, MirrorPad=joining.pad,
    Slice=indexing.slice, StridedSlice=indexing.strided_slice, Gather=indexing.gather,
    GatherNd=indexing.gather_nd, Where=indexing.where, SelectV2=indexing.where,
    UnravelIndex=indexing.unravel_index,
    ReverseV2=reordering.reverse, Roll=reordering.roll,
    SpaceToBatchND=reordering.space_to_batch, BatchToSpaceND=reordering.batch_to_space,
    ScatterNd=scattering.scatter_nd, TensorScatterUpdate=scattering.tensor_scatter_nd_update,
    TensorScatterAdd=scattering.tensor_scatter_nd_add,
    TensorScatterSub=scattering.tensor_scatter_nd_sub,
    TensorScatterMax=scattering.tensor_scatter_nd_max,
    TensorScatterMin=scattering.tensor_scatter_nd_min,
    DynamicPartition=scattering.dynamic_partition, DynamicStitch=scattering.dynamic_stitch,
    ParallelDynamicStitch=scattering.dynamic_stitch,
    TopK=sorting.top_k, TopKV2=sorting.top_k, Unique=sorting.unique,
    UniqueWithCounts=sorting.unique_with_counts, InvertPermutation=sorting.invert_permutation,
    HistogramFixedWidth=counting.histogram_fixed_width,
)  # fmt: skip
direct(
    ConjugateTranspose=lambda x, perm: shapes.transpose(x, perm, conjugate=True),
    Squeeze=lambda x, *, squeeze_dims: shapes.squeeze(x, squeeze_dims),
    Concat=lambda axis, values: joining.concat(values, axis),
    Split=lambda axis, x, *, num_split: joining.split(x, num_split, axis),
    SplitV=lambda x, sizes, axis, *, num_split: joining.split(x, sizes, axis, num_split),
    PadV2=lambda x, paddings, value: joining.pad(x, paddings, constant_values=value),
    LowerBound=lambda edges, x, *, out_type: sorting.searchsorted(edges, x, "left", out_type),
    UpperBound=lambda edges, x, *, out_type: sorting.searchsorted(edges, x, "right", out_type),
    EnsureShape=lambda x, *, shape: shapes.ensure_shape(x, shape),
)


@entry("Identity", "Snapshot", "DeepCopy", "GuaranteeConst")
def _identity(x: Any) -> Any:
    """In a graph, Variables, tables and lists pass through it too."""
    return x.__copy__() if isinstance(x, Tensor) else x


@entry("Shape")
def _shape(x: Any, *, out_type: DType) -> Tensor:
    if isinstance(x, Columns | RaggedRows):
        return cast(x.size[None], out_type)
    return shapes.shape(x, out_type)


@entry("ZerosLike")
def _zeros_like(x: Any) -> Any:
    """The gradient of a list or of an optional starts as one of zeros."""
    if isinstance(x, TensorList):
        return TensorList(x.size, x.element)
    if isinstance(x, Packed):
        return Packed(x.parts and tuple(map(_zeros_like, x.parts)))
    return creation.zeros_like(x)


@entry("IdentityN")
def _identity_n(values: Sequence[Any]) -> list[Any]:
    return list(map(_identity, values))


@entry("StopGradient", "PreventGradient")
def _stop_gradient(x: Any, message: str = "") -> Any:
    return stop_gradient(x) if isinstance(x, Tensor) and x.dtype.kind in "fc" else _identity(x)


@entry("Const")
def _constant(*, value: np.ndarray, dtype: DType) -> Tensor:
    return from_array(value, dtype) if type(value) is np.ndarray else convert(value, dtype)


@entry("PlaceholderWithDefault")
def _default(x: Tensor, *, shape: Any) -> Tensor:
    return shapes.ensure_shape(x, shape)


@entry("Empty")
def _empty(shape: Tensor, *, dtype: DType, init: bool) -> Tensor:
    return shaping.zeros(shaping.to_dims(shape), dtype)


@entry("GatherV2")
def _gather(x: Tensor, indices: Tensor, axis: Tensor, *, batch_dims: int) -> Tensor:
    places, shape = static_value(indices), x._type.shape
    if x.dtype.is_integer and shape and shape[1:] == () and places is not None and places.ndim == 1:
        if 0 < len(places) <= 8 and places.min() >= 0 and places.max() < (shape[0] or 0):
            # One by one, so that the dimensions picked from a shape stay known while tracing.
            return shaping.stack([shaping.element_of(x, place) for place in places.tolist()])
    return indexing.gather(x, indices, axis=axis, batch_dims=batch_dims)


@entry("Select")
def _select(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """A vector chooses whole rows."""
    if condition.shape.rank == 1:
        condition = shaping.along(condition, 0, shaping.rank_of(x))
    return indexing.where(condition, x, y)


@entry("ReverseSequence")
def _reverse_sequence(x: Tensor, lengths: Tensor, *, seq_dim: int, batch_dim: int) -> Tensor:
    return reordering.reverse_sequence(x, lengths, seq_dim, batch_dim)


def with_strided_block(x: Tensor, block: Sequence[Tensor], value: Tensor, masks: Any) -> Tensor:
    """`x` with `value` in the place of `strided_slice(x, *block, *masks)`."""
    changed = x.__copy__()
    changed[indexing.strided_slice(x, *block, *masks, var=changed)._key] = value  # type: ignore
    return changed


def strided(apply: Callable[..., Any]) -> Callable[..., Any]:
    """The entry that calls `apply(target, (begin, end, strides), value, masks)`."""

    def with_masks(
        target: Any, begin: Tensor, end: Tensor, strides: Tensor, value: Tensor,
        *, begin_mask: int, end_mask: int, ellipsis_mask: int, new_axis_mask: int,
        shrink_axis_mask: int,
    ) -> Any:  # fmt: skip
        masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
        return apply(target, (begin, end, strides), value, masks)

    return with_masks


def _strided_gradient(shape: Tensor, block: Any, value: Tensor, masks: Any) -> Tensor:
    zeros = shaping.zeros(shaping.to_dims(shape), value.dtype)
    return with_strided_block(zeros, block, value, masks)


direct(
    TensorStridedSliceUpdate=strided(with_strided_block),
    StridedSliceGrad=strided(_strided_gradient),
)


@entry("BroadcastGradientArgs")
def _broadcast_axes(first: Tensor, second: Tensor) -> tuple[Tensor, ...]:
    """For each of two shapes, the axes of their broadcast along which it has one element."""
    given = [shaping.to_dims(shape) for shape in (first, second)]
    rank = max(map(len, given))
    found = []
    for dims in given:
        is_one = [dim == 1 for dim in [*[1] * (rank - len(dims)), *dims]]
        if all(type(flag) is bool for flag in is_one):
            found.append(convert(np.flatnonzero(is_one).tolist(), first.dtype))
        else:
            found.append(cast(indexing.where(joining.stack(is_one))[:, 0], first.dtype))
    return tuple(found)


@entry("ConcatOffset")
def _concat_offsets(axis: Tensor, sizes: Sequence[Tensor]) -> list[Tensor]:
    rank, dtype = len(sizes[0]), sizes[0].dtype
    place, start, found = shaping.to_axis(axis, rank), 0, []
    for size in sizes:
        found.append(shaping.dims_tensor([start if x == place else 0 for x in range(rank)], dtype))
        start = start + shaping.to_dims(size)[place]
    return found


@entry("ListDiff")
def _difference(x: Tensor, y: Tensor, *, out_idx: DType) -> tuple[Tensor, Tensor]:
    known = static_value(x), static_value(y)
    if known[0] is not None and known[1] is not None:  # So that lists of axes keep their length.
        places = from_array(np.flatnonzero(~np.isin(known[0], known[1])), dtypes.int64)
    else:
        ids = sorting.unique(shaping.concat([y, x]), dtypes.int64).idx
        count = shaping.dims_of(y)[0]
        places = indexing.where(ids[count:] > reductions.reduce_max(ids[:count]))[:, 0]
    return indexing.gather(x, places), cast(places, out_idx)


def count_bins(
    values: Tensor, size: Tensor, weights: Tensor, binary: bool, rows: Any = None, count: Any = 1
) -> Tensor:
    """A row of `size` bins for each of `count` rows. Empty `weights` count each value once."""
    bins, width = cast(shaping.flatten(values), dtypes.int64), shaping.to_dim(size)
    check(bins >= 0, "Input arr must be non-negative!")
    flat = shaping.flatten(weights)
    ones = creation.ones(shaping.dims_of(bins), weights.dtype)
    amounts = ones if binary else shaping.concat([flat, ones])[: shaping.dims_of(bins)[0]]
    places = indexing.where(bins < width, bins if rows is None else rows * width + bins, -1)
    totals = segments.unsorted_segment_sum(amounts, places, count * width)
    return shaping.reshape(cast(totals > 0, totals.dtype) if binary else totals, [count, width])


@entry("Bincount")
def _bincount(values: Tensor, size: Tensor, weights: Tensor) -> Tensor:
    return count_bins(values, size, weights, False)[0]


@entry("DenseBincount")
def _dense_bincount(x: Tensor, size: Tensor, weights: Tensor, *, binary_output: bool) -> Tensor:
    dims = shaping.dims_of(x)
    if len(dims) > 2:
        raise ShapeError(f"`DenseBincount` takes a rank of at most 2, and got shape {x.shape}.")
    if len(dims) < 2:
        return count_bins(x, size, weights, binary_output)[0]
    rows = shaping.flatten(shaping.broadcast(shaping.iota_along(dims[0], 0, 2), dims))
    return count_bins(x, size, weights, binary_output, rows, dims[0])


@entry("NthElement")
def _nth(x: Tensor, n: Tensor, *, reverse: bool) -> Tensor:
    return sorting.sort(x, direction="DESCENDING" if reverse else "ASCENDING")[..., n]
