"""Fusion across reductions along rows.

A value that several loops read, but only ever in the row that they are working on, needs no buffer:
the loop that finally stores something computes it once for each row, which then stays in cache.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from headrace._src.backends.cpu import elements, loops, reducing
from headrace._src.backends.cpu.arrays import Array, Buffer, Lazy
from headrace._src.backends.cpu.indices import Index, Lanes
from headrace._src.core.shapes import typical_size
from headrace._src.prims.dims import all_same, product

if TYPE_CHECKING:
    from headrace._src.backends.cpu.tensors import TensorEmitter

_LONGEST_ROW_BYTES = 32 << 10
_MOST_CACHED_BYTES = 128 << 10  # For one loop, on its thread's stack.
_GROUP_ELEMENTS, _MOST_GROUP_ROWS = 768, 16


class RowCache(Lazy):
    """Its first `leading` axes number the rows. It has one more axis, or none."""

    def __init__(
        self,
        x: Array,
        dims: Sequence[Any],
        leading: int,
        fill: Callable[[Sequence[Any], Buffer], None],
    ) -> None:
        super().__init__(x.dtype, dims, self._read, [x], aligned=False)
        self.leading, self._fill = leading, fill
        self.row_work = x.dims[leading:]
        self.row_caches = (*x.row_caches, self)

    @property
    def row_bytes(self) -> int:
        return int(product(self.dims[self.leading :]) * self.dtype.size)

    @contextlib.contextmanager
    def room(self, k: TensorEmitter, count: int) -> Iterator[None]:
        """For the rows of one group."""
        self._size = product(self.dims[self.leading :])
        with k.code.scratch(elements.memory_type(self.dtype), count * self._size) as self._room:
            yield

    def turn_to(self, place: Any) -> None:
        self._row = Buffer(self.dtype, self.dims[self.leading :], self._room + place * self._size)

    def compute(self, row: Sequence[Any]) -> None:
        self._fill(row, self._row)

    def _read(self, index: Index) -> Any:
        return self._row.at(index.at(index[self.leading :]))


def leading_of(x: Array) -> int | None:
    """How many of its axes number the rows of the caches that it reads, if it reads any."""
    return x.row_caches[0].leading if x.row_caches else None


def keeps_rows(x: Array, dims: Sequence[Any]) -> bool:
    """Whether `x`, seen with `dims`, would still read its caches in its own rows."""
    leading = leading_of(x)
    return leading is None or (
        len(dims) <= leading + 1 and all_same(x.dims[:leading], dims[:leading])
    )


def _store_row(
    k: TensorEmitter, x: Array, row: Sequence[Any], target: Buffer, at: Sequence[Any]
) -> None:
    def store(index: Index) -> None:
        k.store(target, index.at([*at, *index[:]]), x.at(index.at([*row, *index[:]])))

    loops.each(k, x.dims[len(row) :], store, x.has_vectors, spends=False)


def cached(k: TensorEmitter, x: Array) -> Array:
    """A formula, computed once for each row; or in memory, if it has none or long ones."""
    leading = leading_of(x) or len(x.dims) - 1
    length = product(x.dims[leading:])
    if not leading or not isinstance(length, int) or length * x.dtype.size > _LONGEST_ROW_BYTES:
        return k.dense(x)
    if sum(cache.row_bytes for cache in x.row_caches) >= _MOST_CACHED_BYTES:
        return k.dense(x)
    return RowCache(x, x.dims, leading, lambda row, cache: _store_row(k, x, row, cache, []))


def reduced(k: TensorEmitter, x: Array, combine: Any, start: Any) -> RowCache:
    """The reduction of each row of `x`."""

    def fill(row: Sequence[Any], cache: Buffer) -> None:
        total = reducing.reduce_row(k, x, [*row, 0], len(row), combine, start)
        k.store(cache, Index(Lanes(k.code), []), total)

    return RowCache(x, x.dims[:-1], len(x.dims) - 1, fill)


def store(k: TensorEmitter, x: Array, target: Buffer) -> None:
    """Writes a formula that reads caches, a row at a time."""
    numbering = x.dims[: leading_of(x)]
    work = max((cache.row_work for cache in x.row_caches), key=typical_size)

    # Each step visits a few short rows, so that the CPU can overlap their waits for results.
    group = min(_GROUP_ELEMENTS // (typical_size(work) + 1) + 1, _MOST_GROUP_ROWS)

    def store_rows(begin: Any, end: Any) -> None:
        with contextlib.ExitStack() as rooms:
            for cache in x.row_caches:
                rooms.enter_context(cache.room(k, group))
            store_groups(begin, end)

    def store_groups(begin: Any, end: Any) -> None:
        steps = [cache.compute for cache in x.row_caches]
        steps.append(lambda row: _store_row(k, x, row, target, row))
        with k.code.loop(end, begin, group) as first:
            left = k.code.value(end - first)
            for step in steps:
                with k.code.loop(1 if group == 1 else (left < group).select(left, group)) as place:
                    for cache in x.row_caches:
                        cache.turn_to(place)
                    step(loops.unravel(first + place, numbering))

    k.spend(product([*numbering, *work]))
    loops.shared(k, product(numbering), [len(x.row_caches), *work], store_rows)
