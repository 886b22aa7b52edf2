"""Loop nests over a tensor's elements, with explicit vectors in the innermost."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from headrace.core import shapes
from headrace.core.shapes import typical_size
from headrace.kernel.types import INT, Kind
from headrace.kernel.values import Val
from headrace.native.arrays import Array, Buffer
from headrace.native.indices import Index, Lanes, Ramp, is_int, offset_of
from headrace.prims.dims import product
from headrace.runtime import pool

if TYPE_CHECKING:
    from headrace.native.tensors import TensorEmitter

# The same on every CPU, so that the order of a sum depends on its shape alone.
WIDTH = 16
_LEAST_TO_SHARE = 1 << 15  # Elements in a piece of work that is worth handing to another thread.
_MOST_UNROLLED = 4


@contextlib.contextmanager
def nest(k: TensorEmitter, dims: Sequence[Any]) -> Iterator[list[Any]]:
    """Scalar loops, one in another. Yields their counters."""
    with contextlib.ExitStack() as loops:
        yield [loops.enter_context(k.code.loop(dim)) for dim in dims]


def unrolled(k: TensorEmitter, count: Any) -> Iterator[Any]:
    """For a `for` statement: a few steps one by one, or the counter of one loop."""
    if isinstance(count, int) and count <= _MOST_UNROLLED:
        yield from range(count)
    else:
        with k.code.loop(count) as step:
            yield step


def unravel(number: Any, dims: Sequence[Any]) -> list[Any]:
    coordinates = []
    for dim in reversed(dims[1:]):
        coordinates.append(number % dim)
        number = number // dim
    return [number, *reversed(coordinates)]


def _is_worth_sharing(dims: Sequence[Any]) -> bool:
    return typical_size(dims) >= 4 * _LEAST_TO_SHARE


def shared(
    k: TensorEmitter, count: Any, item_dims: Sequence[Any], body: Callable[[Any, Any], None]
) -> None:
    """Has the thread pool call `body(begin, end)` for pieces of `[0, count)`, if it is large."""
    if not _is_worth_sharing([count, *item_dims]):
        body(0, count)
        return
    least = 1 + _LEAST_TO_SHARE // (product(item_dims) + 1)
    k.note("threaded")
    k.call(pool.split, k.context, *k.code.outline(body, [INT, INT]), count, least)


def across(
    k: TensorEmitter, length: Any, body: Callable[[Lanes, Any], None], vectors: bool
) -> None:
    """Calls `body(lanes, coordinate)` for the passes of a loop over `length` elements."""
    code = k.code

    def run(start: Any, width: int, mask: Val | None = None) -> None:
        lanes = Lanes(code, width, mask)
        body(lanes, Ramp(lanes, start) if width > 1 else start)

    def run_masked(start: Any) -> None:
        left = length - start
        left = (left > WIDTH).select(WIDTH, left).to(Kind("i", 32))
        run(start, WIDTH, code.lane_numbers(WIDTH, Kind("i", 32)) < left)

    if not vectors:
        with code.loop(length) as place:
            run(place, 1)
    elif isinstance(length, int):
        whole = max(length, 0) - length % WIDTH
        if whole > 0:
            with code.loop(whole, step=WIDTH) as start:
                run(start, WIDTH)
        if length > whole:
            run(whole, length - whole)
    elif k.masks_are_cheap:
        with code.loop(length, step=WIDTH) as start:
            run_masked(start)
    else:
        whole = length & -WIDTH
        with code.loop(whole, step=WIDTH) as start:
            run(start, WIDTH)
        with code.when(whole < length):
            run_masked(whole)


def each(
    k: TensorEmitter,
    dims: Sequence[Any],
    body: Callable[[Index], None],
    vectors: bool,
    spends: bool = True,
    shares: bool = False,
) -> None:
    """Lanes run along the last axis. If it `shares`, other threads may run parts of it."""
    if shapes.static_size(dims) == 0:
        return
    if spends:
        k.spend(product(dims))

    def row(outer: Sequence[Any]) -> None:
        across(k, dims[-1], lambda lanes, at: body(Index(lanes, [*outer, at])), vectors)

    def some_rows(begin: Any, end: Any) -> None:
        with k.code.loop(end, begin) as first, nest(k, dims[split:-1]) as others:
            row([*unravel(first, dims[:split]), *others])

    if not dims:
        body(Index(Lanes(k.code), []))
    elif shares and len(dims) > 1 and _is_worth_sharing(dims):
        split = 2 if len(dims) > 2 and typical_size(dims[:1]) < 16 else 1
        shared(k, product(dims[:split]), dims[split:], some_rows)
    elif len(dims) == 2 and typical_size(dims) <= WIDTH and vectors:
        for number in unrolled(k, dims[0]):  # So that a tiny matrix can stay in registers.
            row([number])
    else:
        with nest(k, dims[:-1]) as outer:
            row(outer)


def _each_offset(
    k: TensorEmitter,
    dims: Sequence[Any],
    body: Callable[[Index], None],
    vectors: bool,
    shares: bool,
) -> None:
    size = product(dims)
    k.spend(size)

    def span(first: Any, length: Any) -> None:
        across(k, length, lambda lanes, at: body(Index(lanes, None, at + first)), vectors)

    def some_vectors(begin: Any, end: Any) -> None:
        span(begin * WIDTH, (end * WIDTH < size).select(end * WIDTH, size) - begin * WIDTH)

    if shares and _is_worth_sharing(dims):
        k.note("threaded")
        task = k.code.outline(some_vectors, [INT, INT])
        k.call(pool.split, k.context, *task, (size + WIDTH - 1) // WIDTH, _LEAST_TO_SHARE // WIDTH)
    else:
        span(0, size)


def each_of(
    k: TensorEmitter, array: Array, body: Callable[[Index], None], flat: bool, shares: bool = False
) -> None:
    """Like `each`, for a body that does not care along which axis the lanes run.

    A `flat` body takes offsets as well as coordinates, so one loop may serve.
    """
    dims, vectors = array.dims, array.has_vectors
    if flat and array.flat:
        _each_offset(k, dims, body, vectors, shares and vectors)
        return
    used = len(dims)
    while used > 1 and is_int(dims[used - 1], 1):
        used -= 1
    padding = [0] * (len(dims) - used)

    def padded(index: Index) -> None:
        body(index.at([*index[:], *padding]))

    each(k, dims[:used], padded, vectors, shares=shares and vectors)


def reduce_row(
    k: TensorEmitter,
    x: Array,
    first: Sequence[Any],
    axis: int,
    combine: Any,
    start: Val,
    outer_axes: Sequence[int] = (),
) -> Val:
    """Reduces the axes from `axis` on, and `outer_axes`, at the other coordinates of `first`."""
    length = product(x.dims[axis:])
    width = min(length, WIDTH) if isinstance(length, int) else WIDTH
    neutral = start.splat(max(width, 1) if x.has_vectors else 1)
    total = k.code.variable(neutral)
    with nest(k, [x.dims[other] for other in outer_axes]) as steps:
        moved = dict(zip(outer_axes, steps, strict=True))
        row = [moved.get(place, at) for place, at in enumerate(first)]

        def add(lanes: Lanes, at: Any) -> None:
            if axis == len(x.dims) - 1:
                index = Index(lanes, [*row[:-1], at])
            else:
                index = Index(lanes, None, offset_of(row, x.dims) + at)
            value = x.at(index).to(start.type).splat(lanes.width)
            total.value = combine(total.value, _padded(value, lanes, neutral))

        across(k, length, add, x.has_vectors)
    return total.value.folded(combine)


def reduce(
    k: TensorEmitter, x: Array, axes: Sequence[int], combine: Any, start: Val, target: Buffer
) -> None:
    """`start` is the neutral element, in the type that the running result has."""
    kept = [axis for axis in range(len(x.dims)) if axis not in axes]
    k.spend(x.size)
    # Trailing axes that are reduced make one long row, if the array can be read by offset.
    first_of_row = len(x.dims) - 1
    while x.flat and first_of_row - 1 in axes:
        first_of_row -= 1

    def coordinates(place: Sequence[Any], steps: Sequence[Any] = ()) -> list[Any]:
        known = dict(zip(kept, place, strict=True)) | dict(zip(axes, steps, strict=False))
        return [known.get(axis, 0) for axis in range(len(x.dims))]

    def reduce_columns(place: Index) -> None:
        total = k.code.variable(start.splat(place.width))
        with nest(k, [x.dims[axis] for axis in axes]) as steps:
            value = x.at(place.inside(coordinates(place[:], steps)))
            total.value = combine(total.value, value.to(start.type))
        k.store(target, place, total.value)

    def reduce_rows(begin: Any, end: Any) -> None:
        others = [axis for axis in axes if axis < first_of_row]
        with k.code.loop(end, begin) as number:
            first = coordinates(unravel(number, target.dims) if kept else [])
            total = reduce_row(k, x, first, first_of_row, combine, start, others)
            k.store(target, Index(Lanes(k.code), None, number), total)

    if len(x.dims) - 1 not in axes:
        each(k, target.dims, reduce_columns, x.has_vectors, spends=False)
    elif is_int(target.size, 1) or not x.has_vectors:
        reduce_rows(0, target.size)
    elif not is_int(target.size, 0):
        shared(k, target.size, [x.dims[axis] for axis in axes], reduce_rows)


def _padded(value: Val, lanes: Lanes, neutral: Val) -> Val:
    """A partial vector as a whole one, whose other lanes change nothing."""
    if lanes.mask is not None:
        return lanes.mask.select(value, neutral)
    width = neutral.type.lanes
    if lanes.width == width:
        return value
    if lanes.width == 1:
        return neutral.with_lane(0, value)
    return value.shuffled(
        [min(lane, lanes.width) for lane in range(width)], value.like(neutral.known)
    )
