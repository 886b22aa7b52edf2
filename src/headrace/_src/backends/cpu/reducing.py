"""Loops that reduce. The order of their arithmetic depends on shapes alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from headrace._src.backends.cpu import elements, loops
from headrace._src.backends.cpu.arrays import Array, Buffer, Lazy
from headrace._src.backends.cpu.indices import Index, Lanes, is_int, offset_of
from headrace._src.backends.cpu.loops import WIDTH
from headrace._src.core import dtypes
from headrace._src.core.shapes import typical_size
from headrace._src.kernel.values import Val
from headrace._src.prims.dims import product

if TYPE_CHECKING:
    from headrace._src.backends.cpu.tensors import TensorEmitter

Combine = Callable[[Val, Val], Val]

# A long reduction to few results works on blocks of about this many elements, and these rows.
_BLOCK_ELEMENTS = 1 << 14
_FEWEST_BLOCK_ROWS = 32


def reduce_row(
    k: TensorEmitter,
    x: Array,
    first: Sequence[Any],
    axis: int,
    combine: Combine,
    start: Val,
    outer_axes: Sequence[int] = (),
) -> Val:
    """Reduces the axes from `axis` on, and `outer_axes`, at the other coordinates of `first`."""
    length = product(x.dims[axis:])
    width = min(length, WIDTH) if isinstance(length, int) else WIDTH
    neutral = start.splat(loops.vector_width(width) if x.has_vectors else 1)
    total = k.code.variable(neutral)
    with loops.nest(k, [x.dims[other] for other in outer_axes]) as steps:
        moved = dict(zip(outer_axes, steps, strict=True))
        row = [moved.get(place, at) for place, at in enumerate(first)]

        def add(lanes: Lanes, at: Any) -> None:
            if axis == len(x.dims) - 1:
                index = Index(lanes, [*row[:-1], at])
            else:
                index = Index(lanes, None, offset_of(row, x.dims) + at)
            value = x.at(index).to(start.type).splat(lanes.width)
            total.value = combine(total.value, padded(value, lanes, neutral))

        loops.across(k, length, add, x.has_vectors)
    return total.value.folded(combine)


def padded(value: Val, lanes: Lanes, neutral: Val) -> Val:
    """A partial vector as a whole one, whose other lanes change nothing."""
    if lanes.mask is not None:
        value = lanes.mask.select(value, value.like(neutral.known))
    width = neutral.type.lanes
    if lanes.width == width:
        return value
    if lanes.width == 1:
        return neutral.with_lane(0, value)
    return value.shuffled(
        [min(lane, lanes.width) for lane in range(width)], value.like(neutral.known)
    )


def has_tiny_rows(x: Array) -> bool:
    """Whether vectors do better to run across the rows than along them."""
    length = x.dims[-1]
    is_tiny = isinstance(length, int) and 1 <= length <= elements.LONGEST_SHUFFLED_STEP
    return is_tiny and x.has_vectors and typical_size(x.dims[-2:-1]) >= WIDTH // 2


def reduce(k: TensorEmitter, x: Array, axes: Sequence[int], combine: Combine, start: Val) -> Buffer:
    """`start` is the neutral element, in the type that the running result has."""
    target = k.allocate([dim for axis, dim in enumerate(x.dims) if axis not in axes], x.dtype)
    k.spend(x.size)
    if _wants_blocks(x, axes):
        x, axes = _reduced_blocks(k, x, axes, combine, start, target), [0]
    _reduce(k, x, axes, combine, start, target, shares=True)
    return target


def _wants_blocks(x: Array, axes: Sequence[int]) -> bool:
    """Whether one pass would stride through much memory, or could not be shared."""
    if not (x.has_vectors and 0 in axes and loops.is_worth_sharing(x.dims)):
        return False
    return typical_size(x.dims[:1]) >= 2 * _block_rows(typical_size(x.dims[1:]), axes)


def _block_rows(row_size: Any, axes: Sequence[int]) -> Any:
    # With one axis reduced, a block of few rows would be hardly larger than its result.
    return _BLOCK_ELEMENTS // (row_size + 1) + (_FEWEST_BLOCK_ROWS if len(axes) == 1 else 1)


def _reduced_blocks(
    k: TensorEmitter, x: Array, axes: Sequence[int], combine: Combine, start: Val, target: Buffer
) -> Buffer:
    """Reduces each block of rows by itself."""
    length, rest = x.dims[0], x.dims[1:]
    height = _block_rows(product(rest), axes)
    count = (length + height - 1) // height
    wide = {"f32": dtypes.float32, "f64": dtypes.float64}.get(f"{start.type.kind}{start.type.bits}")
    partials = k.allocate([count, *target.dims], wide or x.dtype)

    def reduce_blocks(begin: Any, end: Any) -> None:
        with k.code.loop(end, begin) as number:
            top = number * height
            left = k.code.value(length - top)

            def element(index: Index) -> Val:
                if index.coordinates is None:
                    return x.at(Index(index.lanes, None, index.offset + top * product(rest)))
                return x.at(index.at([index[0] + top, *index[1:]]))

            block = Lazy(x.dtype, [(left < height).select(left, height), *rest], element, [x], True)
            result = partials.viewed(target.dims, number * target.size)
            _reduce(k, block, axes, combine, start, result, shares=False)

    loops.shared(k, count, [height, *rest], reduce_blocks)
    return partials


def _reduce(
    k: TensorEmitter,
    x: Array,
    axes: Sequence[int],
    combine: Combine,
    start: Val,
    target: Buffer,
    shares: bool,
) -> None:
    kept = [axis for axis in range(len(x.dims)) if axis not in axes]
    reduced_dims = [x.dims[axis] for axis in axes]
    # Trailing axes that are reduced make one long row, if the array can be read by offset.
    first_of_row = len(x.dims) - 1
    while x.flat and first_of_row - 1 in axes:
        first_of_row -= 1

    def coordinates(place: Sequence[Any], steps: Sequence[Any] = ()) -> list[Any]:
        known = dict(zip(kept, place, strict=True)) | dict(zip(axes, steps, strict=False))
        return [known.get(axis, 0) for axis in range(len(x.dims))]

    def reduce_columns(place: Index) -> None:
        total = k.code.variable(start.splat(place.width))
        with loops.nest(k, reduced_dims[:-1]) as steps:
            for (step,) in loops.unrolled(k, reduced_dims[-1:]) if axes else [(0,)]:
                value = x.at(place.inside(coordinates(place[:], [*steps, step])))
                total.value = combine(total.value, value.to(start.type))
        k.store(target, place, total.value)

    def reduce_rows(place: Index) -> None:
        others = [axis for axis in axes if axis < first_of_row]
        total = reduce_row(k, x, coordinates(place[:]), first_of_row, combine, start, others)
        k.store(target, place, total)

    by_columns = len(x.dims) - 1 not in axes or (has_tiny_rows(x) and len(x.dims) - 2 in kept)
    shares = shares and x.has_vectors and not is_int(target.size, 1)
    body, vectors = (reduce_columns, x.has_vectors) if by_columns else (reduce_rows, False)
    loops.each(k, target.dims, body, vectors, spends=False, shares=shares, work=reduced_dims)


def place_of_extreme(k: TensorEmitter, x: Array, axis: int, beats: Combine, start: Val) -> Buffer:
    """The first place along `axis` whose element `beats` `start` and is not beaten; else 0."""
    length, others = x.dims[axis], x.dims[:axis] + x.dims[axis + 1 :]
    target = k.allocate(others, dtypes.int64)
    counter = dtypes.int32 if isinstance(length, int) and length < 2**30 else dtypes.int64

    def running(width: int) -> tuple[Any, Any, Callable[[Val, Val], None]]:
        best = k.code.variable(start.splat(width))
        found = k.code.variable(k.literal(0, counter).splat(width))

        def offer(value: Val, place: Val) -> None:
            wins = beats(value, best.value)
            best.value = wins.select(value, best.value)
            found.value = wins.select(k.literal(place, counter), found.value)

        return best, found, offer

    def down_columns(place: Index) -> None:
        _, found, offer = running(place.width)
        for (step,) in loops.unrolled(k, [length]):
            offer(x.at(place.inside([*place[:axis], step, *place[axis:]])), step)
        k.store(target, place, found.value)

    def along_row(place: Index) -> None:
        best, found, offer = running(WIDTH)

        def visit(lanes: Lanes, at: Any) -> None:
            value = x.at(Index(lanes, [*place[:], at])).splat(lanes.width)
            first = at.start if lanes.width > 1 else at
            places = k.code.lane_numbers(WIDTH, k.lane_type(counter)) + k.literal(first, counter)
            offer(padded(value, lanes, start.splat(WIDTH)), places)

        loops.across(k, length, visit, vectors=True)
        extreme = best.value.folded(lambda a, b: beats(a, b).select(a, b))
        candidates = (best.value == extreme).select(found.value, counter.max)
        k.store(target, place, candidates.folded(lambda a, b: (a < b).select(a, b)))

    k.spend(x.size)
    vectors = x.has_vectors and (axis < len(others) or has_tiny_rows(x))
    by_rows = x.has_vectors and not vectors and typical_size([length]) >= WIDTH // 2
    body = along_row if by_rows else down_columns
    loops.each(k, others, body, vectors, spends=False, shares=x.has_vectors, work=[length])
    return target
