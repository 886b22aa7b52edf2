"""Matrix products and transposes by register tiles, for any element type.

`products32` and `products64` instantiate these, so that a program compiles only what it uses.
Each element of a product is summed in an order that depends on the shapes alone.
"""

from __future__ import annotations

from typing import Any

from headrace._src.kernel.subset import (
    inline,
    intrinsic,
    load_lanes,
    prefetch,
    stack,
    store_lanes,
    view,
)
from headrace._src.kernel.types import Bytes, Kind, Ptr, Struct, kind_of
from headrace._src.runtime import pool
from headrace._src.runtime.structs import Context

DEPTH = 512  # Steps of the inner dimension for which one panel of the right matrix is kept.
PANEL_BYTES = DEPTH * 256  # On the stack, with the widest registers.
_ROWS_AHEAD, _SQUARES_AHEAD = 16, 4  # How far copying and transposing prefetch.
_TALLEST_BLOCK = 384
_LEAST_FLOPS_TO_SHARE = 1 << 20
# A right matrix with rows further apart than this is copied, lest they evict one another.
_FARTHEST_ROWS_BYTES = 1024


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
    block_rows: int


def _register_bits(code: Any) -> int:
    return 512 if code.target.has("avx512f") else 256 if code.target.has("avx") else 128


lanes_of = intrinsic(lambda code, element: _register_bits(code) // kind_of(element).bits)
# How many vectors wide a tile can be, leaving registers for its operands.
widest_tile = intrinsic(
    lambda code: 2 if code.target.triple.startswith("x86") and _register_bits(code) < 512 else 4
)


def _below(code: Any, lanes: int, count: Any) -> Any:
    """The mask of the first `count` lanes."""
    return code.lane_numbers(lanes, Kind("i", 32)) < (count > lanes).select(lanes, count).to(
        Kind("i", 32)
    )


lanes_below = intrinsic(_below)


@intrinsic
def _tiles(
    code: Any, vectors: int, job: Any, a: Any, b: Any, stride: Any, c: Any, extent: Any, adds: Any
) -> None:
    """Multiplies rows of `a` by a panel of `b`, whose last vector may be partial."""
    rows, depth, width = extent
    kind = a.type.target
    lanes = _register_bits(code) // kind.bits
    height = 8 if vectors * 2 <= widest_tile.function(code) else 6
    masks = [*[None] * (vectors - 1), _below(code, lanes, width - (vectors - 1) * lanes)]
    a_row, a_inner, columns = (job.field(name)[0] for name in ("a_row", "a_inner", "columns"))
    with code.loop(rows, step=height) as top:
        left = rows - top
        # Rows past the last repeat it, and store the same numbers again.
        numbers = [top + (left > row).select(row, left - 1) for row in range(height)]
        starts = [a + number * a_row for number in numbers]
        sums = [[code.variable(code.value(0, kind.wide(lanes))) for _ in masks] for _ in starts]
        targets = [c + number * columns for number in numbers]
        with code.loop(depth) as step:
            row_of_b, across = b + step * stride, step * a_inner
            right = [code.load(row_of_b + v * lanes, lanes, mask) for v, mask in enumerate(masks)]
            for start, row in zip(starts, sums, strict=True):
                factor = start[across].splat(lanes)
                for total, vector in zip(row, right, strict=True):
                    total.value = factor.intrinsic("fmuladd", vector, total.value)
        cells = [
            (total, target + v * lanes, masks[v])
            for target, row in zip(targets, sums, strict=True)
            for v, total in enumerate(row)
        ]
        with code.when(adds):
            for total, address, mask in cells:
                total.value += code.load(address, lanes, mask)
        for total, address, mask in cells:
            code.store(address, total.value, mask)


@intrinsic
def transpose(
    code: Any, target: Any, target_stride: Any, source: Any, stride: Any, rows: Any, columns: Any
) -> None:
    """`target[j, i] = source[i, j]`, a square of vectors at a time."""
    lanes = _register_bits(code) // source.type.target.bits
    half = lanes // 2
    low = [lane // 2 + lane % 2 * lanes for lane in range(lanes)]
    with code.loop(rows, step=lanes) as top, code.loop(columns, step=lanes) as left:
        tall, wide = rows - top, columns - left
        mask = _below(code, lanes, wide)
        for row in range(lanes):
            code.prefetch(source + (top + row) * stride + left + _SQUARES_AHEAD * lanes)
        starts = [top + (tall > row).select(row, 0) for row in range(lanes)]
        square = [code.load(source + start * stride + left, lanes, mask) for start in starts]
        for _ in range(lanes.bit_length() - 1):
            square = [
                square[row // 2].shuffled(
                    [p + row % 2 * half for p in low], square[row // 2 + half]
                )
                for row in range(lanes)
            ]
        # Rows past the last go to the first, which is stored after them.
        corner, kept = target + left * target_stride + top, _below(code, lanes, tall)
        for row in reversed(range(lanes)):
            code.store(corner + (wide > row).select(row, 0) * target_stride, square[row], kept)


@inline
def _panel_width(element: Any) -> Any:
    return lanes_of(element) * widest_tile()


@inline
def _multiply_panel(
    job: Product, a: Any, b: Any, stride: int, c: Any, extent: Any, adds: bool, element: Any
) -> None:
    for vectors in range_of(widest_tile()):
        if (extent[2] - 1) // lanes_of(element) == vectors:
            _tiles(vectors + 1, job, a, b, stride, c, extent, adds)


def range_of(count: int) -> tuple[int, ...]:
    """Unlike a `range`, a tuple is unrolled."""
    return tuple(range(count))


@inline
def multiply_blocks(job: Product, begin: int, end: int, element: Any, transposed: Any) -> None:
    """Computes blocks of `c`, each one panel wide. `transposed` is `transpose` for `element`."""
    full = _panel_width(element)
    packed = stack(element, DEPTH * _panel_width(element))
    panels = (job.columns + full - 1) // full
    for block in range(begin, end):
        top, left = block // panels * job.block_rows, block % panels * full
        rows, width = min(job.block_rows, job.rows - top), min(full, job.columns - left)
        c = view(Ptr[element], job.c) + (top * job.columns + left)
        for first in range(0, max(job.inner, 1), DEPTH):
            depth = min(DEPTH, job.inner - first)
            a = view(Ptr[element], job.a) + (top * job.a_row + first * job.a_inner)
            b = view(Ptr[element], job.b) + (first * job.b_inner + left * job.b_column)
            stride = job.b_inner
            if job.b_column != 1:
                transposed(packed, full, b, job.b_column, width, depth)
                b, stride = packed, full
            elif stride * kind_of(element).size > _FARTHEST_ROWS_BYTES and rows > 16:
                _copy_panel(packed, full, b, stride, depth, width, element)
                b, stride = packed, full
            _multiply_panel(job, a, b, stride, c, (rows, depth, width), first > 0, element)


@inline
def _copy_panel(
    target: Any, full: int, b: Any, stride: int, depth: int, width: int, element: Any
) -> None:
    for step in range(depth):
        for vector in range_of(widest_tile()):
            start = vector * lanes_of(element)
            prefetch(b + ((step + _ROWS_AHEAD) * stride + start))
            mask = lanes_below(lanes_of(element), width - start)
            row = load_lanes(b + (step * stride + start), lanes_of(element), mask)
            store_lanes(target + (step * full + start), row)


@inline
def multiply(context: Context, job: Product, task: Bytes, element: Any) -> None:
    """Has `task`, which is `multiply_blocks` for `element`, run over all blocks."""
    panels = (job.columns + _panel_width(element) - 1) // _panel_width(element)
    tallest = _TALLEST_BLOCK if panels >= 8 else _TALLEST_BLOCK // 4
    strips = max((job.rows + tallest - 1) // tallest, 1)
    job.block_rows = max((job.rows + 24 * strips - 1) // (24 * strips), 1) * 24  # Whole tiles.
    blocks = panels * ((job.rows + job.block_rows - 1) // job.block_rows)
    width = min(max(job.columns, lanes_of(element)), _panel_width(element))
    flops = 2 * min(job.rows, job.block_rows) * job.inner * width
    least = 1 + _LEAST_FLOPS_TO_SHARE // (flops + 1)
    pool.split(context, task, view(Bytes, job), blocks, least, True)
