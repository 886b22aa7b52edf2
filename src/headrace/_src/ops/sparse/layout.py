"""Converts, orders and rearranges the cells of sparse tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import dtypes, shapes, trees
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops import sorting
from headrace._src.ops.ragged import splits
from headrace._src.ops.sparse.tensor import SparseTensor, from_columns, require_sparse
from headrace._src.prims.indexing import Gather, Scatter
from headrace._src.prims.reductions import Reduce
from headrace._src.prims.selection import Nonzero
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check, check_shape
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim
from headrace._src.tensor.subscripts import choose, clamp, masked


def cell_count(dims: Sequence[Dim]) -> Dim:
    """The product of a sparse shape, which unlike a dense one may not fit int64."""
    count = shaping.product(dims)
    if isinstance(count, int):
        fits: TensorLike = count < 2**63
    else:
        sizes = (cast(shaping.dim_tensor(dim), dtypes.float64) for dim in dims)
        fits = shaping.product(sizes) < 2.0**63
    text = "A sparse tensor of shape {} has more cells than int64 can count."
    check(fits, text, shaping.dims_tensor(dims, dtypes.int64))
    return count


def flat_places(columns: Sequence[Tensor], dims: Sequence[Dim]) -> Tensor:
    """The place of each cell in the flattened tensor."""
    if len(dims) > 1:
        cell_count(dims)
    places = columns[0]
    for column, dim in zip(columns[1:], dims[1:], strict=True):
        places = places * dim + column
    return places


def columns_of(places: Tensor, dims: Sequence[Dim]) -> list[Tensor]:
    """The inverse of `flat_places`."""
    columns = []
    for dim in reversed(dims[1:]):
        dim = choose(dim == 0, 1, dim)
        columns.append(places % dim)
        places = places // dim
    return [places, *reversed(columns)]


def _follow_their_neighbours(x: SparseTensor) -> Tensor:
    """For each cell but the first, whether it comes after the one before it in row-major order."""
    *outer, last = x._columns
    follows = last[1:] > last[:-1]
    for column in reversed(outer):
        follows = (column[1:] > column[:-1]) | ((column[1:] == column[:-1]) & follows)
    return follows


def first_of_equal_cells(x: SparseTensor) -> Tensor:
    """For each cell of a tensor that is in order, whether it is not a repeat."""
    first = shaping.iota(splits.length(x._values))[:1] == 0
    flags = shaping.concat([first, _follow_their_neighbours(x)])
    return shaping.reshape(flags, shaping.dims_of(x._values))


def require_order(x: SparseTensor) -> None:
    text = "Sparse indices are repeated or out of order. Sort them with `tf.sparse.reorder`."
    check(_follow_their_neighbours(x), text)


def _picked(x: SparseTensor, order: Tensor) -> SparseTensor:
    parts = splits.take(x._indices, order), splits.take(x._values, order), x._axes
    return SparseTensor._compose(None, parts)


@public
def to_dense(
    sp_input: SparseTensor,
    default_value: TensorLike = None,
    validate_indices: bool = True,
    name: str | None = None,
) -> Tensor:
    """The dense tensor, with `default_value` in the cells that hold nothing."""
    x = require_sparse(sp_input)
    dims, columns = x._dims, x._columns
    if not dims:  # The one cell of a scalar has no index to be put at.
        cell = SparseTensor(
            shaping.zeros([*shaping.dims_of(x._values), 1], x._indices.dtype), x._values, [1]
        )
        return shaping.reshape(to_dense(cell, default_value, validate_indices), [])
    if validate_indices:
        require_order(x)
    empty = shaping.zeros([], x.dtype) if default_value is None else convert(default_value, x.dtype)
    return bind(Scatter, shaping.broadcast(empty, dims), x._values, *columns, axis=0, combine="set")


@public
def from_dense(tensor: TensorLike, name: str | None = None) -> SparseTensor:
    """The cells of `tensor` that are not zero, false or empty."""
    tensor = convert(tensor)
    dims = shaping.dims_of(tensor)
    if not dims:
        raise ShapeError("A scalar cannot become a SparseTensor.")
    flat = shaping.reshape(tensor, [shaping.product(dims)])
    places = bind(Nonzero, flat != shaping.zeros([], flat.dtype))
    return from_columns(columns_of(places, dims), splits.take(flat, places), dims)


@public
def to_indicator(sp_input: SparseTensor, vocab_size: TensorLike, name: str | None = None) -> Tensor:
    """A bool tensor whose last axis says which ids each row holds."""
    x = require_sparse(sp_input)
    columns = [*x._columns[:-1], cast(x._values, dtypes.int64)]
    present = shaping.broadcast(convert(True), shaping.dims_of(x._values))
    dims = [*x._dims[:-1], shaping.to_dim(vocab_size)]
    return to_dense(from_columns(columns, present, dims), validate_indices=False)


@public
def eye(
    num_rows: TensorLike,
    num_columns: TensorLike = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> SparseTensor:
    """A matrix with ones on its diagonal."""
    rows = shaping.to_dim(num_rows)
    width = rows if num_columns is None else shaping.to_dim(num_columns)
    count = clamp(rows, 0, width)
    ones = shaping.broadcast(convert(1, dtypes.as_dtype(dtype)), [count])
    return from_columns([shaping.iota(count)] * 2, ones, [rows, width])


@public
def reorder(sp_input: SparseTensor, name: str | None = None) -> SparseTensor:
    """The same cells in row-major order."""
    x = require_sparse(sp_input)
    if (shapes.static_size(x._dims) or 2**63) < 2**63:
        return _picked(x, sorting.argsort(flat_places(x._columns, x._dims), stable=True))
    # One stable sort for each axis, as the number of cells may not fit in 64 bits.
    order = shaping.iota(splits.length(x._values))
    for column in reversed(x._columns):
        order = splits.take(order, sorting.argsort(splits.take(column, order), stable=True))
    return _picked(x, order)


@public
def retain(sp_input: SparseTensor, to_retain: TensorLike) -> SparseTensor:
    """The cells for which `to_retain` is true."""
    x = require_sparse(sp_input)
    every = shaping.iota(splits.length(x._values))
    return _picked(x, masked(every, convert(to_retain, dtypes.bool_)))


@public
def reshape(sp_input: SparseTensor, shape: TensorLike, name: str | None = None) -> SparseTensor:
    """The same elements in another shape, which may hold one -1."""
    x = require_sparse(sp_input)
    count, wanted = cell_count(x._dims), shaping.to_dims(shape)
    given = shaping.product(choose(dim < 0, 1, dim) for dim in wanted)
    dims = [choose(dim < 0, count // choose(given == 0, 1, given), dim) for dim in wanted]
    check(cell_count(dims) == count, "Cannot reshape {} cells to that shape.", count)
    return from_columns(columns_of(flat_places(x._columns, x._dims), dims), x._values, dims)


@public
def reset_shape(sp_input: SparseTensor, new_shape: TensorLike = None) -> SparseTensor:
    """The same cells in a larger shape, or by default in the smallest that holds them."""
    x = require_sparse(sp_input)
    if new_shape is None:
        dims = [splits.largest(column + 1) for column in x._columns]
    else:
        dims = shaping.to_dims(new_shape, len(x._dims))
        for old, new in zip(x._dims, dims, strict=True):
            check_shape(
                new >= old, "A new dimension, {}, is smaller than the old one, {}.", new, old
            )
    return from_columns(x._columns, x._values, dims)


@public
def transpose(sp_input: SparseTensor, perm: Any = None, name: str | None = None) -> SparseTensor:
    """Permutes the axes, by default into the reverse order."""
    x = require_sparse(sp_input)
    columns, dims = x._columns, x._dims
    axes = list(reversed(range(len(dims)))) if perm is None else shaping.to_dims(perm, len(dims))
    if any(isinstance(axis, Tensor) for axis in axes):
        order = shaping.dims_tensor(axes, dtypes.int64)
        is_there = shaping.expand(order, 1) == shaping.iota(len(dims))
        check(bind(Reduce, is_there, axes=(0,), kind="max"), "{} is not a permutation.", order)
        shape = splits.take(x.dense_shape, order)
        return reorder(SparseTensor(bind(Gather, x._indices, order, axis=1), x._values, shape))
    if sorted(axes) != list(range(len(dims))):
        raise ShapeError(f"{axes} is not a permutation of {len(dims)} axes.")
    return reorder(from_columns([columns[a] for a in axes], x._values, [dims[a] for a in axes]))


@public
def expand_dims(sp_input: SparseTensor, axis: Any = None, name: str | None = None) -> SparseTensor:
    """Inserts an axis of length 1, by default as the last."""
    x = require_sparse(sp_input)
    columns, dims = x._columns, x._dims
    axis = shapes.normalize_axis(-1 if axis is None else axis, len(dims) + 1)
    columns.insert(axis, shaping.zeros([splits.length(x._values)], dtypes.int64))
    dims.insert(axis, 1)
    return from_columns(columns, x._values, dims)


@public
def slice(
    sp_input: SparseTensor, start: TensorLike, size: TensorLike, name: str | None = None
) -> SparseTensor:
    """The block of `size` that begins at `start`, cut off at the tensor's edge."""
    x = require_sparse(sp_input)
    starts = shaping.to_dims(start)
    spans = zip(x._dims, starts, shaping.to_dims(size), strict=True)
    dims = [clamp(dim - first, 0, extent) for dim, first, extent in spans]
    columns = [column - first for column, first in zip(x._columns, starts, strict=True)]
    inside = convert(True)
    for column, dim in zip(columns, dims, strict=True):
        inside &= (column >= 0) & (column < dim)
    return retain(from_columns(columns, x._values, dims), inside)


@public
def concat(
    axis: int,
    sp_inputs: Sequence[SparseTensor],
    expand_nonconcat_dims: bool = False,
    name: str | None = None,
) -> SparseTensor:
    """Joins along `axis`. Other dimensions must be equal, or with the flag grow to the largest."""
    parts = [require_sparse(part) for part in sp_inputs]
    dims = parts[0]._dims
    axis = shapes.normalize_axis(axis, len(dims))
    dims[axis], shifted = 0, []
    for part in parts:
        shifted.append(part._columns)
        shifted[-1][axis] += dims[axis]
        for at, (mine, dim) in enumerate(zip(dims, part._dims, strict=True)):
            if at != axis and not expand_nonconcat_dims:
                check(mine == dim, "Cannot join a dimension of {} to one of {}.", mine, dim)
            dims[at] = mine + dim if at == axis else choose(dim > mine, dim, mine)
    columns = [shaping.concat(pieces) for pieces in zip(*shifted, strict=True)]
    return reorder(from_columns(columns, shaping.concat([part._values for part in parts]), dims))


@public
def fill_empty_rows(
    sp_input: SparseTensor, default_value: TensorLike, name: str | None = None
) -> tuple[SparseTensor, Tensor]:
    """Puts `default_value` first in each empty row. Also returns which rows were empty."""
    x = require_sparse(sp_input)
    columns, dims = x._columns, x._dims
    is_empty = splits.histogram(columns[0], dims[0]) == 0
    rows = bind(Nonzero, is_empty)
    added = [rows, *[rows * 0] * (len(dims) - 1)]
    columns = [shaping.concat(pair) for pair in zip(columns, added, strict=True)]
    filler = shaping.broadcast(convert(default_value, x.dtype), shaping.dims_of(rows))
    filled = from_columns(columns, shaping.concat([x._values, filler]), dims)
    return _picked(filled, sorting.argsort(columns[0], stable=True)), is_empty


@public
def map_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> SparseTensor:
    """Calls `op` with values in place of sparse arguments, whose indices must be the same."""
    leaves, tree = trees.flatten((args, kwargs), composites=False)
    sparse = [leaf for leaf in leaves if isinstance(leaf, SparseTensor)]
    if not sparse:
        raise ValueError("`map_values` needs at least one SparseTensor.")
    for other in sparse[1:]:
        check(other._indices == sparse[0]._indices, "The SparseTensors hold different cells.")
    args, kwargs = tree.build(x.values if isinstance(x, SparseTensor) else x for x in leaves)
    return sparse[0].with_values(op(*args, **kwargs))


@public
def split(
    sp_input: SparseTensor | None = None,
    num_split: int | None = None,
    axis: TensorLike = None,
    name: str | None = None,
) -> list[SparseTensor]:
    """`num_split` slices along `axis`. If they cannot be equal, the first are longer by one."""
    x = require_sparse(sp_input)
    dims, count = x._dims, shaping.to_int(num_split, "`num_split`")
    axis = shaping.to_axis(axis, len(dims))
    text = "`num_split` must be from 1 to the dimension, {}, and is {}."
    check_shape((count > 0) & (count <= dims[axis]), text, dims[axis], count)
    least, longer = dims[axis] // count, dims[axis] % count
    parts, starts = [], [0] * len(dims)
    for number in range(count):
        dims[axis] = least + choose(longer > number, 1, 0)
        parts.append(slice(x, starts, dims))
        starts[axis] = starts[axis] + dims[axis]
    return parts


def row(x: SparseTensor, place: Dim) -> SparseTensor:
    """The cells at `place` of the first axis, without that axis."""
    first, *columns = x._columns
    if not columns:
        raise ShapeError("A sparse vector has no rows.")
    cells = bind(Nonzero, first == place)
    picked = [splits.take(column, cells) for column in columns]
    return from_columns(picked, splits.take(x._values, cells), x._dims[1:])
