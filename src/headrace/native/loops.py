"""Loop nests over a tensor's elements, with explicit vectors in the innermost."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from headrace.core import shapes
from headrace.kernel.types import Kind
from headrace.kernel.values import Val
from headrace.native.arrays import Array, Buffer
from headrace.native.indices import Index, Lanes, Ramp, is_int
from headrace.prims.dims import product

if TYPE_CHECKING:
    from headrace.native.lowering import Lowering

# The same on every CPU, so that the order of a sum depends on its shape alone.
WIDTH = 16


@contextlib.contextmanager
def nest(k: Lowering, dims: Sequence[Any]) -> Iterator[list[Any]]:
    """Scalar loops, one in another. Yields their counters."""
    with contextlib.ExitStack() as loops:
        yield [loops.enter_context(k.code.loop(dim)) for dim in dims]


def across(k: Lowering, length: Any, body: Callable[[Lanes, Any], None], vectors: bool) -> None:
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
    k: Lowering,
    dims: Sequence[Any],
    body: Callable[[Index], None],
    vectors: bool,
    flat: bool = False,
) -> None:
    """Lanes run along the last axis. A `flat` body takes offsets, so one loop serves."""
    if shapes.static_size(dims) == 0:
        return
    k.spend(product(dims))
    if flat:
        across(k, product(dims), lambda lanes, at: body(Index(lanes, None, at)), vectors)
    elif not dims:
        body(Index(Lanes(k.code), []))
    else:
        with nest(k, dims[:-1]) as outer:
            across(k, dims[-1], lambda lanes, at: body(Index(lanes, [*outer, at])), vectors)


def each_of(k: Lowering, array: Array, body: Callable[[Index], None], flat: bool) -> None:
    """Like `each`, for a body that does not care along which axis the lanes run."""
    dims = array.dims
    if flat and array.flat:
        each(k, dims, body, array.has_vectors, flat=True)
        return
    used = len(dims)
    while used > 1 and is_int(dims[used - 1], 1):
        used -= 1
    padding = [0] * (len(dims) - used)
    each(k, dims[:used], lambda index: body(index.at([*index[:], *padding])), array.has_vectors)


def reduce(
    k: Lowering, x: Array, axes: Sequence[int], combine: Any, start: Val, target: Buffer
) -> None:
    """`start` is the neutral element, in the type that the running result has."""
    kept = [axis for axis in range(len(x.dims)) if axis not in axes]
    k.spend(x.size)
    # Trailing axes that are reduced make one long row, if the array can be read by offset.
    first_of_row = len(x.dims) - 1
    while x.flat and first_of_row - 1 in axes:
        first_of_row -= 1
    along_rows = len(x.dims) - 1 in axes

    def coordinates(place: Index, steps: Sequence[Any], others: Sequence[int]) -> list[Any]:
        known = dict(zip(kept, place[:], strict=True)) | dict(zip(others, steps, strict=True))
        return [known.get(axis, 0) for axis in range(len(x.dims))]

    def reduce_columns(place: Index) -> None:
        total = k.code.variable(start.splat(place.width))
        with nest(k, [x.dims[axis] for axis in axes]) as steps:
            value = x.at(place.inside(coordinates(place, steps, axes)))
            total.value = combine(total.value, value.to(start.type))
        k.store(target, place, total.value)

    def reduce_rows(place: Index) -> None:
        length = product(x.dims[first_of_row:])
        width = min(length, WIDTH) if isinstance(length, int) else WIDTH
        neutral = start.splat(max(width, 1) if x.has_vectors else 1)
        total = k.code.variable(neutral)
        others = [axis for axis in axes if axis < first_of_row]
        with nest(k, [x.dims[axis] for axis in others]) as steps:
            first = coordinates(place, steps, others)

            def add(lanes: Lanes, at: Any) -> None:
                if first_of_row == len(x.dims) - 1:
                    index = Index(lanes, [*first[:-1], at])
                else:
                    index = Index(lanes, None, place.at(first).offset_in(x.dims) + at)
                value = x.at(index).to(start.type).splat(lanes.width)
                total.value = combine(total.value, _padded(value, lanes, neutral))

            across(k, length, add, x.has_vectors)
        k.store(target, place, total.value.folded(combine))

    if along_rows:
        each(k, target.dims, reduce_rows, vectors=False)
    else:
        each(k, target.dims, reduce_columns, x.has_vectors)


def _padded(value: Val, lanes: Lanes, neutral: Val) -> Val:
    """A partial vector as a whole one, whose other lanes change nothing."""
    if lanes.mask is not None:
        return lanes.mask.select(value, neutral)  # type: ignore[no-any-return]
    width = neutral.type.lanes
    if lanes.width == width:
        return value
    if lanes.width == 1:
        return neutral.with_lane(0, value)
    return value.shuffled(
        [min(lane, lanes.width) for lane in range(width)], value.like(neutral.known)
    )
