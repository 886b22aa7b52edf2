"""Makes ragged tensors from Python lists and from ranges."""

from __future__ import annotations

import builtins
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.ragged import splits
from headrace._src.ops.ragged.tensor import RaggedTensor, Rows
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert


def _is_sequence(item: Any) -> bool:
    if isinstance(item, np.ndarray | Tensor):
        return bool(item.ndim)
    return isinstance(item, list | tuple | builtins.range | RaggedTensor)


def _depth(pylist: Any) -> int:
    depth, items = 0, [pylist]
    while any(map(_is_sequence, items)):
        if not all(map(_is_sequence, items)):
            raise ValueError("All scalar values must have the same nesting depth.")
        depth, items = depth + 1, [item for row in items for item in row]
    return depth


@public
def constant(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Sequence[int] | None = None,
    name: str | None = None,
    row_splits_dtype: Any = dtypes.int64,
) -> Rows:
    """Nested lists as a RaggedTensor, or as a tensor if they are not nested."""
    dtype = None if dtype is None else dtypes.as_dtype(dtype)
    depth = _depth(pylist)
    if ragged_rank is None:
        ragged_rank = max(0, depth - 1 - len(inner_shape or ()))
    if ragged_rank < 0 or (ragged_rank and not depth):
        raise ValueError(f"`ragged_rank={ragged_rank}` does not fit {depth} levels of nesting.")
    values, nested_splits = pylist, []
    for _ in builtins.range(ragged_rank):
        if not all(map(_is_sequence, values)):
            raise ValueError(f"`ragged_rank={ragged_rank}` needs more than {depth} levels.")
        rows = [list(row) for row in values]
        nested_splits.append([0, *itertools.accumulate(map(len, rows))])
        values = [item for row in rows for item in row]
    result: Rows = convert(values, dtype).__copy__()
    if inner_shape is not None and not ragged_rank and len(inner_shape) >= depth:
        result = shaping.reshape(result, inner_shape)  # With no rows, it is the whole shape.
    elif inner_shape is not None and depth:
        if len(values) and result.shape[1:] != inner_shape:
            raise ValueError(f"The values have shape {result.shape[1:]}, not {inner_shape}.")
        result = shaping.reshape(result, [len(values), *inner_shape])
    for bounds in reversed(nested_splits):
        result = RaggedTensor(result, convert(bounds, dtypes.int64))
    return result.with_row_splits_dtype(row_splits_dtype) if nested_splits else result


@public
def range(
    starts: TensorLike,
    limits: TensorLike = None,
    deltas: TensorLike = 1,
    dtype: Any = None,
    name: str | None = None,
    row_splits_dtype: Any = dtypes.int64,
) -> RaggedTensor:
    """Row `i` is `tf.range(starts[i], limits[i], deltas[i])`. Scalars are broadcast."""
    dtype = None if dtype is None else dtypes.as_dtype(dtype)
    given = (0, starts, deltas) if limits is None else (starts, limits, deltas)
    parts = [convert(part, dtype) for part in given]
    if any(shaping.rank_of(part) > 1 for part in parts):
        raise ShapeError("`starts`, `limits` and `deltas` must be scalars or vectors.")
    dtype = max((part.dtype for part in parts), key=lambda d: (d.is_floating, d.size))
    first, limit, delta = (cast(part, dtype) for part in parts)
    check(delta != 0, "`deltas` may not be 0.")
    if dtype.is_integer:
        first, limit, delta = (cast(part, dtypes.int64) for part in (first, limit, delta))
        counts = -((first - limit) // delta)
    else:
        counts = cast(-((-((limit - first) / delta)) // 1), dtypes.int64)
    dims = shaping.dims_of(counts) or [1]
    bounds = splits.from_lengths(splits.at_least(shaping.broadcast(counts, dims), 0))
    rows, places = splits.coordinates(bounds)
    first, delta = (splits.take(shaping.broadcast(part, dims), rows) for part in (first, delta))
    values = cast(first + cast(places, delta.dtype) * delta, dtype)
    return RaggedTensor(values, bounds).with_row_splits_dtype(row_splits_dtype)


@public
def row_splits_to_segment_ids(
    splits: TensorLike, name: str | None = None, out_type: Any = None
) -> Tensor:
    """The row of each value."""
    bounds = convert(splits, hint=dtypes.int64)
    rows = RaggedTensor.from_row_splits(shaping.iota(shaping.to_dim(bounds[-1])), bounds)
    return cast(rows.value_rowids(), dtypes.as_dtype(out_type or bounds.dtype))


@public
def segment_ids_to_row_splits(
    segment_ids: TensorLike,
    num_segments: TensorLike = None,
    out_type: Any = None,
    name: str | None = None,
) -> Tensor:
    """The row splits of sorted row ids."""
    ids = convert(segment_ids, hint=dtypes.int64)
    rows = RaggedTensor.from_value_rowids(ids, ids, num_segments)
    return cast(rows.row_splits, dtypes.as_dtype(out_type or ids.dtype))
