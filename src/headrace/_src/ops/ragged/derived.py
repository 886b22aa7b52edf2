"""Ragged versions of ops that are built on the dense op, which each takes first as `op`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.ops.creation import ones_like
from headrace._src.ops.elementwise import sqrt
from headrace._src.ops.indexing import ignores_bad_indices, index_columns
from headrace._src.ops.ragged import arrays, reductions, rows, splits
from headrace._src.ops.ragged.elementwise import elementwise, map_flat
from headrace._src.ops.ragged.spec import RaggedTensorSpec
from headrace._src.ops.ragged.tensor import (
    RaggedTensor,
    Rows,
    as_ragged,
    axis_of,
    convert_rows,
    rank_of,
    row_count,
)
from headrace._src.ops.segments import unsorted_segment_sum
from headrace._src.ops.sequences import map_fn
from headrace._src.prims.indexing import Gather
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast
from headrace._src.tensor.shaping import Dim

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
    outer, columns = index_columns(indices)
    if not columns:  # Empty tuples each name the whole.
        return arrays.gather(rows.expand_dims(params, 0), shaping.zeros(outer, dtypes.int64))
    places, *columns = (cast(column, dtypes.int64) for column in columns)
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


def unsorted_averages(
    of_count: Callable[[Tensor], Tensor],
    op: Op,
    data: Any,
    segment_ids: Any,
    num_segments: Any,
    name: Any = None,
) -> Rows:
    """Each sum over `of_count` of its size. As in TensorFlow, an empty segment then gives NaN."""

    def average(x: Tensor, ids: Tensor, count: Dim) -> Tensor:
        totals = unsorted_segment_sum(x, ids, count)
        return totals / of_count(unsorted_segment_sum(ones_like(x), ids, count))

    return unsorted_segments(average, data, segment_ids, num_segments)


unsorted_means = functools.partial(unsorted_averages, lambda count: count)
unsorted_sqrt_n = functools.partial(unsorted_averages, sqrt)


def broadcasting(count: int, op: Op, /, *args: Any, **kwargs: Any) -> Rows:
    """Applies `op` to the flat values of its first `count` arguments, broadcast together."""
    bound = inspect.signature(op).bind(*args, **kwargs)
    rest = bound.args[count:]
    return elementwise(lambda *flat: op(*flat, *rest, **bound.kwargs), bound.args[:count])


def add_n(op: Op, inputs: Any, name: str | None = None) -> Rows:
    return elementwise(lambda *flat: op(flat), list(inputs))


def asserting(count: int, op: Op, /, *args: Any, **kwargs: Any) -> None:
    """As `broadcasting`, for an assertion, which has no result."""
    broadcasting(count, op, *args, **kwargs)


def dynamic_partition(
    op: Op, data: Any, partitions: Any, num_partitions: int, name: Any = None
) -> list[Rows]:
    stacked = arrays.stack_dynamic_partitions(data, partitions, num_partitions)
    return [stacked[number] for number in range(num_partitions)]


def repeat(op: Op, input: RaggedTensor, repeats: Any, axis: Any = None, name: Any = None) -> Rows:
    if axis is None:
        return op(input.flat_values, repeats)
    if axis_of(input, axis) != 0:
        raise ShapeError("A ragged tensor can be repeated only along axis 0.")
    return rows.take_rows(input, op(shaping.iota(row_count(input)), repeats))


def matmul(op: Op, a: Any, b: Any, *args: Any, **kwargs: Any) -> Rows:
    """Multiplies pair by pair. Each matrix must be rectangular, and their sizes may differ."""
    a, b = convert_rows(a), convert_rows(b)
    if rank_of(a) != rank_of(b) or rank_of(a) < 2:
        raise ShapeError("With a ragged tensor, `a` and `b` must have one rank, of 2 or more.")
    if rank_of(a) == 2:
        return op(_rectangular(a), _rectangular(b), *args, **kwargs)
    if rank_of(a) > 3:
        a, b = as_ragged(a), as_ragged(b)
        rows.require_same_rows(a, b)
        return a._over(matmul(op, a._values, b._values, *args, **kwargs))
    is_deep = isinstance(b, RaggedTensor) and b.ragged_rank == 2

    def product(pair: tuple[Rows, Rows]) -> Rows:
        result = matmul(op, *pair, *args, **kwargs)
        return RaggedTensor.from_tensor(result) if is_deep else result

    spec = RaggedTensorSpec(None, a.dtype, ragged_rank=int(is_deep))
    return map_fn(product, (a, b), fn_output_signature=spec)


def _rectangular(matrix: Rows) -> Tensor:
    if not isinstance(matrix, RaggedTensor):
        return matrix
    dense = matrix.to_tensor()
    check(
        splits.lengths(matrix._splits) == shaping.dims_of(dense)[1], "A matrix may not be ragged."
    )
    return dense
