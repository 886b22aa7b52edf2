"""What lowering rules build tensors with: formulas, views, buffers, copies and loops."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from headrace._src.backends.cpu import elements, loops, reducing, rows
from headrace._src.backends.cpu.arrays import Array, Buffer, Lazy, Scalar, Storage, is_small
from headrace._src.backends.cpu.emitter import Emitter
from headrace._src.backends.cpu.indices import Index, Lanes, is_int, offset_of
from headrace._src.backends.cpu.live_values import reachable
from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import ResourceExhaustedError, ShapeError
from headrace._src.kernel.types import FLOAT, INT, Kind, pointer_to
from headrace._src.kernel.values import Val
from headrace._src.prims.dims import all_same, product, same
from headrace._src.prims.layout import MAX_ELEMENTS
from headrace._src.runtime import blocks, structs

_MOST_UNROLLED_CELLS = 9


def _without_units(dims: Sequence[Any]) -> list[Any]:
    return [dim for dim in dims if not is_int(dim, 1)]


def _may_overflow(dims: Sequence[Any]) -> bool:
    """Whether a size in bytes could wrap around, though each dimension alone is valid."""
    known = [dim for dim in dims if isinstance(dim, int)]
    most = product(known) * MAX_ELEMENTS ** (len(dims) - len(known))
    return bool(most > 64 * MAX_ELEMENTS)


class TensorEmitter(Emitter):
    """A `dtype` left out is that of the first result of the op being lowered."""

    # Elements

    lane_type = staticmethod(elements.lane_type)

    def literal(self, number: Any, dtype: DType) -> Val:
        return self.code.value(number, elements.lane_type(dtype))

    def rounded(self, value: Val, dtype: DType) -> Val:
        """Half types round after every op, even in a fused loop."""
        return elements.from_memory(elements.to_memory(value, dtype), dtype)

    def reinterpret(self, value: Val, source: DType, dtype: DType) -> Val:
        bits = elements.to_memory(value, source).bitcast(elements.memory_type(dtype))
        return elements.from_memory(bits, dtype)

    # Values that cost no memory

    def scalar(self, value: Any, dtype: DType | None = None) -> Scalar:
        """A number, or a handle that something else keeps alive."""
        dtype = dtype or self.result_dtype
        return Scalar(dtype, self.code.value(value, elements.lane_type(dtype)))

    def own(self, block: Val, dtype: DType | None = None) -> Scalar:
        """A handle, with a reference that a kernel made for this function."""
        return Scalar(dtype or self.result_dtype, block, self.frame.own(block))

    def retyped(self, x: Array) -> Scalar:
        return Scalar(self.result_dtype, x.value, x.storage, x.sources)

    def constant(self, array: np.ndarray) -> Array:
        dtype = dtypes.BY_NUMPY[array.dtype]
        if array.size and array.tobytes() == array.flat[0].tobytes() * array.size:
            number = array.flat[0]
            scalar = Scalar(dtype, self.literal(float(number) if dtype.is_half else number, dtype))
            return self.broadcast(scalar, array.shape)
        return Buffer(
            dtype, array.shape, self.code.data(array.tobytes(), elements.memory_type(dtype))
        )

    def lazy(
        self,
        dims: Sequence[Any],
        element: Callable[[Index], Val],
        operands: Sequence[Array],
        aligned: bool = False,
        dtype: DType | None = None,
    ) -> Array:
        """`element(index)` reads `operands`: if `aligned`, only at that same index."""
        array = Lazy(dtype or self.result_dtype, dims, element, operands, aligned)
        return array if dims else self.first_of(array)

    def first_of(self, x: Array) -> Scalar:
        value = x.at(Index(Lanes(self.code), [0] * len(x.dims)))
        return Scalar(x.dtype, value, sources=x.sources if x.dtype.is_handle else ())

    def unbroadcast(self, index: Index, dims: Sequence[Any], whole: Sequence[Any]) -> Index:
        """Where an array of `dims`, broadcast to `whole`, is read for `index`."""
        skipped = len(whole) - len(dims)
        return index.at(
            [
                at if same(dim, full) or (isinstance(dim, int) and dim != 1)
                else 0 if isinstance(dim, int)
                else at * (dim != 1).to(INT)
                for at, dim, full in zip(index[skipped:], dims, whole[skipped:], strict=True)
            ]
        )  # fmt: skip

    def broadcast(self, x: Array, dims: Sequence[Any]) -> Array:
        if all_same(x.dims, dims):
            return x
        if x.row_caches and not (len(dims) == len(x.dims) and rows.keeps_rows(x, dims)):
            x = self.dense(x)
        if is_int(x.size, 1) and not x.row_caches:
            one = x if isinstance(x, Scalar) else self.first_of(x)
            return self.lazy(dims, one.at, [one], aligned=not x.dtype.is_handle, dtype=x.dtype)
        if all_same([*[1] * (len(dims) - len(x.dims)), *x.dims], dims):
            return self.reshape(x, dims)
        return Lazy(x.dtype, dims, lambda i: x.at(self.unbroadcast(i, x.dims, dims)), [x], False)

    def reshape(self, x: Array, dims: Sequence[Any], same_rank: bool = False) -> Array:
        """With `same_rank`, the dimensions are known to be the same at run time."""
        if all_same(x.dims, dims):
            return x
        if not rows.keeps_rows(x, dims):
            x = self.dense(x)
        if not dims:
            return self.first_of(x)
        if isinstance(x, Buffer):
            return x.viewed(dims)
        if same_rank:
            return Lazy(x.dtype, dims, x.at, [x], True)
        if x.flat:
            return Lazy(
                x.dtype, dims, lambda i: x.at(Index(i.lanes, None, i.offset_in(dims))), [x], True
            )
        if not all_same(_without_units(x.dims), _without_units(dims)):
            return self.dense(x).viewed(dims)

        def element(index: Index) -> Val:
            moving = (at for at, dim in zip(index[:], dims, strict=True) if not is_int(dim, 1))
            return x.at(index.at([0 if is_int(dim, 1) else next(moving) for dim in x.dims]))

        return Lazy(x.dtype, dims, element, [x], False)

    def window(self, x: Array, starts: Any, sizes: Any, steps: Any) -> Array:
        """A block of `x`, which is a view if its elements lie in a row."""
        if isinstance(x, Buffer) and _is_contiguous(x.dims, sizes, steps):
            return x.viewed(sizes, offset_of(starts, x.dims))
        return self.lazy(sizes, lambda i: x.at(_shifted(i, starts, steps)), [x], dtype=x.dtype)

    def rows_of(self, x: Array) -> list[Array]:
        """Views of each row, of which the number is static."""
        whole, size = self.dense(x), product(x.dims[1:])
        views = [whole.viewed(x.dims[1:], size * place) for place in range(x.dims[0])]
        return [view if view.dims else self.first_of(view) for view in views]

    # Memory

    def require_valid(self, dims: Sequence[Any]) -> None:
        """Checks dimensions that came from data."""
        known = shapes.static_size(dims)
        if known is not None and known <= MAX_ELEMENTS:
            return
        unknown = [dim for dim in dims if not isinstance(dim, int)]
        rest = product(max(dim, 1) for dim in dims if isinstance(dim, int))
        if len(unknown) == 1 and rest <= self.valid_multiples.get(unknown[0], 0):
            return
        size = self.code.value(float(rest))
        for dim in [*unknown, *(dim for dim in dims if isinstance(dim, int) and dim < 0)]:
            self.check(dim >= 0, "Dimension {} must be >= 0.", dim, error=ShapeError)
            size *= self.code.value(dim, FLOAT).intrinsic("maxnum", 1.0)
        too_large = "A tensor of {} elements cannot fit in memory."
        self.check(size <= float(MAX_ELEMENTS), too_large, size, error=ResourceExhaustedError)

    def new_block(self, dtype: DType, count: Any) -> Val:
        handles = count if dtype.is_handle else 0
        block: Val = self.call(blocks.allocate, self.context, count * dtype.size, handles)
        self.require(block)
        return block

    def allocate(
        self,
        dims: Sequence[Any],
        dtype: DType | None = None,
        zeroed: bool = False,
        on_heap: bool = False,
    ) -> Buffer:
        """A new buffer, released when nothing uses it any more. Handles start null."""
        dtype = dtype or self.result_dtype
        kind, count = elements.memory_type(dtype), product(dims)
        if is_small(dtype, dims) and not on_heap:
            result = Buffer(dtype, dims, self.code.stack(kind, count))
        else:
            if _may_overflow(dims):
                self.require_valid(dims)
            block = self.new_block(dtype, count)
            data = self.call(structs.payload, block).to(pointer_to(kind))
            result = Buffer(dtype, dims, data, self.frame.own(block, is_sole=True))
        if zeroed:
            self.code.fill_bytes(result.data, 0, count * dtype.size)
        return result

    def dense(self, x: Array) -> Buffer:
        """`x` in memory, for a kernel to read at `.data`."""
        if isinstance(x, Buffer):
            return x
        if isinstance(x, Scalar):
            data = self.code.stack(elements.memory_type(x.dtype))
            data[0] = elements.to_memory(x.value, x.dtype)
            return Buffer(x.dtype, [], data, sources=x.sources)
        return self.copied(x)

    def copied(self, x: Array, on_heap: bool = False) -> Buffer:
        target = self.allocate(x.dims, x.dtype, on_heap=on_heap)
        with self.stoppable():
            self.copy(x, target)
        return target

    def copied_together(self, formulas: Sequence[Array]) -> list[Buffer]:
        """One loop stores them all, and computes what they share once. They have one shape."""
        formulas = [self.dense(x) if x.row_caches else x for x in formulas]
        targets = [self.allocate(x.dims, x.dtype) for x in formulas]

        def store(index: Index) -> None:
            for target, value in zip(targets, [x.at(index) for x in formulas], strict=True):
                self.store(target, index, value)

        whole = Lazy(formulas[0].dtype, formulas[0].dims, formulas[0].at, formulas, True)
        with self.stoppable():
            loops.each_of(self, whole, store, True, True)
        return targets

    def on_heap(self, x: Array) -> Array:
        """`x` in a block that can be handed on."""
        return x if isinstance(x, Scalar) or x.storage else self.copied(x, on_heap=True)

    def store(self, target: Array, index: Index, value: Val) -> None:
        offset = index.offset_in(target.dims)
        if target.dtype.is_handle:
            self.call(blocks.replace, self.context, target.data + offset, value)
        else:
            elements.store(target.data, offset, index.lanes, target.dtype, value)

    def copy(self, x: Array, target: Array, starts: Any = None, steps: Any = None) -> None:
        """Writes `x` into `target`: all of it, or a block of it."""
        if x.row_caches:
            rows.store(self, x, target)  # type: ignore[arg-type]
            return
        steps = steps or [1] * len(x.dims)
        if starts is not None and not _is_contiguous(target.dims, x.dims, steps):
            loops.each_of(
                self,
                x,
                lambda i: self.store(target, _shifted(i, starts, steps), x.at(i)),
                False,
                True,
            )
            return
        data = target.data if starts is None else target.data + offset_of(starts, target.dims)
        if isinstance(x, Buffer) and not x.dtype.is_handle:
            self.spend(x.size)
            self.code.copy_bytes(data, x.data, x.size * x.dtype.size, may_overlap=True)
        else:
            whole = Buffer(x.dtype, x.dims, data)
            loops.each_of(self, x, lambda index: self.store(whole, index, x.at(index)), True, True)

    def stacked(self, rows: Sequence[Array]) -> Buffer:
        """Of arrays that have the same dimensions."""
        target, lanes = self.allocate([len(rows), *rows[0].dims], rows[0].dtype), Lanes(self.code)
        for place, row in enumerate(rows):
            if row.dims:
                self.copy(row, target.viewed(row.dims, row.size * place))
            else:
                self.store(target, Index(lanes, [place]), row.value)
        return target

    def writable(self, x: Array, others: Sequence[Array]) -> tuple[Buffer, list[Array]]:
        """`x` as a buffer that may be changed, which is its own at its last use.

        Also gives `others`, the op's remaining operands, in a form that this cannot disturb.
        """
        storage = x.storage if isinstance(x, Buffer) else None
        cell = self.cells.writes_back(x)
        if storage is None or not (cell or storage in self.frame.owned):
            return self.copied(x), list(others)
        assert isinstance(x, Buffer)
        others = [self._apart_from(other, storage) for other in others]
        live = self.frame.values
        for value, array in [*live.arrays.items()] if storage in live.holders else ():
            live[value] = self._apart_from(array, storage)
        if cell:
            aliases = frozenset().union(*(other.sources for other in others))
            self.cells.secure_others(cell[0], aliases)
        self.note("in place")
        if cell:
            block, data = self.unshared(x, cell[1].hold)
            result = Buffer(x.dtype, x.dims, data, Storage(block, None, storage.parents, cell[0]))
            result.content_of = cell
            return result, others
        slot = self.frame.slots + storage.slot
        block, data = self.unshared(x, lambda block, _: self.code.store(slot, block))
        del self.frame.owned[storage]
        return Buffer(x.dtype, x.dims, data, self.frame.own(block, storage.slot, True)), others

    def unshared(self, x: Array, keep: Callable[[Val, Buffer], None]) -> tuple[Val, Val]:
        """The block and data of `x`, or of a copy, which `keep` must store in place of it."""
        assert x.storage is not None
        if x.storage.is_sole:
            return x.storage.block, x.data
        block, data = self.code.variable(x.storage.block), self.code.variable(x.data)
        with self.code.when(~self.call(blocks.is_unique, x.storage.block), likely=False):
            block.value = self.new_block(x.dtype, x.size)
            data.value = self.call(structs.payload, block.value)
            own = Buffer(x.dtype, x.dims, data.value)
            self.copy(x, own)
            keep(block.value, own)
            self.call(blocks.release, self.context, x.storage.block)
        return block.value, data.value

    def _apart_from(self, x: Array, storage: Storage) -> Array:
        if storage not in reachable([x]):
            return x
        if not isinstance(x, Scalar):
            return self.copied(x)
        self.call(blocks.retain, x.value)
        return self.own(x.value, x.dtype)

    # Loops

    def each(
        self,
        dims: Sequence[Any],
        body: Callable[[Index], None],
        arrays: Sequence[Array],
        vectors: bool = True,
        work: Sequence[Any] | None = None,
    ) -> None:
        """Calls `body(index)` for loops over `dims` in which it uses `arrays`.

        Threads may share it if its `work` for each index is given, as dimensions. Then it must not
        fail or allocate, and no two indices may write to one place.
        """
        is_plain = all(array.has_vectors for array in arrays)
        shares = is_plain and work is not None
        self.spend(product([*dims, *(work or ())]))
        loops.each(self, dims, body, vectors and is_plain, False, shares, work or ())

    def within(
        self, dims: Sequence[Any], body: Callable[[Index], None], arrays: Sequence[Array]
    ) -> None:
        """Loops that are the `work` of an `each`."""
        loops.each(self, dims, body, all(array.has_vectors for array in arrays), spends=False)

    def cells_of(self, dims: Sequence[Any]) -> Iterator[Sequence[Any]]:
        """For a `for` statement: the coordinates of a few cells one by one, or loop counters."""
        return loops.unrolled(self, dims, _MOST_UNROLLED_CELLS)

    def reduce(self, x: Array, axes: Sequence[int], combine: Any, start: Val) -> Array:
        last = len(x.dims) - 1
        by_rows = x.row_caches or self.op in self.fusion.by_rows
        if by_rows and list(axes) == [last] and rows.leading_of(x) in (None, last):
            return rows.reduced(self, x, combine, start)
        x = self.dense(x) if x.row_caches else x
        with self.stoppable():
            return reducing.reduce(self, x, axes, combine, start)

    def place_of_extreme(self, x: Array, axis: int, beats: Any, start: Val) -> Buffer:
        with self.stoppable():
            return reducing.place_of_extreme(self, x, axis, beats, start)

    def check_indices(self, indices: Array, limit: Any, text: str) -> None:
        """Raises unless all are in `[0, limit)`. `text` takes the index and the limit."""

        def check(index: Index) -> None:
            found = indices.at(index).to(INT)
            outside = found.to(Kind("u", 64)) >= limit
            if index.lanes.mask is not None:
                outside &= index.lanes.mask
            worst = outside.select(found, 0)
            with self.code.when(outside.folded(lambda a, b: a | b), likely=False):
                self.check(False, text, worst.folded(lambda a, b: (a != 0).select(a, b)), limit)

        loops.each_of(self, indices, check, flat=True)


def _is_contiguous(dims: Sequence[Any], sizes: Sequence[Any], steps: Sequence[Any]) -> bool:
    axes = [axis for axis, size in enumerate(sizes) if not is_int(size, 1)]
    first = axes[0] if axes else len(dims)
    whole = all_same(dims[first + 1 :], sizes[first + 1 :])
    return whole and all(is_int(steps[axis], 1) for axis in axes)


def _shifted(index: Index, starts: Sequence[Any], steps: Sequence[Any]) -> Index:
    places = zip(index[:], starts, steps, strict=True)
    return index.at([at * step + start for at, start, step in places])
