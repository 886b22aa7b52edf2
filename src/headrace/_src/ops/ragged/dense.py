"""Conversions between ragged tensors and dense or sparse ones."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.shapes import TensorShape
from headrace._src.ops.ragged import splits
from headrace._src.ops.ragged.rows import take_rows
from headrace._src.ops.ragged.tensor import RaggedTensor, Rows, as_ragged, rank_of, row_count
from headrace._src.ops.sparse.tensor import SparseTensor, from_columns, require_sparse
from headrace._src.prims.reductions import Reduce
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim
from headrace._src.tensor.subscripts import choose


def bounds(x: Rows) -> list[Dim]:
    """The dimensions of the smallest dense tensor that holds `x`."""
    if not isinstance(x, RaggedTensor):
        return shaping.dims_of(x)
    width = splits.largest(splits.lengths(x._splits)) if x._uniform is None else x._uniform
    return [row_count(x), width, *bounds(x._values)[1:]]


def to_dense(x: RaggedTensor, default: TensorLike, shape: Any) -> Tensor:
    default = shaping.zeros([], x.dtype) if default is None else convert(default, x.dtype)
    dims = bounds(x)
    if shape is not None and not (isinstance(shape, TensorShape) and shape.rank is None):
        given = shape if isinstance(shape, list | tuple | TensorShape) else shaping.to_dims(shape)
        if len(given) != len(dims):
            raise ShapeError(f"`shape` has rank {len(given)}, and the tensor {len(dims)}.")
        wanted = [-1 if dim is None else shaping.to_dim(dim) for dim in given]
        dims = [choose(want < 0, dim, want) for want, dim in zip(wanted, dims, strict=True)]
    depth = x.ragged_rank + 1
    flat = x.flat_values
    cell = dims[depth:]
    if shape is not None and cell:
        flat = _resized_cells(flat, cell, default)
    # Each place of the result gets the number of its value, or of one more that holds the default.
    places = shaping.iota(dims[0])
    present = places < row_count(x)
    for level, width in zip(x._levels(), dims[1:], strict=False):
        last = row_count(level)
        row = splits.select(present, places, last)
        start = splits.take(level._splits, row)
        limit = splits.take(level._splits, splits.at_most(row + 1, last))
        places = start[..., None] + shaping.iota(width)
        present = places < limit[..., None]
    padded = shaping.concat([flat, shaping.broadcast(default, [1, *cell])])
    return splits.take(padded, splits.select(present, places, splits.length(flat)))


def _resized_cells(flat: Tensor, cell: list[Dim], default: Tensor) -> Tensor:
    count, *own = shaping.dims_of(flat)
    kept = [choose(a < b, a, b) for a, b in zip(own, cell, strict=True)]
    origin = [0] * (len(cell) + 1)
    common = shaping.block(flat, origin, [count, *kept])
    return shaping.with_block(shaping.broadcast(default, [count, *cell]), common, origin)


def from_dense(x: Tensor, lengths: Any, padding: TensorLike, ragged_rank: int) -> RaggedTensor:
    if lengths is not None and padding is not None:
        raise ValueError("Give `lengths` or `padding`, not both.")
    is_nested = isinstance(lengths, list | tuple) and lengths and convert(lengths[0]).shape.rank
    if is_nested:
        ragged_rank = len(lengths)
    if not 0 < ragged_rank < shaping.rank_of(x):
        raise ShapeError(f"A tensor of shape {x.shape} cannot have `ragged_rank={ragged_rank}`.")
    rows = as_ragged(x)
    if is_nested:
        rows = _truncated(rows, lengths[0])
        rest = list(lengths[1:])
        return rows._over(from_dense(rows._values, rest, None, 1)) if rest else rows
    if ragged_rank > 1:
        return rows._over(from_dense(rows._values, lengths, padding, ragged_rank - 1))
    if padding is not None:
        is_data = x != convert(padding, x.dtype)
        is_data = bind(Reduce, is_data, axes=tuple(range(2, shaping.rank_of(x))), kind="max")
        ends = splits.select(is_data, shaping.iota(rows._uniform) + 1, 0)
        lengths = bind(Reduce, ends, axes=(1,), kind="max")
    return rows if lengths is None else _truncated(rows, lengths)


def _truncated(rows: RaggedTensor, lengths: TensorLike) -> RaggedTensor:
    lengths = cast(convert(lengths, hint=dtypes.int64), dtypes.int64)
    if lengths.shape.rank != 1:
        raise ShapeError(f"`lengths` must be a vector, and has shape {lengths.shape}.")
    sizes = splits.length(lengths), row_count(rows)
    check(sizes[0] == sizes[1], "There are {} lengths for {} rows.", *sizes)
    counts = splits.at_most(splits.at_least(lengths, 0), rows._uniform)
    picked, row_splits = splits.ranges(splits.starts(rows._splits), counts)
    return RaggedTensor(take_rows(rows._values, picked), row_splits)


def to_sparse(x: RaggedTensor) -> SparseTensor:
    columns = [shaping.iota(row_count(x))]
    level: Rows = x
    while rank_of(level) > 1:
        level = as_ragged(level)
        rows, places = splits.coordinates(level._splits)
        columns = [*(splits.take(column, rows) for column in columns), places]
        level = level._values
    return from_columns(columns, level, bounds(x))


def from_sparse(x: SparseTensor) -> RaggedTensor:
    if require_sparse(x).shape.rank != 2:
        raise ShapeError(f"Only a sparse matrix can become ragged, not shape {x.shape}.")
    result = RaggedTensor.from_value_rowids(x.values, x.indices[:, 0], x._dims[0])
    _, places = splits.coordinates(result._splits)
    check(places == x.indices[:, 1], "The SparseTensor is not right-ragged: a row has a gap.")
    return result
