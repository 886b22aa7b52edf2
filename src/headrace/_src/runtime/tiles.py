"""The register tiles that matrix products and convolutions are made of, for any element type.

The left operand is read in place, through a table of its rows and a table of runs along the inner
dimension. So a window that slides over an image is as good as a matrix. The right operand is in
panels as wide as a tile. A few rows stay in the first cache while a block of panels streams from
the second. Tile sizes follow the CPU's registers, and never change the order of a sum.
"""

from __future__ import annotations

from typing import Any

from headrace._src.kernel.subset import inline, intrinsic
from headrace._src.kernel.types import (
    BOOL,
    BYTE,
    Bytes,
    Kind,
    Ptr,
    Struct,
    kind_of,
    pointer_to,
    size_of,
)
from headrace._src.runtime import prefetching
from headrace._src.runtime.prefetching import LINE, Stream

ROWS = 96  # In one sweep, at most: whole tiles of every height.
WIDEST_PANEL = 64  # In float32, on any CPU.
_SHORT = 4  # The height of the tiles that take the last rows.
STACK_BYTES = 128 << 10  # For the tables of the kernels that use tiles.
_LARGEST_BLOCK = 512 << 10
# Of a thread's scratch: the largest block, and a line to keep panels out of each other's sets.
BLOCK_ROOM = _LARGEST_BLOCK + 256 * LINE
_ROWS_AHEAD, _SQUARES_AHEAD = 8, 4  # How far packing and transposing prefetch.


class Run(Struct):
    """`count` steps of the inner dimension, from `offset` in a row and step `first` of `b`."""

    offset: int
    first: int
    count: int


class Sweep(Struct):
    """`c[c_rows[i] + j]` is set to, or `adds`, row `i` of `a` times column `j` of `b`.

    Offsets and steps count elements. Whole vectors of `b` are read, even past its `width`.
    """

    a: Bytes
    b: Bytes
    c: Bytes
    a_rows: Ptr[int]
    c_rows: Ptr[int]
    rows: int
    width: int
    runs: Run
    run_count: int
    a_step: int
    b_step: int
    b_panel: int  # From one panel to the next.
    adds: int
    streams: Stream  # Null, or one to prefetch for each operand.
    bias: Bytes  # Null, or what to add to each row at the end.
    rectifies: int  # With a bias, negative results then become zero.


def register_bits(target: Any) -> int:
    return 512 if target.has("avx512f") else 256 if target.has("avx") else 128


def _widest(target: Any) -> int:
    """How many vectors wide a tile can be, leaving registers for its operands."""
    return 2 if target.triple.startswith("x86") and register_bits(target) < 512 else 4


def _block_bytes(target: Any) -> int:
    """Half of the second cache, or less, and a quarter where two threads may share a large one.

    That cache has 256 KiB in Intel's cores without AVX-512, and 2 MiB in its "Rapids" Xeons.
    """
    if "rapids" in target.cpu:
        return _LARGEST_BLOCK
    is_small = _widest(target) == 2 and not target.cpu.startswith("znver")
    return (128 if is_small else 256) << 10


def _lanes(code: Any, element: Any) -> int:
    return register_bits(code.target) // kind_of(element).bits


lanes_of = intrinsic(_lanes)
panel_width = intrinsic(lambda code, element: _lanes(code, element) * _widest(code.target))
block_elements = intrinsic(lambda code, element: _block_bytes(code.target) // kind_of(element).size)


@intrinsic
def local(code: Any, struct: Any, count: int = 1) -> Any:
    """Structs on the stack."""
    return code.stack(BYTE, count * size_of(struct)).to(pointer_to(struct))


@inline
def ceiling(a: int, b: int) -> int:
    return (a + b - 1) // b


@inline
def evenly(total: int, most: int, unit: int) -> int:
    """The size of the fewest pieces of `total`, in whole units, that are no larger than `most`."""
    units = max(ceiling(total, unit), 1)
    return ceiling(units, ceiling(units, max(most // unit, 1))) * unit


def lanes_below(code: Any, lanes: int, count: Any) -> Any:
    """The mask of the first `count` lanes."""
    small = Kind("i", 32)
    return code.lane_numbers(lanes, small) < _least(count, lanes).to(small)


def _least(a: Any, b: Any) -> Any:
    return (a < b).select(a, b)


def fields(struct: Any, *names: str) -> list[Any]:
    return [struct.field(name)[0] for name in names]


def _tiles(
    code: Any, job: Any, kind: Kind, size: tuple[int, int], rows: Any, columns: Any, step: int
) -> None:
    """The tiles of one `size`, in rows by vectors, over a range of rows and one of columns."""
    (height, vectors), lanes = size, _lanes(code, kind)
    a, b, c = (pointer.to(pointer_to(kind)) for pointer in fields(job, "a", "b", "c"))
    spill = code.stack(kind, height * lanes)
    # LLVM hoists nothing out of loops here, and a shallow tile notices every instruction.
    streams, b_panel, adds = fields(job, "streams", "b_panel", "adds")
    inner, adds = fields(job, "runs", "run_count", "a_step", "b_step"), adds != 0

    def starts(base: Any, table: str, top: Any) -> list[Any]:
        """Rows past the last repeat it, and store the same numbers again."""
        offsets = job.field(table)[0]
        return [base + offsets[_least(top + row, rows[1] - 1)] for row in range(height)]

    with code.loop(rows[1], rows[0], height) as top:
        sources, rows_of_c = starts(a, "a_rows", top), starts(c, "c_rows", top)
        panel = code.variable(b + (columns[0] >> step.bit_length() - 1) * b_panel)
        with code.loop(columns[1], columns[0], step) as left:
            with code.when(streams.to(BOOL)), code.when(prefetching.has_more(streams)):
                code.call_pointer(code.value(prefetching.advance), None, [streams])
            targets = [row + left for row in rows_of_c]
            for target in targets:
                for offset in range(0, vectors * lanes, LINE // kind.size):
                    code.prefetch(target + offset)
            zero = code.value(0, kind.wide(lanes))
            sums = [[code.variable(zero) for _ in range(vectors)] for _ in sources]
            _accumulate(code, inner, sources, panel.value, sums)
            panel.value += b_panel

            rest = columns[1] - left - (vectors - 1) * lanes
            cells = [
                [(row[v], target + v * lanes) for row, target in zip(sums, targets, strict=True)]
                for v in range(vectors)
            ]
            _store(code, [cell for column in cells[:-1] for cell in column], adds)
            with code.when(rest >= lanes):
                _store(code, cells[-1], adds)
            with code.when(rest < lanes):  # Apart, since masked stores are slow on some CPUs.
                for number, row in enumerate(sums):
                    code.store(spill + number * lanes, row[-1].value)
                mask, corner = lanes_below(code, lanes, rest), c + left + (vectors - 1) * lanes
                with code.loop(_least(rows[1] - top, height)) as number:
                    target = corner + job.field("c_rows")[0][top + number]
                    total = code.variable(code.load(spill + number * lanes, lanes))
                    with code.when(adds):
                        total.value += code.load(target, lanes, mask)
                    code.store(target, total.value, mask)


def _accumulate(
    code: Any, inner: Any, sources: list[Any], panel: Any, sums: list[list[Any]]
) -> None:
    lanes = sums[0][0].kind.lanes
    runs, run_count, a_step, b_step = inner
    with code.loop(run_count) as number:
        offset, first, count = fields(runs + number, "offset", "first", "count")
        row_of_b = code.variable(panel + first * b_step)
        with code.loop(offset + count * a_step, offset, a_step) as across:
            right = [code.load(row_of_b.value + v * lanes, lanes) for v in range(len(sums[0]))]
            row_of_b.value += b_step
            for source, row in zip(sources, sums, strict=True):
                factor = source[across].splat(lanes)
                for total, vector in zip(row, right, strict=True):
                    total.value = factor.intrinsic("fmuladd", vector, total.value)


def _store(code: Any, cells: list[Any], adds: Any) -> None:
    with code.when(adds):
        for total, address in cells:
            total.value += code.load(address, total.kind.lanes)
    for total, address in cells:
        code.store(address, total.value)


@intrinsic
def sweep(code: Any, job: Any, element: Any) -> None:
    kind, lanes, widest = kind_of(element), _lanes(code, element), _widest(code.target)
    full, (rows, width) = lanes * widest, fields(job, "rows", "width")
    # The last panel goes with the others if it needs as many vectors.
    whole = (width + lanes - 1) & -full
    for vectors in range(widest, 0, -1):
        columns = (0, _least(whole, width)) if vectors == widest else (whole, width)
        needed = (width - whole + lanes - 1) >> lanes.bit_length() - 1
        with code.when(whole > 0 if vectors == widest else needed == vectors):
            if vectors < widest:
                _tiles(code, job, kind, (8, vectors), (0, rows), columns, full)
                continue
            # Short tiles take the last 3, 4, 7 or 8 rows, so that little is computed twice.
            short = code.data(bytes([0, 7, 8, 3, 4, 0]))[rows % 6].to(rows.type)
            tall = rows - _least(short, rows)
            _tiles(code, job, kind, (6, vectors), (0, tall), columns, full)
            with code.when(rows > 1):
                _tiles(code, job, kind, (_SHORT, vectors), (tall, rows), columns, full)
            with code.when(rows == 1):
                _tiles(code, job, kind, (1, vectors), (0, rows), columns, full)


@intrinsic
def finish(code: Any, job: Any, element: Any) -> None:
    """Adds the bias to the sweep's rows, while they are in the cache."""
    kind, lanes = kind_of(element), _lanes(code, element)
    c, bias = (pointer.to(pointer_to(kind)) for pointer in fields(job, "c", "bias"))
    c_rows, rows, width, rectifies = fields(job, "c_rows", "rows", "width", "rectifies")
    with code.loop(rows) as number:
        row = c + c_rows[number]

        def add(left: Any, mask: Any) -> None:
            value = code.load(row + left, lanes, mask) + code.load(bias + left, lanes, mask)
            code.store(row + left, ((rectifies != 0) & (value <= 0)).select(0, value), mask)

        with code.loop(width & -lanes, step=lanes) as left:
            add(left, None)
        with code.loop(width, width & -lanes, lanes) as left:
            add(left, lanes_below(code, lanes, width - left))


def transposed(square: list[Any]) -> list[Any]:
    """For generators: the columns of a square of vectors."""
    lanes, bit = len(square), len(square) // 2
    while bit:  # Each step swaps one bit of the row's number with that of the lane's.
        low = [lane - bit + lanes if lane & bit else lane for lane in range(lanes)]
        high = [place + bit for place in low]
        square = [
            square[row & ~bit].shuffled(high if row & bit else low, square[row | bit])
            for row in range(lanes)
        ]
        bit //= 2
    return square


@intrinsic
def transpose(
    code: Any, target: Any, target_stride: Any, source: Any, stride: Any, rows: Any, columns: Any
) -> None:
    """`target[j, i] = source[i, j]`, a square of vectors at a time."""
    lanes = min(_lanes(code, source.type.target), 8)
    tall, wide = rows & -lanes, columns & -lanes
    ahead = (columns > 2 * _SQUARES_AHEAD * lanes).select(2 * _SQUARES_AHEAD, 2 * stride) * lanes
    with code.loop(tall, step=lanes) as top, code.loop(wide, step=lanes) as left:
        starts = [source + (top + row) * stride + left for row in range(lanes)]
        for start in starts:
            code.prefetch(start + ahead)
        for row, vector in enumerate(transposed([code.load(start, lanes) for start in starts])):
            code.store(target + (left + row) * target_stride + top, vector)
    with code.loop(rows, (wide < columns).select(0, tall)) as row:
        with code.loop(columns, (row < tall).select(wide, 0)) as column:
            target[column * target_stride + row] = source[row * stride + column]


@intrinsic
def pack(code: Any, job: Any, target: Any, source: Any, stride: Any, steps: Any) -> None:
    """Copies `steps` rows of the sweep's width into its panels, from the step at `target` on."""
    kind = source.type.target
    lanes = _lanes(code, kind)
    full, (width, b_step, b_panel) = lanes * _widest(code.target), fields(job, *_PANELS)
    whole, rest = width & -full, width & full - 1
    with code.loop(steps) as step:
        row, place = source + step * stride, code.variable(target + step * b_step)
        with code.loop(whole, step=full) as left:
            for offset in range(0, full, LINE // kind.size):
                code.prefetch(row + (_ROWS_AHEAD * stride + left + offset))
            code.store(place.value, code.load(row + left, full))
            place.value += b_panel
        with code.loop(rest, step=lanes) as left:
            mask = lanes_below(code, lanes, rest - left)
            code.store(place.value + left, code.load(row + whole + left, lanes, mask))


_PANELS = ("width", "b_step", "b_panel")


@inline
def lay_out_panels(job: Sweep, room: Any, width: int, steps: int, element: Any) -> None:
    """Has the sweep read `b` from `room`, which is then packed."""
    job.b, job.width = room, width
    job.b_step = min(panel_width(element), (width + lanes_of(element) - 1) & -lanes_of(element))
    job.b_panel = steps * job.b_step + LINE // kind_of(element).size


@inline
def pack_any(
    job: Sweep, target: Any, source: Any, strides: Any, steps: int, element: Any, turn: Any
) -> None:
    """`strides` are those of a step and of a column, one of which is 1."""
    if strides[1] == 1:
        pack(job, target, source, strides[0], steps)
        return
    for left in range(0, job.width, panel_width(element)):
        width = min(panel_width(element), job.width - left)
        panel = target + left // panel_width(element) * job.b_panel
        turn(panel, job.b_step, source + left * strides[1], strides[1], width, steps)


@intrinsic
def add_to(code: Any, target: Any, source: Any, count: Any) -> None:
    lanes = _lanes(code, source.type.target)
    with code.loop(count & -lanes, step=lanes) as at:
        code.store(target + at, code.load(target + at, lanes) + code.load(source + at, lanes))
    with code.loop(count, count & -lanes) as at:
        target[at] += source[at]
