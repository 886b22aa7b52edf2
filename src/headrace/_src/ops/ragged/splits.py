"""Arithmetic on row splits: int64 vectors in which row `i` spans `splits[i]:splits[i + 1]`."""

from __future__ import annotations

from headrace._src.core import dtypes
from headrace._src.prims.arithmetic import Maximum, Minimum, Select
from headrace._src.prims.indexing import Gather, Scatter
from headrace._src.prims.reductions import Reduce
from headrace._src.prims.rows import AccumulateLengths, LocateValues
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert, convert_alike
from headrace._src.tensor.shaping import Dim


def take(x: Tensor, places: Tensor) -> Tensor:
    return bind(Gather, x, places, axis=0)


def select(condition: Tensor, a: TensorLike, b: TensorLike) -> Tensor:
    return bind(Select, condition, *convert_alike(a, b, hint=dtypes.int64))


def at_least(x: Tensor, low: TensorLike) -> Tensor:
    return bind(Maximum, *convert_alike(x, low))


def at_most(x: Tensor, high: TensorLike) -> Tensor:
    return bind(Minimum, *convert_alike(x, high))


def length(x: Tensor) -> Dim:
    """The size of the first axis."""
    return shaping.dims_of(x)[0]


def largest(counts: Tensor) -> Dim:
    """The largest of a vector, and at least 0."""
    return shaping.to_dim(at_least(bind(Reduce, counts, axes=(0,), kind="max"), 0))


def total(splits: Tensor) -> Dim:
    return shaping.to_dim(shaping.row(splits, length(splits) - 1))


def starts(splits: Tensor) -> Tensor:
    return shaping.block(splits, [0], [length(splits) - 1])


def limits(splits: Tensor) -> Tensor:
    return shaping.block(splits, [1], [length(splits) - 1])


def lengths(splits: Tensor) -> Tensor:
    count = length(splits) - 1
    return shaping.block(splits, [1], [count]) - shaping.block(splits, [0], [count])


def from_lengths(row_lengths: Tensor) -> Tensor:
    count = length(row_lengths) + 1
    splits = bind(AccumulateLengths, shaping.dim_tensor(count), row_lengths)
    return shaping.reshape(splits, [count])


def evenly(rows: Dim, row_length: Dim) -> Tensor:
    return shaping.iota(rows + 1) * row_length


def histogram(ids: Tensor, bins: Dim) -> Tensor:
    """How often each of `range(bins)` occurs."""
    ones = shaping.broadcast(convert(1, dtypes.int64), [length(ids)])
    return bind(Scatter, shaping.zeros([bins], dtypes.int64), ones, ids, axis=0, combine="sum")


def from_row_ids(ids: Tensor, rows: Dim) -> Tensor:
    return from_lengths(histogram(ids, rows))


def row_ids(splits: Tensor) -> Tensor:
    """The row of each value."""
    return coordinates(splits)[0]


def coordinates(splits: Tensor) -> tuple[Tensor, Tensor]:
    """The row of each value, and its place in that row."""
    rows, places = bind(LocateValues, shaping.dim_tensor(total(splits)), splits)
    return rows, places


def ranges(firsts: Tensor, counts: Tensor, step: Dim = 1) -> tuple[Tensor, Tensor]:
    """The values and splits of rows that count from `firsts` on."""
    splits = from_lengths(counts)
    rows, places = coordinates(splits)
    return take(firsts, rows) + places * step, splits
