"""Picking elements: by condition, by index, or as a block."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import DTypeError, InvalidArgumentError, ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.hot_ops import compiled_when_hot
from headrace._src.ops.versions import instead, ragged_ops
from headrace._src.prims.arithmetic import Select
from headrace._src.prims.indexing import Gather
from headrace._src.prims.reductions import Reduce
from headrace._src.prims.selection import Nonzero
from headrace._src.tensor import shaping, subscripts
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check, check_shape
from headrace._src.tensor.conversion import as_truths, cast, convert, convert_alike
from headrace._src.tensor.shaping import Dim, dims_of, rank_of, to_axis, to_dims
from headrace._src.tensor.variable import VariableSlice


@public(ragged=instead(ragged_ops.arrays.where))
@compiled_when_hot
def where(
    condition: TensorLike, x: TensorLike = None, y: TensorLike = None, name: str | None = None
) -> Tensor:
    """Returns `x` where `condition` holds, else `y`. With neither, the indices where it holds."""
    if x is not None and y is not None:
        return bind(Select, convert(as_truths(condition), hint=dtypes.bool_), *convert_alike(x, y))
    if x is not None or y is not None:
        raise ValueError("`x` and `y` must both be given, or both be None.")
    mask = cast(convert(condition), dtypes.bool_)
    places = bind(Nonzero, shaping.flatten(mask))
    if not rank_of(mask):
        return shaping.zeros([*dims_of(places), 0], dtypes.int64)
    if rank_of(mask) == 1:
        return shaping.expand(places, 1)
    return shaping.stack(_coordinates(places, dims_of(mask)), 1)


def _coordinates(places: Tensor, dims: Sequence[Dim]) -> list[Tensor]:
    """For places in row-major order, their index along each axis."""
    found = []
    for dim in reversed(dims[1:]):
        divisor = shaping.dim_tensor(shaping.at_least(dim, 1), places.dtype)
        found.append(places % divisor)
        places = places // divisor
    return [places, *reversed(found)]


@public
def unravel_index(indices: TensorLike, dims: TensorLike, name: str | None = None) -> Tensor:
    """Returns the coordinates in shape `dims` of flat `indices`, a row for each axis."""
    places, extent = to_indices(indices), to_dims(dims)
    wide, count = cast(places, dtypes.int64), shaping.product(extent)
    check((wide >= 0) & (wide < count), "Indices {} are not all in [0, {}).", places, count)
    return shaping.stack(_coordinates(places, extent))


def to_indices(indices: TensorLike) -> Tensor:
    """A tensor of integers. An empty list is one too."""
    tensor = convert(indices, hint=dtypes.int32 if type(indices) in (list, tuple) else None)
    if not tensor._dtype.is_integer:
        raise DTypeError(f"Indices must be integers, and these are {tensor._dtype.name}.")
    return tensor


def _batch_indices(batch: Sequence[Dim], other: Sequence[Dim], rank: int) -> list[Tensor]:
    """An index for each batch axis, which broadcasts against indices of `rank` dimensions."""
    for dim, wanted in zip(batch, other, strict=False):
        if not shaping.same_dim(dim, wanted):
            check_shape(dim == wanted, "The batch dimensions differ: {} vs. {}.", dim, wanted)
    return [shaping.iota_along(dim, axis, rank) for axis, dim in enumerate(batch)]


@public(ragged=instead(ragged_ops.arrays.gather))
def gather(
    params: TensorLike,
    indices: TensorLike,
    validate_indices: Any = None,
    axis: TensorLike = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Tensor:
    """Returns the slices of `params` at `indices` along `axis`. Indices are always checked.

    The first `batch_dims` axes of both go together, as if by a loop over them.
    """
    x, indices = convert(params), to_indices(indices)
    batch_dims = shaping.to_int(batch_dims, "`batch_dims`")
    if batch_dims < 0:
        batch_dims += rank_of(indices)
    axis = to_axis(batch_dims if axis is None else axis, rank_of(x))
    if batch_dims == 0:
        return bind(Gather, x, indices, axis=axis)
    if not 0 <= batch_dims <= min(axis, rank_of(indices)):
        raise ShapeError(
            f"`batch_dims` must be at most the axis, {axis}, and the rank of the indices, "
            f"{rank_of(indices)}. It is {batch_dims}."
        )
    dims, picked = dims_of(x), dims_of(indices)
    between = axis - batch_dims
    if between:
        indices = shaping.reshape(
            indices, picked[:batch_dims] + [1] * between + picked[batch_dims:]
        )
    leading = _batch_indices(dims[:axis], picked[:batch_dims], rank_of(indices))
    return bind(Gather, x, *leading, indices, axis=0)


def index_columns(indices: TensorLike) -> tuple[list[Dim], list[Tensor]]:
    """Takes apart index tuples along the last axis: their other dimensions, and each column."""
    if isinstance(indices, list | tuple) and len(indices) == 1:
        (only,) = indices
        if isinstance(only, list | tuple) and only:
            # One tuple of scalars, as loops write it, never has to be packed into a tensor.
            if all(type(part) is int or getattr(part, "shape", None) == () for part in only):
                return [1], [
                    to_indices([part]) if type(part) is int else shaping.expand(to_indices(part), 0)
                    for part in only
                ]
    tuples = to_indices(indices)
    if not rank_of(tuples):
        raise ShapeError("The indices must be at least a vector.")
    *outer, depth = dims_of(tuples)
    depth = shaping.to_int(depth, "The last dimension of the indices")
    if depth == 1:
        return outer, [shaping.reshape(tuples, outer)]
    return outer, [tuples[..., column] for column in range(depth)]


def ignores_bad_indices(policy: str) -> bool:
    if policy not in ("", "DEFAULT", "ERROR", "IGNORE"):
        raise InvalidArgumentError(
            f'`bad_indices_policy` must be "DEFAULT", "ERROR" or "IGNORE", not {policy!r}.'
        )
    return policy == "IGNORE"


def are_inside(columns: Sequence[Tensor], dims: Sequence[Dim]) -> Tensor:
    """Which index tuples name a place within `dims`."""
    inside = convert(True)
    for column, dim in zip(columns, dims, strict=False):
        wide = cast(column, dtypes.int64)
        inside = inside & (wide >= 0) & (wide < dim)
    return inside


@public(ragged=ragged_ops.derived.gather_nd)
@compiled_when_hot
def gather_nd(
    params: TensorLike,
    indices: TensorLike,
    batch_dims: int = 0,
    name: str | None = None,
    bad_indices_policy: str = "",
) -> Tensor:
    """Returns the slices of `params` that the tuples along the last axis of `indices` name.

    One that is out of range is an error, or with `bad_indices_policy="IGNORE"` gives zeros.
    """
    x = convert(params)
    outer, columns = index_columns(indices)
    if not 0 <= batch_dims <= min(len(outer), rank_of(x) - 1):
        raise ShapeError(f"`batch_dims` must be less than both ranks, and is {batch_dims}.")
    leading = _batch_indices(dims_of(x)[:batch_dims], outer, len(outer))
    if not columns:  # Empty tuples each name the whole.
        x, columns = shaping.expand(x, batch_dims), [shaping.zeros(outer, dtypes.int64)]
    if not ignores_bad_indices(bad_indices_policy):
        return bind(Gather, x, *leading, *columns, axis=0)
    inside = are_inside(columns, dims_of(x)[batch_dims:])
    found = bind(Gather, x, *leading, *(where(inside, column, 0) for column in columns), axis=0)
    inside = shaping.reshape(inside, outer + [1] * (rank_of(found) - len(outer)))
    return bind(Select, inside, found, shaping.zeros([], x.dtype))


@public(ragged=instead(ragged_ops.arrays.flattening_mask))
@compiled_when_hot
def boolean_mask(
    tensor: TensorLike, mask: TensorLike, axis: int | None = None, name: str | None = "boolean_mask"
) -> Tensor:
    """Returns the entries where `mask` is true. It covers the axes from `axis` on."""
    x, mask = convert(tensor), cast(convert(mask), dtypes.bool_)
    if not rank_of(mask):
        raise ShapeError("The mask cannot be a scalar.")
    return subscripts.masked(x, mask, to_axis(0 if axis is None else axis, rank_of(x)))


@public
def slice(input_: TensorLike, begin: Any, size: Any, name: str | None = None) -> Tensor:
    """Returns the block of shape `size` at `begin`. A size of -1 reaches to the end."""
    x = convert(input_)
    dims = dims_of(x)
    starts, sizes = to_dims(begin, len(dims)), to_dims(size, len(dims))
    if not len(starts) == len(sizes) == len(dims):
        raise ShapeError(f"`begin` and `size` must each have {len(dims)} entries, one per axis.")
    for axis, (start, extent, dim) in enumerate(zip(starts, sizes, dims, strict=True)):
        if not shaping.is_measured(extent):
            sizes[axis] = extent = shaping.choose(extent == -1, dim - start, extent)
        if not (shaping.same_dim(start, 0) and shaping.same_dim(extent, dim)):
            fits = (start >= 0) & (extent >= 0) & (start + extent <= dim)
            check_shape(fits, "Cannot take {} entries from {} on, of {}.", extent, start, dim)
    return shaping.block(x, starts, sizes)


@public
def strided_slice(
    input_: TensorLike,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    var: Any = None,
    name: str | None = None,
) -> Tensor:
    """Returns `input_[begin[0]:end[0]:strides[0], ...]`. Bit `i` of a mask changes entry `i`.

    With a Variable as `var`, the result's `assign` writes to that part of it.
    """
    starts, stops = to_dims(begin), to_dims(end)
    steps = [1] * len(starts) if strides is None else to_dims(strides)
    if not len(starts) == len(stops) == len(steps):
        raise ShapeError("`begin`, `end` and `strides` must have the same length.")
    key: list[Any] = []
    for place, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        bit = 1 << place
        if ellipsis_mask & bit:
            key.append(...)
        elif new_axis_mask & bit:
            key.append(None)
        elif shrink_axis_mask & bit:
            key.append(start)
        else:
            start, stop = None if begin_mask & bit else start, None if end_mask & bit else stop
            key.append(builtins.slice(start, stop, step))
    part = subscripts.get_item(convert(input_), tuple(key))
    return part if var is None else VariableSlice(part._value, part._dtype, var, tuple(key))


@public
@compiled_when_hot
def sequence_mask(
    lengths: TensorLike,
    maxlen: TensorLike = None,
    dtype: Any = dtypes.bool_,
    name: str | None = None,
) -> Tensor:
    """Returns a row for each length, of `maxlen` entries of which the first `length` are true."""
    lengths = cast(convert(lengths), dtypes.int64)
    if maxlen is None:
        longest = bind(Reduce, lengths, axes=tuple(range(rank_of(lengths))), kind="max")
        maxlen = shaping.at_least(shaping.to_dim(longest), 0)
    inside = shaping.iota(shaping.to_dim(maxlen)) < shaping.expand(lengths, rank_of(lengths))
    return cast(inside, dtypes.as_dtype(dtype))
