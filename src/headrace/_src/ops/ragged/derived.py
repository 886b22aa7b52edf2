"""Ragged versions of ops that are built on the dense op, which each takes first as `op`."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.ops.indexing import ignores_bad_indices, index_columns
from headrace._src.ops.ragged import arrays, reductions, rows, splits
from headrace._src.ops.ragged.elementwise import elementwise, map_flat
from headrace._src.ops.ragged.tensor import (
    RaggedTensor,
    Rows,
    as_ragged,
    axis_of,
    convert_rows,
    rank_of,
    row_count,
)
from headrace._src.prims.indexing import Gather
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.conversion import cast

Op = Callable[..., Any]


def embedding_lookup(op: Op, params: Any, ids: Any, *args: Any, **kwargs: Any) -> Rows:
    if isinstance(params, RaggedTensor):
        return arrays.gather(params, ids)
    return map_flat(lambda flat: op(params, flat, *args, **kwargs), ids)


def one_hot(op: Op, /, *args: Any, **kwargs: Any) -> Rows:
    given = inspect.signature(op).bind(*args, **kwargs).arguments
    indices, axis = given.pop("indices"), given.get("axis")
    if axis is not None and axis >= 0:
        if axis <= indices.ragged_rank:
            raise ValueError(f"`axis` must be past the ragged axes, and is {axis}.")
        given["axis"] = axis - indices.ragged_rank
    return map_flat(lambda flat: op(flat, **given), indices)


def cumsum(op: Op, x: RaggedTensor, axis: Any = 0, *args: Any, **kwargs: Any) -> Rows:
    totals = op(x.to_tensor(), axis, *args, **kwargs)
    cells = map_flat(lambda flat: shaping.iota(splits.length(flat)), x).to_sparse()
    return x._over_flat(bind(Gather, totals, *cells._columns, axis=0))


def split(
    op: Op,
    value: RaggedTensor,
    num_or_size_splits: Any,
    axis: Any = 0,
    num: Any = None,
    name: Any = None,
) -> list[Rows]:
    axis = axis_of(value, axis)
    if axis == 0:
        groups = op(shaping.iota(row_count(value)), num_or_size_splits, 0, num)
        return [rows.take_rows(value, places) for places in groups]
    if axis <= value.ragged_rank:
        raise ShapeError("Cannot split along a ragged axis.")
    parts = op(value.flat_values, num_or_size_splits, axis - value.ragged_rank, num)
    return [value._over_flat(part) for part in parts]


def gather_nd(
    op: Op,
    params: Any,
    indices: Any,
    batch_dims: int = 0,
    name: Any = None,
    bad_indices_policy: str = "",
) -> Rows:
    if ignores_bad_indices(bad_indices_policy):
        raise ValueError("With a ragged tensor, `gather_nd` cannot ignore bad indices.")
    if batch_dims:
        raise ValueError("With a ragged tensor, `gather_nd` takes no `batch_dims`.")
    if isinstance(indices, RaggedTensor):
        if rank_of(indices.flat_values) < 2:
            raise ShapeError("The last axis of `indices` may not be ragged.")
        return map_flat(lambda flat: gather_nd(op, params, flat), indices)
    places, *columns = (cast(column, dtypes.int64) for column in index_columns(indices)[1])
    for column in columns:
        level = as_ragged(params)
        start = splits.take(splits.starts(level._splits), places)
        length = splits.take(level._splits, places + 1) - start
        params, places = level._values, arrays.place_in_row(column, start, length)
    return arrays.gather(params, places)


def unsorted_segments(
    op: Op, data: Any, segment_ids: Any, num_segments: Any, name: Any = None
) -> Rows:
    data, ids = convert_rows(data), convert_rows(segment_ids)
    while rank_of(ids) > 1:
        data, ids = as_ragged(data), as_ragged(ids)
        rows.require_same_rows(data, ids)
        data, ids = data._values, ids._values
    return reductions.into_segments(op, data, cast(ids, dtypes.int64), shaping.to_dim(num_segments))


def broadcasting(count: int, op: Op, /, *args: Any, **kwargs: Any) -> Rows:
    """Applies `op` to the flat values of its first `count` arguments, broadcast together."""
    bound = inspect.signature(op).bind(*args, **kwargs)
    rest = bound.args[count:]
    return elementwise(lambda *flat: op(*flat, *rest, **bound.kwargs), bound.args[:count])


def add_n(op: Op, inputs: Any, name: str | None = None) -> Rows:
    return elementwise(lambda *flat: op(flat), list(inputs))
