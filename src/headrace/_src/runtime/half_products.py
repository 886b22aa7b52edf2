"""Products of float16 or bfloat16 matrices, which are widened a block at a time."""

from __future__ import annotations

from typing import Any

from headrace._src.kernel import elementary
from headrace._src.kernel.subset import inline, intrinsic, kernel, null, view
from headrace._src.kernel.types import F32, U16, Bytes, Ptr
from headrace._src.runtime import pool, products, products32, scratch, tiles
from headrace._src.runtime.products import Product
from headrace._src.runtime.structs import Context
from headrace._src.runtime.tiles import ceiling, evenly, local

_SIDE, _STEPS, _LANES = 256, 384, 16
_FIRST_FREE = products.SCRATCH_BYTES  # The product of two blocks uses what is before.


@intrinsic
def _convert(code: Any, target: Any, source: Any, count: Any, function: Any) -> None:
    with code.loop(count & -_LANES, step=_LANES) as at:
        code.store(target + at, function(code.load(source + at, _LANES)))
    with code.loop(count, count & -_LANES, _LANES) as at:
        mask = tiles.lanes_below(code, _LANES, count - at)
        code.store(target + at, function(code.load(source + at, _LANES, mask)), mask)


@kernel
def _widen(target: Ptr[F32], source: Ptr[U16], count: int, is_bfloat: bool) -> None:
    if is_bfloat:
        _convert(target, source, count, elementary.from_bfloat16)
    else:
        _convert(target, source, count, elementary.from_float16)


@kernel
def _narrow(target: Ptr[U16], source: Ptr[F32], count: int, is_bfloat: bool) -> None:
    if is_bfloat:
        _convert(target, source, count, elementary.to_bfloat16)
    else:
        _convert(target, source, count, elementary.to_float16)


@inline
def _widen_block(job: Product, target: Any, source: Any, extent: Any, strides: Any) -> int:
    """It stays transposed if it was. Returns the length of its rows in memory."""
    is_along = strides[1] == 1
    rows, length = extent[0] if is_along else extent[1], extent[1] if is_along else extent[0]
    for row in range(rows):
        start = source + row * (strides[0] if is_along else strides[1])
        _widen(target + row * length, start, length, job.is_bfloat != 0)
    return length


@kernel
def _blocks(job: Product, begin: int, end: int) -> None:
    room, part = scratch.of_this_thread(), local(Product)
    if not room:
        job.has_room = False
        return
    a = view(Ptr[F32], room + _FIRST_FREE)
    b, c = a + _SIDE * _STEPS, a + 2 * _SIDE * _STEPS
    part.a, part.b, part.c, part.bias, part.is_packed = a, b, c, null(Bytes), False
    for task in range(begin, end):
        top, left = (
            task % job.row_blocks * job.block_rows,
            task // job.row_blocks * job.block_columns,
        )
        part.rows = min(job.block_rows, job.rows - top)
        part.columns = min(job.block_columns, job.columns - left)
        for first in range(0, max(job.inner, 1), job.block_steps):
            part.inner, part.adds = min(job.block_steps, job.inner - first), first > 0
            start = view(Ptr[U16], job.a) + (top * job.a_row + first * job.a_inner)
            length = _widen_block(job, a, start, (part.rows, part.inner), (job.a_row, job.a_inner))
            part.a_row, part.a_inner = (
                length if job.a_inner == 1 else 1,
                1 if job.a_inner == 1 else length,
            )
            start = view(Ptr[U16], job.b) + (first * job.b_inner + left * job.b_column)
            length = _widen_block(
                job, b, start, (part.inner, part.columns), (job.b_inner, job.b_column)
            )
            part.b_inner, part.b_column = (
                length if job.b_column == 1 else 1,
                1 if job.b_column == 1 else length,
            )
            products32.multiply(null(Context), part)
        for row in range(part.rows):
            target = view(Ptr[U16], job.c) + ((top + row) * job.columns + left)
            _narrow(target, c + row * part.columns, part.columns, job.is_bfloat != 0)


@kernel
def multiply(context: Context, job: Product) -> bool:
    """As `products.multiply`. The blocks follow from the shapes alone."""
    job.block_rows, job.block_columns = evenly(job.rows, _SIDE, 6), evenly(job.columns, _SIDE, 64)
    job.block_steps, job.has_room = evenly(job.inner, _STEPS, 1), True
    job.row_blocks = ceiling(job.rows, job.block_rows)
    count = job.row_blocks * ceiling(job.columns, job.block_columns)
    is_long = max(job.rows, 8) * job.columns * job.inner >= 2 * products.LEAST_WORK_TO_SHARE
    least = 1 if context and is_long else count + 1
    pool.split(context, view(Bytes, _blocks), view(Bytes, job), count, least, True)
    return job.has_room != 0
