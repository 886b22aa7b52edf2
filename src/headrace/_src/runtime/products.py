"""Matrix products in blocks that fit the caches, for any element type.

`products32` and `products64` instantiate these, so that a program compiles only what it uses.
The inner dimension is cut by the shapes alone, so the number of threads changes no sum.
"""

from __future__ import annotations

from typing import Any

from headrace._src.kernel.subset import inline, leading_zeros, null, stack, view
from headrace._src.kernel.types import Bytes, Ptr, Struct, kind_of
from headrace._src.runtime import blocks, pool, prefetching, scratch, tiles
from headrace._src.runtime.prefetching import LINE, Stream
from headrace._src.runtime.structs import Block, Context, payload, world
from headrace._src.runtime.tiles import ROWS, Run, Sweep, ceiling, evenly, local

_DEEPEST = 384  # Steps of the inner dimension in one block.
# A transposed left matrix is copied for each block of columns, so those had better be wide.
_DEEPEST_TRANSPOSED = 256
# The gradient of a narrow layer has few tiles, which must prefetch all of the next block.
_NARROW_RESULT, _DEEPEST_FOR_NARROW = 192, 96
_TALLEST = 16 * ROWS  # Rows in one task, so that Ctrl-C is soon seen.
_SHORTEST = ROWS  # Rows for which it is worth packing a block once more.
_OWN_ROWS = 256  # With so many each, threads keep to the rows that they have in other kernels.
_STRIP = 48  # Rows of the left matrix that are prefetched, or copied, at a time.
SCRATCH_BYTES = tiles.BLOCK_ROOM + _STRIP * (4 * _DEEPEST + LINE)  # That float32 needs.
# So few rows use each number of the right matrix so little that it is read in place, a few of its
# rows at a time.
_FEW_ROWS, _FEW_STEPS = 4, 8
_FIRST_CACHE_BYTES = 32 << 10
LEAST_WORK_TO_SHARE = 1 << 18  # Multiplications.
_SHORT_WORK, _WORK_OF_A_MOVE = 1 << 21, 32
_STEPS_IN_A_PART, _MOST_PARTS, _MOST_IN_PARTS = 1024, 32, 1 << 19


class Product(Struct):
    """`c = a @ b`. The strides count elements. One of each matrix's two is 1."""

    a: Bytes
    b: Bytes
    c: Bytes
    rows: int
    inner: int
    columns: int
    a_row: int
    a_inner: int
    b_inner: int
    b_column: int
    adds: int  # To what `c` holds.
    is_packed: int  # `b` is whole panels, one after another.
    bias: Bytes  # As in a sweep, for float32.
    rectifies: int
    is_bfloat: int  # For half types.
    # The rest is the plan.
    partials: Bytes  # The results of all parts of the inner dimension but the first.
    part_steps: int
    block_steps: int
    block_rows: int
    block_columns: int
    row_blocks: int
    column_blocks: int
    packs: int
    has_room: int


@inline
def count_parts(steps: int, size: int) -> int:
    """In how many parts to sum `steps` terms, for a result too small for threads to share."""
    most = min(steps // _STEPS_IN_A_PART, _MOST_IN_PARTS // max(size, 1), _MOST_PARTS)
    return 1 << 63 - leading_zeros(most | 1)


@inline
def count_tasks(work: int) -> int:
    """How many pieces keep the threads busy, for so many multiplications."""
    threads = world().threads
    if threads == 1 or work < 2 * LEAST_WORK_TO_SHARE:
        return 1
    return min(work // LEAST_WORK_TO_SHARE, threads * (1 if work < 1 << 24 else 2))


@inline
def add_parts(target: Any, partials: Any, count: int, size: int) -> None:
    for part in range(count):
        tiles.add_to(target, partials + part * size, size)


@inline
def _plan(job: Product, parts: int, tasks: int, element: Any) -> None:
    full, size = tiles.panel_width(element), kind_of(element).size
    is_small = job.inner * job.columns * size <= _FIRST_CACHE_BYTES
    is_thin = job.rows <= _FEW_ROWS and job.b_column == 1 and not (is_small or job.is_packed)
    job.packs = job.b_column != 1 or not (is_small or is_thin or job.columns <= full)
    job.part_steps, job.block_steps = job.inner, max(job.inner, 1)
    job.block_rows, job.block_columns = job.rows, job.columns
    job.row_blocks = job.column_blocks = 1
    deepest = _DEEPEST
    if job.a_inner != 1:
        is_narrow = job.rows + job.columns <= _NARROW_RESULT
        deepest = _DEEPEST_FOR_NARROW if is_narrow else _DEEPEST_TRANSPOSED
    is_shallow = job.inner <= deepest and job.rows <= _TALLEST
    if is_small and is_shallow and tasks == 1 and job.columns <= 4 * full:
        return
    job.part_steps = ceiling(job.inner, parts)
    job.block_steps = _FEW_STEPS if is_thin else evenly(job.part_steps, deepest, 1)
    widest = tiles.block_elements(element) // max(job.block_steps, 64)
    job.column_blocks = ceiling(job.columns, widest & -full)
    wanted = ceiling(tasks, parts)
    job.row_blocks = max(
        ceiling(job.rows, _TALLEST), min(ceiling(wanted, job.column_blocks), job.rows // _SHORTEST)
    )
    threads = min(ceiling(world().threads, parts), wanted)
    if job.a_inner == 1 and job.rows >= threads * _OWN_ROWS:
        job.row_blocks = ceiling(job.row_blocks, threads) * threads
    elif job.row_blocks == 1:  # As many for each thread.
        job.column_blocks = ceiling(job.column_blocks, wanted) * wanted
    elif tasks > 1 and job.column_blocks & 1:
        job.row_blocks += job.row_blocks & 1
    job.block_columns = ceiling(job.columns, job.column_blocks * full) * full
    job.column_blocks = ceiling(job.columns, job.block_columns)
    if job.column_blocks * job.row_blocks < wanted:
        job.row_blocks = ceiling(wanted, job.column_blocks)
    job.block_rows = ceiling(job.rows, job.row_blocks * 6) * 6
    job.row_blocks = ceiling(job.rows, job.block_rows)


@inline
def _is_mostly_moving(job: Product) -> bool:
    """Whether it is so short that sending its numbers to another core would eat the gain."""
    work, moved = job.rows * job.inner * job.columns, job.rows * (job.inner + job.columns)
    moved += 0 if job.is_packed else job.inner * job.columns
    return job.rows > _FEW_ROWS and work < min(_SHORT_WORK, _WORK_OF_A_MOVE * moved)


@inline
def _is_long_and_narrow(job: Product) -> bool:
    """Then each of two threads had better sum the rows that it has just made."""
    return job.inner >= 2 * _DEEPEST_TRANSPOSED and job.inner >= 2 * max(job.rows, job.columns)


@inline
def multiply(context: Context, job: Product, task: Bytes, element: Any) -> bool:
    """Has `task`, which is `multiply_blocks` for `element`, run over all blocks.

    With a null context it works alone. It returns false if memory ran out.
    """
    size = job.rows * job.columns
    if size == 0:
        return True
    parts, tasks, room = 1, 1, null(Block)
    if context:
        tasks = count_tasks(max(job.rows, 8) * max(job.columns, 8) * job.inner)
        if tasks > 1 and _is_mostly_moving(job):
            tasks = 1
        if job.inner >= 2 * _STEPS_IN_A_PART and not job.bias:
            parts = count_parts(job.inner, size)
        if parts == 1 and job.a_inner != 1 and _is_long_and_narrow(job) and not job.bias:
            parts = 2
    if parts > 1:
        room = blocks.allocate(context, (parts - 1) * size * kind_of(element).size, 0)
        if not room:
            return False
        job.partials = payload(room)
    job.has_room = True
    _plan(job, parts, tasks, element)
    count = parts * job.row_blocks * job.column_blocks
    is_long = size * job.inner >= 2 * LEAST_WORK_TO_SHARE or tasks > 1
    pool.split(context, task, view(Bytes, job), count, 1 if context and is_long else count, True)
    if parts > 1:
        add_parts(view(Ptr[element], job.c), view(Ptr[element], job.partials), parts - 1, size)
        blocks.release(context, room)
    return job.has_room != 0


@inline
def multiply_blocks(job: Product, begin: int, end: int, element: Any, kernels: Any) -> None:
    """`kernels` are `sweep`, `pack` and `transpose` for `element`."""
    sweep, room = local(Sweep), view(Ptr[element], scratch.of_this_thread())
    if not room:
        job.has_room = False
        return
    sweep.a_rows, sweep.c_rows = stack(int, _STRIP), stack(int, _STRIP)
    sweep.runs, sweep.run_count = local(Run), 1
    sweep.runs.offset = sweep.runs.first = 0
    sweep.rectifies, full = job.rectifies, tiles.panel_width(element)
    is_large = max(job.rows, job.columns) * job.inner > _FIRST_CACHE_BYTES and job.rows > _FEW_ROWS
    # Weights are packed for the steps of a loop, whose operands are in the cache already.
    sweep.streams = local(Stream, 2) if is_large and not job.is_packed else null(Stream)
    for task in range(begin, end):
        top, left, part = 0, 0, 0
        if task:
            top = task // job.column_blocks % job.row_blocks * job.block_rows
            left = task % job.column_blocks * job.block_columns
            part = task // (job.row_blocks * job.column_blocks)
        c = view(Ptr[element], job.c)
        if part:
            c = view(Ptr[element], job.partials) + (part - 1) * job.rows * job.columns
        bottom = min(top + job.block_rows, job.rows)
        right = min(left + job.block_columns, job.columns)
        start = part * job.part_steps
        stop = min(start + job.part_steps, job.inner)
        for first in range(start, max(stop, start + 1), job.block_steps):
            steps = min(job.block_steps, stop - first)
            sweep.runs.count, sweep.adds = steps, first > start or job.adds != 0
            column = left
            while column < right:
                b = view(Ptr[element], job.b) + (first * job.b_inner + column * job.b_column)
                in_place = (right - column) & -tiles.lanes_of(element)
                if job.is_packed:
                    sweep.b = view(Ptr[element], job.b) + (column * job.inner + first * full)
                    sweep.width, sweep.b_step, sweep.b_panel = (
                        right - column,
                        full,
                        job.inner * full,
                    )
                elif job.packs or in_place == 0 or in_place < right - column < _narrow(element):
                    tiles.lay_out_panels(sweep, room, right - column, steps, element)
                    kernels[1](sweep, room, b, job.b_inner, job.b_column, steps)
                else:
                    sweep.b, sweep.width = b, in_place
                    sweep.b_step, sweep.b_panel = job.b_inner, full
                sweep.c = c + column
                onward = min(job.block_steps, stop - first - steps)
                sweep.bias = null(Bytes)
                if job.bias and onward == 0:
                    sweep.bias = view(Ptr[element], job.bias) + column
                _sweep_rows(job, sweep, (top, bottom), (first, onward), (b, room), element, kernels)
                column += sweep.width


@inline
def _narrow(element: Any) -> Any:
    """Fewer columns than this are cheaper to pack than to sweep in two pieces."""
    return 2 * tiles.panel_width(element)


@inline
def _sweep_rows(
    job: Product, sweep: Sweep, rows: Any, inner: Any, places: Any, element: Any, kernels: Any
) -> None:
    """`inner` has the block's first step, and how many steps the next block has.

    `places` are those of the block in `b`, and of the thread's scratch.
    """
    steps, line = sweep.runs.count, LINE // kind_of(element).size
    b, copy = places[0], places[1] + tiles.BLOCK_ROOM // kind_of(element).size
    panels = ceiling(sweep.width, tiles.panel_width(element))
    # Read across, a row has a cache line for each number, and those lines evict one another.
    copies = job.a_inner * kind_of(element).size >= 512 and panels > 1 and steps > 32
    a_row = (ceiling(steps, line) | 1) * line if copies else job.a_row
    sweep.a_step = 1 if copies else job.a_inner
    for place in range(min(_STRIP, rows[1] - rows[0])):
        sweep.a_rows[place], sweep.c_rows[place] = place * a_row, place * job.columns
    c = view(Ptr[element], sweep.c)
    for row in range(rows[0], rows[1], _STRIP):
        a = view(Ptr[element], job.a) + (row * job.a_row + inner[0] * job.a_inner)
        sweep.rows = min(_STRIP, rows[1] - row)
        if sweep.streams:
            count, left = ceiling(sweep.rows, 6) * panels, min(rows[1] - row - _STRIP, _STRIP)
            onward = _STRIP * job.a_row if left > 0 else (rows[0] - row) * job.a_row
            onward += 0 if left > 0 else steps * job.a_inner
            extent = min(rows[1] - rows[0], _STRIP) if left <= 0 else left
            depth = steps if left > 0 else inner[1]
            _prefetch(sweep.streams, a + onward, (extent, depth), (job.a_row, job.a_inner), count)
            depth, strides = 0 if left > 0 else inner[1], job.b_inner
            following = b + steps * strides
            _prefetch(
                sweep.streams + 1, following, (depth, sweep.width), (strides, job.b_column), count
            )
        if copies:
            kernels[2](copy, a_row, a, job.a_inner, steps, sweep.rows)
            a = copy
        sweep.a, sweep.c = a, c + row * job.columns
        kernels[0](sweep)


@inline
def _prefetch(stream: Stream, start: Any, extent: Any, strides: Any, count: int) -> None:
    size, is_along = start.type.target.size, strides[1] == 1
    rows, length = extent[0] if is_along else extent[1], extent[1] if is_along else extent[0]
    stride = max(strides[0], strides[1])
    prefetching.begin(stream, start, rows if length else 0, length * size, stride * size, count)
