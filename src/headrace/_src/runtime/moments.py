"""The means and the variances of a float32 matrix's columns, with one pass over memory.

Each block of rows gets two passes while it is in the cache, so nothing cancels. Blocks are combined
in float64, in an order that depends on the shape alone.
"""

from __future__ import annotations

import math
from typing import Any

from headrace._src.kernel.subset import intrinsic, kernel, view
from headrace._src.kernel.types import F32, FLOAT, Bytes, Ptr, Struct, kind_of
from headrace._src.runtime import blocks, pool, tiles
from headrace._src.runtime.structs import Context, payload
from headrace._src.runtime.tiles import ceiling, fields, local

_BLOCK_ELEMENTS, _FEWEST_ROWS, _MOST_ROWS = 1 << 12, 32, 256
_LEAST_TO_SHARE = 1 << 15  # Elements.
_LANES, _SUMS = 16, 2


class _Job(Struct):
    x: Ptr[F32]
    # For each block, rows of centres, of deviations' sums and of their squares'.
    partials: Ptr[F32]
    rows: int
    columns: int
    height: int


def _across(code: Any, columns: Any, body: Any) -> None:
    with code.loop(columns & -_LANES, step=_LANES) as left:
        body(left, None)
    with code.when(columns & _LANES - 1 != 0):
        body(columns & -_LANES, tiles.lanes_below(code, _LANES, columns & _LANES - 1))


@intrinsic
def _measure_block(code: Any, x: Any, rows: Any, columns: Any, target: Any) -> None:
    share = 1 / rows.to(F32)

    def measure(left: Any, mask: Any) -> None:
        def totals(terms: Any, count: int) -> list[Any]:
            zero = code.value(0, kind_of(F32).wide(_LANES))
            sums = [[code.variable(zero) for _ in range(count)] for _ in range(_SUMS)]

            def add(row: Any, running: list[Any]) -> None:
                number = code.load(x + (row * columns + left), _LANES, mask)
                for total, term in zip(running, terms(row, number), strict=True):
                    total.value += term

            with code.loop(rows & -_SUMS, step=_SUMS) as row:
                for later, running in enumerate(sums):
                    add(row + later, running)
            with code.loop(rows, rows & -_SUMS) as row:
                add(row, sums[0])
            return [sum(total.value for total in each) for each in zip(*sums, strict=True)]

        def numbers(row: Any, number: Any) -> list[Any]:
            code.prefetch(x + (rows * (columns + left) + row * _LANES))  # The next block, in order.
            return [number * share]  # The plain sum of finite numbers might overflow.

        def deviations(row: Any, number: Any) -> list[Any]:
            gap = number - centre
            return [gap, gap * gap]

        centre = totals(numbers, 1)[0]
        # With an infinity, the second pass must be the plain sum.
        centre = (centre - centre == 0).select(centre, 0)
        for place, value in enumerate([centre, *totals(deviations, 2)]):
            code.store(target + (place * columns + left), value, mask)

    _across(code, columns, measure)


@intrinsic
def _combine(code: Any, job: Any, count: Any, results: Any) -> None:
    partials, rows, columns, height = fields(job, "partials", "rows", "columns", "height")

    def combine(left: Any, mask: Any) -> None:
        def facts(block: Any) -> list[Any]:
            starts = (partials + ((3 * block + row) * columns + left) for row in range(3))
            size = (block + 1 < count).select(height, rows - block * height).to(FLOAT)
            return [size, *(code.load(start, _LANES, mask).to(FLOAT) for start in starts)]

        total, spread, within = (code.variable(code.value(0, FLOAT.wide(_LANES))) for _ in range(3))
        with code.loop(count) as block:
            size, centre, gaps, squares = facts(block)
            total.value += centre * size + gaps
            within.value += squares
        mean = total.value / (rows > 0).select(rows, 1).to(FLOAT)
        with code.loop(count) as block:
            size, centre, gaps, squares = facts(block)
            shift = centre - mean
            spread.value += squares + shift * (gaps + gaps + shift * size)
        # Squares about any finite number are then infinite, which these must not turn into NaN.
        is_vast = within.value == math.inf
        values = (
            total.value,
            (is_vast & (mean != mean)).select(math.inf, mean),
            is_vast.select(0, mean - mean.to(F32)),
            is_vast.select(within.value, (spread.value < 0).select(0, spread.value)),
        )
        for target, value in zip(results, values, strict=True):
            code.store(target + left, value, mask)

    _across(code, columns, combine)


@kernel
def _measure(job: _Job, begin: int, end: int) -> None:
    for block in range(begin, end):
        top, target = block * job.height, job.partials + 3 * block * job.columns
        _measure_block(
            job.x + top * job.columns, min(job.height, job.rows - top), job.columns, target
        )


@kernel
def of_columns(
    context: Context,
    x: Ptr[F32],
    sums: Ptr[F32],
    means: Ptr[F32],
    remainders: Ptr[F32],
    spreads: Ptr[F32],
    rows: int,
    columns: int,
) -> bool:
    """Returns false if memory ran out."""
    job, height = local(_Job), min(max(_BLOCK_ELEMENTS // columns, _FEWEST_ROWS), _MOST_ROWS)
    count = ceiling(rows, height)
    room = blocks.allocate(context, 12 * count * columns, 0)
    if not room:
        return False
    job.x, job.partials, job.rows, job.columns, job.height = x, payload(room), rows, columns, height
    least = ceiling(_LEAST_TO_SHARE, height * columns)
    pool.split(context, view(Bytes, _measure), view(Bytes, job), count, least, False)
    _combine(job, count, (sums, means, remainders, spreads))
    blocks.release(context, room)
    return True
