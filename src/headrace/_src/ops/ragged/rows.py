"""Picks and slices the rows of ragged tensors. Each function takes dense tensors too."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.errors import InvalidArgumentError, ShapeError
from headrace._src.ops.ragged import splits
from headrace._src.ops.ragged.tensor import (
    RaggedTensor,
    Rows,
    as_ragged,
    rank_of,
    row_count,
    uniform_rows,
)
from headrace._src.prims.selection import Nonzero
from headrace._src.tensor import shaping, subscripts
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast
from headrace._src.tensor.shaping import Dim

_WHOLE = slice(None)


class RowIndexError(InvalidArgumentError, IndexError):
    """TensorFlow raises the one eagerly and the other in a graph."""


def take_rows(x: Rows, places: Tensor) -> Rows:
    """The rows at `places`, a vector."""
    if not isinstance(x, RaggedTensor):
        return splits.take(x, places)
    counts = splits.take(splits.lengths(x._splits), places)
    picked, bounds = splits.ranges(splits.take(x._splits, places), counts)
    return RaggedTensor(take_rows(x._values, picked), bounds, x._uniform, x._index_dtype)


def row_range(x: Rows, start: Dim, count: Dim) -> Rows:
    if not isinstance(x, RaggedTensor):
        return shaping.block(x, [start], [count])
    bounds = shaping.block(x._splits, [start], [count + 1])
    first = shaping.to_dim(shaping.row(bounds, 0))
    values = row_range(x._values, first, splits.total(bounds) - first)
    return RaggedTensor(values, bounds - first, x._uniform, x._index_dtype)


def expand_dims(x: Rows, axis: int) -> Rows:
    if not isinstance(x, RaggedTensor):
        return shaping.expand(x, axis)
    if axis > 1:
        return x._over(expand_dims(x._values, axis - 1))
    return uniform_rows(x, row_count(x), 1) if axis else uniform_rows(x, 1, row_count(x))


def require_same_rows(x: RaggedTensor, y: RaggedTensor) -> None:
    if x._splits._value is not y._splits._value:
        check(row_count(x) == row_count(y), _different_rows, x._splits, y._splits)
        check(x._splits == y._splits, _different_rows, x._splits, y._splits)


def _different_rows(*row_splits: np.ndarray) -> Exception:
    mine, theirs = (np.array2string(np.diff(part), threshold=12) for part in row_splits)
    return InvalidArgumentError(f"Row lengths must be the same here, and are {mine} and {theirs}.")


def mask_rows(x: Rows, mask: Rows) -> Rows:
    """Drops the entries along the mask's last axis where it is false."""
    if not 1 <= rank_of(mask) <= rank_of(x):
        raise ShapeError(f"A mask of rank {rank_of(mask)} does not fit rank {rank_of(x)}.")
    if rank_of(mask) == 1:
        sizes = row_count(x), row_count(mask)
        check(sizes[0] == sizes[1], "The mask's shape does not match: {} vs. {}.", *sizes)
        return take_rows(x, bind(Nonzero, mask))
    x, mask = as_ragged(x), as_ragged(mask)
    require_same_rows(x, mask)
    values = mask_rows(x._values, mask._values)
    if rank_of(mask) > 2:
        return RaggedTensor(values, x._splits, None, x._index_dtype)
    kept_before = splits.from_lengths(cast(mask._values, dtypes.int64))
    return RaggedTensor(values, splits.take(kept_before, x._splits), None, x._index_dtype)


def get_item(x: RaggedTensor, key: Any) -> Rows:
    keys = list(key) if isinstance(key, tuple | list) else [key]
    used = sum(part is not None and part is not ... for part in keys)
    if used > rank_of(x):
        raise IndexError(f"Too many indices for a RaggedTensor of rank {rank_of(x)}.")
    for place, part in enumerate(keys):
        if part is ...:
            keys[place : place + 1] = [_WHOLE] * (rank_of(x) - used)
            break
    return _index(x, keys).__copy__()


def _index(x: Rows, keys: list[Any]) -> Rows:
    if not keys:
        return x
    if not isinstance(x, RaggedTensor):
        return x[tuple(keys)]
    key, *rest = keys
    if key is None:
        return expand_dims(_index(x, rest), 0)
    rows = row_count(x)
    (start,), (count,), (step,), _ = subscripts.locate([rows], key)
    if not isinstance(key, slice):
        check((start >= 0) & (start < rows), _missing_row, start, rows)
        return _index(row_range(x, start, 1)._values, rest)
    if isinstance(step, int) and step == 1:
        return _index_within(x if _is_whole(key) else row_range(x, start, count), rest)
    return _index_within(take_rows(x, shaping.iota(count) * step + start), rest)


def _missing_row(row: Any, rows: Any) -> Exception:
    return RowIndexError(f"Row {row} is out of bounds for a RaggedTensor of {rows} rows.")


def _is_whole(key: slice) -> bool:
    return key.start is None and key.stop is None and key.step is None


def _index_within(x: RaggedTensor, keys: list[Any]) -> Rows:
    """`x[:, *keys]`."""
    if not keys:
        return x
    key, *rest = keys
    if key is None:
        return expand_dims(_index_within(x, rest), 1)
    if isinstance(key, slice):
        x = x if _is_whole(key) else _slice_each(x, key)
        return x._over(_index(x._values, [_WHOLE, *rest])) if rest else x
    if x._uniform is None:
        raise ValueError("Cannot index into an inner ragged dimension. Use a slice, as `x[:, :1]`.")
    (place,), *_ = subscripts.locate([x._uniform], key)
    check((place >= 0) & (place < x._uniform), _missing_row, place, x._uniform)
    return _index(take_rows(x._values, splits.starts(x._splits) + place), [_WHOLE, *rest])


def _slice_each(x: RaggedTensor, key: slice) -> RaggedTensor:
    # The arithmetic of a dense slice, on a vector of lengths instead of one.
    rows = [row_count(x)]
    (start,), (count,), (step,), _ = subscripts.locate([splits.lengths(x._splits)], key)
    counts = shaping.broadcast(shaping.dim_tensor(count), rows)
    picked, bounds = splits.ranges(splits.starts(x._splits) + start, counts, step)
    uniform = None if x._uniform is None else subscripts.locate([x._uniform], key).sizes[0]
    return RaggedTensor(take_rows(x._values, picked), bounds, uniform, x._index_dtype)
