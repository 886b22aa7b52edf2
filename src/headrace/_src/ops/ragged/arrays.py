"""Joins, gathers and tiles ragged tensors."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops import joining, sorting
from headrace._src.ops.ragged import rows, splits
from headrace._src.ops.ragged.elementwise import elementwise, map_flat
from headrace._src.ops.ragged.tensor import (
    RaggedTensor,
    Rows,
    as_ragged,
    axis_of,
    convert_rows,
    rank_of,
    row_count,
    unflatten,
)
from headrace._src.prims.arithmetic import Select
from headrace._src.pylang.python_lists import StagedList
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert, convert_alike, is_typed
from headrace._src.tensor.shaping import Dim


def _convert_all(values: Sequence[Any]) -> list[Rows]:
    if not len(values):
        raise ValueError("There must be at least one tensor to join.")
    dtype = next((value.dtype for value in values if is_typed(value)), None)
    parts = [convert_rows(value, dtype) for value in values]
    if len(set(map(rank_of, parts))) > 1:
        raise ShapeError("The tensors to join must all have the same rank.")
    return parts


def _has_ragged(parts: Sequence[Rows]) -> bool:
    return any(isinstance(part, RaggedTensor) for part in parts)


def _append(parts: Sequence[Rows]) -> Rows:
    if not _has_ragged(parts):
        return shaping.concat(parts)
    levels = [as_ragged(part) for part in parts]
    lengths = shaping.concat([splits.lengths(level._splits) for level in levels])
    return RaggedTensor(_append([level._values for level in levels]), splits.from_lengths(lengths))


def _concat(parts: Sequence[Rows], axis: int) -> Rows:
    if not _has_ragged(parts):
        return shaping.concat(parts, axis)
    if axis == 0:
        return _append(parts)
    levels = [as_ragged(part) for part in parts]
    if axis > 1:
        for level in levels[1:]:
            rows.require_same_rows(levels[0], level)
        return levels[0]._over(_concat([level._values for level in levels], axis - 1))
    count, ways = row_count(levels[0]), len(levels)
    for level in levels[1:]:
        check(row_count(level) == count, "Cannot join {} rows to {}.", row_count(level), count)
    order = shaping.iota(count)[:, None] + shaping.iota(ways) * count
    woven = rows.take_rows(_append(levels), shaping.reshape(order, [count * ways]))
    return RaggedTensor(woven._values, shaping.block(woven._splits, [0], [count + 1], [ways]))


def concat(values: Sequence[Any], axis: Any, name: str | None = None) -> Rows:
    if isinstance(values, StagedList) and axis_of(values[0], axis) == 0:
        return _append_staged(values)
    parts = _convert_all([values] if isinstance(values, RaggedTensor) else values)
    return _concat(parts, axis_of(parts[0], axis))


@public
def stack(values: Sequence[Any], axis: Any = 0, name: str | None = None) -> Rows:
    """Stacks tensors of one rank, whose sizes may differ, along a new axis."""
    if isinstance(values, StagedList):
        return _stack_staged(values, axis)
    parts = _convert_all(values if isinstance(values, list | tuple) else [values])
    axis = axis_of(parts[0], axis, added=1)
    if not _has_ragged(parts) and (axis == rank_of(parts[0]) or axis == rank_of(parts[0]) - 1 > 0):
        return shaping.stack(parts, axis)
    if axis == 0:
        parts = [_fully_ragged(part) for part in parts] if _differ_inside(parts) else parts
        counts = shaping.stack([shaping.dim_tensor(row_count(part)) for part in parts])
        return RaggedTensor(_append(parts), splits.from_lengths(counts))
    parts = parts if _has_ragged(parts) else [_fully_ragged(part) for part in parts]
    return _concat([rows.expand_dims(part, axis) for part in parts], axis)


def _stack_staged(values: StagedList, axis: Any) -> Rows:
    rank = rank_of(values[0])
    if not rank or axis_of(values[0], axis, added=1):
        return joining.stack(values, axis)
    counts = values._mapped(lambda x: shaping.dim_tensor(row_count(x)))._as_tensor()
    return RaggedTensor(_append_staged(values._mapped(_fully_ragged)), splits.from_lengths(counts))


def _append_staged(values: StagedList) -> Rows:
    if not isinstance(values[0], RaggedTensor):
        return values._concat(0)
    lengths = values._mapped(lambda x: x.row_lengths())._concat(0)
    inner = _append_staged(values._mapped(lambda x: x.values))
    return RaggedTensor(inner, splits.from_lengths(lengths))


def _differ_inside(parts: Sequence[Rows]) -> bool:
    return not _has_ragged(parts) and rank_of(parts[0]) > 1


def _fully_ragged(x: Rows) -> Rows:
    if rank_of(x) < 2:
        return x
    level = as_ragged(x)
    return RaggedTensor(_fully_ragged(level._values), level._splits)


@public
def boolean_mask(data: Any, mask: Any, name: str | None = None) -> Rows:
    """Drops what the mask's last axis marks false, and keeps the axes before it."""
    return rows.mask_rows(convert_rows(data), convert_rows(mask, dtypes.bool_))


def flattening_mask(tensor: Any, mask: Any, axis: Any = None, name: str | None = None) -> Rows:
    """`tf.boolean_mask`, which makes one axis of those that the mask covers."""
    if axis is not None and operator.index(axis):
        raise ValueError("A ragged tensor can only be masked from axis 0 on.")
    mask = convert_rows(mask, dtypes.bool_)
    kept = rows.mask_rows(convert_rows(tensor), mask)
    return kept.merge_dims(0, rank_of(mask) - 1) if rank_of(mask) > 1 else kept


def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    axis: Any = None,
    batch_dims: int = 0,
    name: str | None = None,
) -> Rows:
    params, indices = convert_rows(params), convert_rows(indices)
    batch_dims += rank_of(indices) if batch_dims < 0 else 0
    axis = axis_of(params, batch_dims if axis is None else axis)
    if not 0 <= batch_dims <= min(axis, rank_of(indices)):
        raise ValueError(f"`batch_dims={batch_dims}` may exceed neither `axis` nor the rank.")
    return _gather(params, map_flat(_as_places, indices), axis, batch_dims)


def _as_places(indices: Tensor) -> Tensor:
    indices._type.require("iu", "gather")
    return cast(indices, dtypes.int64)


def _gather(params: Rows, indices: Rows, axis: int, batch_dims: int) -> Rows:
    if axis == 0:
        return map_flat(lambda places: _take_shaped(params, places), indices)
    params = as_ragged(params)
    if axis > 1 and batch_dims:
        if batch_dims == 1:
            repeated = rows.take_rows(indices, splits.row_ids(params._splits))
            return params._over(_gather(params._values, repeated, axis - 1, 1))
        indices = as_ragged(indices)
        rows.require_same_rows(params, indices)
        return params._over(_gather(params._values, indices._values, axis - 1, batch_dims - 1))
    if axis > 1:
        return params._over(_gather(params._values, indices, axis - 1, 0))
    if not batch_dims:
        indices = rows.expand_dims(indices, 0)
    column = (slice(None), *[None] * (rank_of(indices) - 1))
    starts, lengths = splits.starts(params._splits)[column], splits.lengths(params._splits)[column]
    return _gather(params._values, elementwise(place_in_row, [indices, starts, lengths]), 0, 0)


def place_in_row(index: Tensor, start: Tensor, length: Tensor) -> Tensor:
    check((index >= 0) & (index < length), "An index is outside its row of a ragged tensor.")
    return index + start


def _without_uniform_rows(x: Rows) -> Rows:
    """TensorFlow's gather forgets which axes were uniform."""
    if not isinstance(x, RaggedTensor):
        return x
    return RaggedTensor(_without_uniform_rows(x._values), x._splits, None, x._index_dtype)


def _take_shaped(params: Rows, places: Tensor) -> Rows:
    if not isinstance(params, RaggedTensor):
        return splits.take(params, places)
    dims = shaping.dims_of(places)
    result = rows.take_rows(params, shaping.reshape(places, [shaping.product(dims)]))
    if not dims:
        return result._values
    result = _without_uniform_rows(result)
    for axis in reversed(range(1, len(dims))):
        result = RaggedTensor(result, splits.evenly(shaping.product(dims[:axis]), dims[axis]))
    return result


def tile(input: RaggedTensor, multiples: TensorLike, name: str | None = None) -> Rows:
    times = shaping.to_dims(multiples)
    if len(times) != rank_of(input):
        raise ShapeError(f"There are {len(times)} multiples for rank {rank_of(input)}.")
    return _tile(input, times)


def _tile(x: Rows, times: Sequence[Dim]) -> Rows:
    if not isinstance(x, RaggedTensor):
        dims = shaping.dims_of(x)
        spread = shaping.reshape(x, [size for dim in dims for size in (1, dim)])
        pairs = list(zip(times, dims, strict=True))
        repeated = shaping.broadcast(spread, [size for pair in pairs for size in pair])
        return shaping.reshape(repeated, [count * dim for count, dim in pairs])
    count = row_count(x)
    x = x._over(_tile(x._values, [1, *times[2:]]))
    order = shaping.broadcast(shaping.iota(count)[:, None], [times[0], count, times[1]])
    bounds = splits.from_lengths(_tile(splits.lengths(x._splits), times[:1]) * times[1])
    order = shaping.reshape(order, [times[0] * count * times[1]])
    uniform = None if x._uniform is None else x._uniform * times[1]
    return RaggedTensor(rows.take_rows(x, order)._values, bounds, uniform, x._index_dtype)


def expand_dims(input: RaggedTensor, axis: Any, name: str | None = None) -> Rows:
    return rows.expand_dims(input, axis_of(input, axis, added=1))


def squeeze(input: RaggedTensor, axis: Any = None, name: str | None = None) -> Rows:
    if axis is None:
        raise ValueError("A ragged tensor can only be squeezed along a given `axis`.")
    result: Rows = input
    for one in sorted({axis_of(input, a) for a in shaping.to_dims(axis)}, reverse=True):
        result = _squeeze(result, one)
    return result


def _squeeze(x: Rows, axis: int) -> Rows:
    text = "Cannot squeeze an axis whose length is not 1."
    if axis == 0:
        check(row_count(x) == 1, text)
        return unflatten(x, [])
    if not isinstance(x, RaggedTensor):
        dims = shaping.dims_of(x)
        check(dims.pop(axis) == 1, text)
        return shaping.reshape(x, dims)
    if axis > 1:
        return x._over(_squeeze(x._values, axis - 1))
    check(splits.lengths(x._splits) == 1, text)
    return x._values


def reverse(tensor: RaggedTensor, axis: Any, name: str | None = None) -> Rows:
    axes = {axis_of(tensor, one) for one in shaping.to_dims(axis)}
    return tensor[
        tuple(slice(None, None, -1 if a in axes else None) for a in range(rank_of(tensor)))
    ]


def size(input: RaggedTensor, out_type: Any = None, name: str | None = None) -> Tensor:
    count = shaping.product(shaping.dims_of(input.flat_values))
    return shaping.size_tensor(count, dtypes.as_dtype(out_type or dtypes.int32))


def rank(input: RaggedTensor, name: str | None = None) -> Tensor:
    return convert(rank_of(input), dtypes.int32)


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Rows:
    condition = convert_rows(condition, dtypes.bool_)
    if x is None and y is None:
        cells = condition.to_sparse()
        return rows.mask_rows(cells.indices, cells.values)
    if x is None or y is None:
        raise ValueError("`x` and `y` must both be given, or neither.")
    return elementwise(lambda c, a, b: bind(Select, c, *convert_alike(a, b)), [condition, x, y])


@public
def stack_dynamic_partitions(
    data: Any, partitions: Any, num_partitions: TensorLike, name: str | None = None
) -> RaggedTensor:
    """Row `i` holds the slices of `data` whose number in `partitions` is `i`, in their order."""
    values, numbers = convert_rows(data), convert_rows(partitions)
    depth, count = rank_of(numbers), shaping.to_dim(num_partitions)
    if depth > rank_of(values):
        raise ShapeError("The shape of `data` must start with that of `partitions`.")
    if not depth:
        values, numbers = values[None], numbers[None]
    for _ in range(depth - 1):
        mine, theirs = as_ragged(values), as_ragged(numbers)
        check(row_count(mine) == row_count(theirs), "`data` and `partitions` differ in shape.")
        check(mine._splits == theirs._splits, "`data` and `partitions` differ in shape.")
        values, numbers = mine._values, theirs._values
    check(row_count(values) == row_count(numbers), "`data` and `partitions` differ in shape.")
    ids = convert(numbers)
    if isinstance(data, RaggedTensor) and ids.dtype.is_integer:
        ids = cast(ids, data.row_splits.dtype)
    order = sorting.argsort(ids, stable=True)
    gathered = gather(values, order)
    return RaggedTensor.from_value_rowids(gathered, splits.take(ids, order), count)
