"""Rules for the primitives that pick elements, put them, sort them and find them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from headrace._src.core import dtypes
from headrace._src.prims import indexing, rows, selection, sorting
from headrace._src.saved_model.writing.graph import CannotExportError, Graph, Output
from headrace._src.saved_model.writing.rules import rule
from headrace._src.saved_model.writing.rules.layout import filled

_SCATTERS = {
    **{"set": "TensorScatterUpdate", "sum": "TensorScatterAdd"},
    **{"max": "TensorScatterMax", "min": "TensorScatterMin"},
}


def _as_index(g: Graph, x: Output) -> Output:
    return x if x.dtype is dtypes.int32 else g.cast(x, dtypes.int64)


def _tuples(g: Graph, indices: Sequence[Output]) -> Output:
    """The indices broadcast together, and stacked along a new last axis."""
    wide = [g.cast(index, dtypes.int64) for index in indices]
    if len(wide) > 1 and any(x.shape != wide[0].shape or None in x.dims for x in wide):
        zeros = g("ZerosLike", sum(wide[1:], wide[0]))
        wide = [index + zeros for index in wide]
    return g("Pack", wide, axis=-1)


def _to_front(rank: int, axis: int, count: int) -> list[int]:
    """The order of axes that puts `count` of them, from `axis` on, first."""
    return [*range(axis, axis + count), *range(axis), *range(axis + count, rank)]


def _inverse(order: list[int]) -> list[int]:
    return [order.index(axis) for axis in range(len(order))]


@rule(indexing.Gather)
def _gather(g: Graph, x: Output, *indices: Output, axis: int) -> Output:
    if len(indices) == 1:
        return g("GatherV2", x, _as_index(g, indices[0]), axis)
    middle = max(index.rank for index in indices)
    found = g(
        "GatherNd", g.transpose(x, _to_front(x.rank, axis, len(indices))), _tuples(g, indices)
    )
    return g.transpose(found, _inverse(_to_front(x.rank - len(indices) + middle, axis, middle)))


@rule(indexing.Scatter)
def _scatter(
    g: Graph, x: Output, updates: Output, *indices: Output, axis: int, combine: str
) -> Output:
    count, middle = len(indices), max(index.rank for index in indices)
    order = _to_front(x.rank, axis, count)
    x, updates = g.transpose(x, order), g.transpose(updates, _to_front(updates.rank, axis, middle))
    tuples = g.reshape(_tuples(g, indices), [-1, count])
    updates = g.reshape(updates, [g.dim(tuples, 0), *g.dims(x)[count:]])
    if combine == "prod":
        leading = g.dims(x)[:count]
        numbers = g.reshape(g.iota(math.prod(leading)), leading)
        factors = g(
            "UnsortedSegmentProd", updates, g("GatherNd", numbers, tuples), g("Size", numbers)
        )
        return g.transpose(x * g.reshape(factors, g.dims(x)), _inverse(order))
    if combine not in _SCATTERS:
        raise CannotExportError
    return g.transpose(g(_SCATTERS[combine], x, tuples, updates), _inverse(order))


@rule(selection.Nonzero)
def _nonzero(g: Graph, mask: Output) -> Output:
    return g.reshape(g("Where", mask), [-1])


@rule(sorting.Order)
def _order(g: Graph, x: Output, *sizes: Output, count: int | None, descending: bool) -> Output:
    keys = g.cast(x, dtypes.int32) if x.dtype.is_bool else x
    if not descending:
        keys = g("Neg" if x.dtype.is_floating else "Invert", keys)
    (wanted,) = filled((count,), sizes)
    return g.cast(g("TopKV2", keys, g.cast(wanted, dtypes.int32))[1], dtypes.int64)


@rule(sorting.Bisect)
def _bisect(g: Graph, edges: Output, values: Output, *, after_equals: bool) -> Output:
    return g("UpperBound" if after_equals else "LowerBound", edges, values, out_type=dtypes.int64)


@rule(sorting.Distinct)
def _distinct(g: Graph, x: Output) -> list[Output]:
    values, numbers = g("Unique", x, out_idx=dtypes.int64)
    return [g("UnsortedSegmentMin", g.iota(g.dim(x, 0)), numbers, g("Size", values)), numbers]


def splits_of(g: Graph, lengths: Output) -> Output:
    return g("ConcatV2", [[0], g("Cumsum", g.reshape(lengths, [-1]), 0)], 0)


def lengths_of(g: Graph, splits: Output) -> Output:
    ends = g("StridedSlice", splits, [1], [0], [1], end_mask=1)
    return ends - g("StridedSlice", splits, [0], [-1], [1])


def rows_of(g: Graph, splits: Output) -> Output:
    """The row of each value."""
    places = g.iota(g("Max", splits, 0))
    found = g(
        "UpperBound", g.reshape(splits, [1, -1]), g.reshape(places, [1, -1]), out_type=dtypes.int64
    )
    return g.reshape(found, [-1]) - 1


rule(rows.AccumulateLengths)(lambda g, count, lengths: splits_of(g, lengths))


@rule(rows.LocateValues)
def _locate(g: Graph, total: Output, splits: Output) -> list[Output]:
    found = rows_of(g, splits)
    return [found, g.iota(total) - g("GatherV2", splits, found, 0)]
