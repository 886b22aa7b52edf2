"""Sorting, searching and finding duplicates. Each gives places, from which values are gathered."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.errors import ShapeError
from headrace._src.ir.nodes import Effect, Op
from headrace._src.ir.primitive import Primitive, primitive
from headrace._src.ir.types import TensorType, same_dtype
from headrace._src.kernel.types import INT, Kind
from headrace._src.prims import batching, dims
from headrace._src.prims.batching import Batcher
from headrace._src.prims.interfaces import Array, Lowering

# Below this length, NumPy sorts a row sooner than it selects from it.
_SHORTEST_SELECTION = 256
_LAST_KEY = 2**63 - 1


def ascending_keys(x: Any, descending: bool) -> Any:
    keys = x.astype(np.float32) if dtypes.BY_NUMPY[x.dtype].is_half else x
    if not descending:
        return keys
    return -keys if keys.dtype.kind == "f" else ~keys


def _select_smallest(keys: np.ndarray, count: int) -> np.ndarray | None:
    """The places of each row's smallest keys in order, or None if NaN is among them."""
    limit = np.partition(keys, count - 1)[..., count - 1, None]
    if (limit != limit).any():
        return None
    below, tied = keys < limit, keys == limit
    room = count - below.sum(-1, keepdims=True)
    chosen = below | (tied & (tied.cumsum(-1) <= room))
    places = chosen.nonzero()[-1].reshape(*keys.shape[:-1], count)
    order = np.take_along_axis(keys, places, -1).argsort(kind="stable")
    return np.take_along_axis(places, order, -1)


def _ordered_key(value: Any, descending: bool = False) -> Any:
    """An int64 that sorts as the number does. The two zeros are one key, and NaN is the last."""
    if value.type.kind == "f":
        sign, last = value.type.bits - 1, _LAST_KEY >> (64 - value.type.bits)
        bits = (0.0 - value if descending else value + 0.0).bitcast(Kind("i", value.type.bits))
        return (value != value).select(last, bits ^ ((bits >> sign) & last)).to(INT)
    key = value.to(INT)
    if value.type.kind == "u" and value.type.bits == 64:
        key ^= ~_LAST_KEY
    return ~key if descending else key


@primitive
class Order(Primitive):
    """The places of the first `count` elements of each row, were it sorted.

    Equal elements keep their order. NaN comes last in both directions.
    """

    reads_lazily = True
    _BAD_COUNT = "Cannot take the top {} of {} elements."

    def result_type(
        self, x: TensorType, *sizes: TensorType, count: int | None, descending: bool
    ) -> TensorType:
        if not x.require("iuf", "sort").rank:
            raise ShapeError("Cannot sort a scalar: the input must be at least 1-D.")
        if count is not None and not 0 <= count <= (count if x.dims[-1] is None else x.dims[-1]):
            raise ShapeError(self._BAD_COUNT.format(count, x.dims[-1]))
        return TensorType(dtypes.int64, (*x.dims[:-1], count))

    def effects_of(self, op: Op) -> Effect:
        return dims.raises_unless_static(op)

    def evaluate(self, xp: Any, x: Any, *sizes: Any, count: int | None, descending: bool) -> Any:
        (wanted,), length = dims.fill([count], dims.evaluated(sizes)), x.shape[-1]
        if not 0 <= wanted <= length:
            raise ShapeError(self._BAD_COUNT.format(wanted, length))
        keys = ascending_keys(x, descending)
        places = None
        if length >= _SHORTEST_SELECTION and 0 < wanted <= length // 4:
            places = _select_smallest(keys, wanted)
        if places is None:
            places = keys.argsort(kind="stable")[..., :wanted]
        return np.ascontiguousarray(places, np.int64)

    def batch(self, emit: Batcher, x: Any, *sizes: Any, **attrs: Any) -> Any:
        return NotImplemented if emit.varies(*sizes) else emit(self, x, *sizes, **attrs)

    def lower(
        self, k: Lowering, x: Array, *sizes: Array, count: int | None, descending: bool
    ) -> Array:
        from headrace._src.runtime import sorting

        (wanted,), (*leading, length) = dims.fill([count], dims.lowered(sizes)), x.dims
        k.check(
            (wanted >= 0) & (wanted <= length), self._BAD_COUNT, wanted, length, error=ShapeError
        )
        places, keys = k.allocate([*leading, wanted]), k.allocate([4 * length])

        def order_row(row: Any) -> None:
            def write_key(place: Any) -> None:
                value = x.at(place.at([*row[:], place[0]]))
                k.store(keys, place, _ordered_key(value, descending))

            k.each([length], write_key, [x])
            result = places.data + row.offset_in(leading) * wanted
            k.call(sorting.order, keys.data, length, wanted, result)

        k.spend(4 * x.size)
        k.each(leading, order_row, [x], vectors=False)
        return places


@primitive
class Bisect(Primitive):
    """For each value in a row of `values`, how many in that row of `edges` come before it.

    Both are matrices. With `after_equals`, equal elements come before it too.
    """

    reads_lazily = True
    _ROWS_DIFFER = "The leading dimensions of the sequences and the values must match"
    batch = batching.over_first_axis

    def result_type(
        self, edges: TensorType, values: TensorType, *, after_equals: bool
    ) -> TensorType:
        same_dtype("searchsorted", edges.require("iuf", "searchsorted"), values)
        if not shapes.are_compatible(edges.dims[:1], values.dims[:1]):
            raise ShapeError(f"{self._ROWS_DIFFER}: {edges.dims[0]} vs. {values.dims[0]}.")
        return TensorType(dtypes.int64, values.dims)

    def effects_of(self, op: Op) -> Effect:
        return dims.raises_unless_static(op)

    def evaluate(self, xp: Any, edges: Any, values: Any, *, after_equals: bool) -> Any:
        # The same probes as in machine code, so that both agree even on NaN and unsorted rows.
        rows, span = edges.shape
        starts = np.arange(rows)[:, None] * span
        places, flat = np.broadcast_to(starts, values.shape).copy(), edges.ravel()
        while span:
            step = (span + 1) // 2
            edge = flat[places + (step - 1)]
            places += (~(values < edge) if after_equals else edge < values) * step
            span -= step
        return places - starts

    def lower(self, k: Lowering, edges: Array, values: Array, *, after_equals: bool) -> Array:
        dims.require_equal(k, edges.dims[0], values.dims[0], self._ROWS_DIFFER)
        edges, places = k.dense(edges), k.allocate(values.dims)

        def search(place: Any) -> None:
            value, done = values.at(place), k.code.label()
            span = k.code.variable(k.code.value(edges.dims[1], INT))
            found = k.code.variable(k.code.value(0, INT))
            with k.code.loop(64):  # No length can be halved more often.
                k.code.jump_if(span.value == 0, done)
                step = (span.value + 1) >> 1
                edge = edges.at(place.inside([place[0], found.value + step - 1]))
                found.value += (~(value < edge) if after_equals else edge < value).select(step, 0)
                span.value -= step
            k.code.continue_at(done)
            k.store(places, place, found.value)

        k.each(values.dims, search, [values], vectors=False)
        return places


@primitive
class Distinct(Primitive):
    """Numbers a vector's distinct values as they first appear. No NaN equals another.

    Gives the place where each first appears, and the number of each element.
    """

    multiple_results = True

    def result_type(self, x: TensorType) -> tuple[TensorType, TensorType]:
        if x.dtype is not dtypes.string:
            x.require("biuf", "unique")
        if x.rank != 1:
            raise ShapeError(f"`unique` expects a 1D vector, not shape {shapes.describe(x.shape)}.")
        return TensorType(dtypes.int64, (None,)), TensorType(dtypes.int64, x.dims)

    def evaluate(self, xp: Any, x: Any) -> tuple[Any, Any]:
        first_places: dict[Any, int] = {}
        first = np.fromiter(map(first_places.setdefault, x.tolist(), range(len(x))), np.int64)
        places = np.fromiter(first_places.values(), np.int64)
        return places, places.searchsorted(first).astype(np.int64, copy=False)

    def lower(self, k: Lowering, x: Array) -> list[Array]:
        from headrace._src.runtime import sorting, structs
        from headrace._src.runtime.text import hashing

        x, (length,), is_string = k.dense(x), x.dims, x.dtype is dtypes.string
        firsts, numbers = k.allocate([length], on_heap=True), k.allocate([length])
        keys = k.allocate([5 * length + 2])

        def write_key(place: Any) -> None:
            value = x.at(place)
            if is_string:
                text = k.call(structs.payload, value), k.call(structs.length_of, value)
                key = k.call(hashing.fingerprint, *text).to(INT)
            else:
                key = _ordered_key(value)
            if x.dtype.is_floating:  # No number has one of the last keys, so each NaN gets its own.
                key = (value != value).select(_LAST_KEY - place.value_of(0), key)
            k.store(keys, place, key)

        k.each([length], write_key, [x])
        strings = x.data if is_string else 0
        count = k.call(
            sorting.number_distinct, keys.data, length, strings, firsts.data, numbers.data
        )
        return [k.window(firsts, [0], [count], [1]), numbers]
