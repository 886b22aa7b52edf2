"""Convolution in float32 with one filter for each channel. Vectors run along the channels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.kernel.subset import fill_bytes, intrinsic, kernel, view
from headrace._src.kernel.types import F32, Bytes, Ptr, kind_of, pointer_to
from headrace._src.runtime import convolution, padding, products, regions, tiles
from headrace._src.runtime.regions import AXES, MOST_CELLS, MOST_IN_A_BOX, Layer
from headrace._src.runtime.structs import Context
from headrace._src.runtime.tiles import Run, Sweep, fields, local

_FLOAT = kind_of(F32)
_HEIGHT = 4  # Places that share each load of the filters, and sums that hide each other's latency.
_CELLS = 9  # Whose gradients are summed at once: as many as there are registers for.
_BOX_ELEMENTS = 1 << 13
_COST = 8  # Of a multiplication here, against one in a product.


def along_channels(
    code: Any, width: Any, body: Callable[[Any, int, Any], None], vectors: int = 2
) -> None:
    """Calls `body(first, lanes, mask)` for some vectors at a time, and then for the rest."""
    lanes = tiles.register_bits(code.target) // _FLOAT.bits
    whole = width & -vectors * lanes
    with code.loop(whole, step=vectors * lanes) as first:
        body(first, vectors * lanes, None)
    with code.loop(width, whole, lanes) as first:
        body(first, lanes, tiles.lanes_below(code, lanes, width - first))


def operands_of(job: Any) -> list[Any]:
    return [pointer.to(pointer_to(_FLOAT)) for pointer in fields(job, "a", "b", "c")]


@intrinsic
def _correlate(code: Any, job: Any) -> None:
    """Each run is a cell, whose filters are at `first * b_step`."""
    a, b, c = operands_of(job)
    a_rows, c_rows, rows, width = fields(job, "a_rows", "c_rows", "rows", "width")
    runs, run_count, b_step = fields(job, "runs", "run_count", "b_step")
    with code.loop(rows, step=_HEIGHT) as top:
        numbers = [(top + row < rows).select(top + row, top) for row in range(_HEIGHT)]
        sources = [a + a_rows[number] for number in numbers]

        def sum_cells(first: Any, lanes: int, mask: Any) -> None:
            sums = [code.variable(code.value(0, _FLOAT.wide(lanes))) for _ in numbers]
            with code.loop(run_count) as cell:
                offset, step = fields(runs + cell, "offset", "first")
                weights = code.load(b + (step * b_step + first), lanes, mask)
                for total, source in zip(sums, sources, strict=True):
                    value = code.load(source + (offset + first), lanes, mask)
                    total.value = value.intrinsic("fmuladd", weights, total.value)
            for total, number in zip(sums, numbers, strict=True):
                code.store(c + c_rows[number] + first, total.value, mask)

        along_channels(code, width, sum_cells)


@intrinsic
def _add_products(code: Any, job: Any, cells: Any, cell_count: Any, most: int) -> None:
    """Adds `a * b` to the filters `c` for `most` cells, of which any past the last repeat it.

    The runs are rows of places. Each load of `b` serves all the cells.
    """
    x, y, filters = operands_of(job)
    runs, run_count, x_step, width = fields(job, "runs", "run_count", "a_step", "width")
    picked = [cells + (cell_count > n).select(n, cell_count - 1) for n in range(most)]
    starts = [x + cell.field("offset")[0] for cell in picked]

    def sum_places(first: Any, lanes: int, mask: Any) -> None:
        sums = [code.variable(code.value(0, _FLOAT.wide(lanes))) for _ in picked]
        with code.loop(run_count) as number:
            offset, pixel, length = fields(runs + number, "offset", "first", "count")
            output, begin = code.variable(y + (pixel * width + first)), offset + first
            with code.loop(begin + length * x_step, begin, x_step) as at:
                weight = code.load(output.value, lanes, mask)
                output.value += width
                for total, start in zip(sums, starts, strict=True):
                    value = code.load(start + at, lanes, mask)
                    total.value = value.intrinsic("fmuladd", weight, total.value)
        targets = [filters + (cell.field("first")[0] * width + first) for cell in picked]
        totals = [code.load(t, lanes, mask) + s.value for t, s in zip(targets, sums, strict=True)]
        for target, total in zip(targets, totals, strict=True):
            code.store(target, total, mask)

    along_channels(code, width, sum_places, 1)


@kernel
def _apply(sweep: Sweep) -> None:
    _correlate(sweep)


@kernel
def slide(
    context: Context,
    source: Bytes,
    filters: Bytes,
    target: Bytes,
    table: Ptr[int],
    sizes: Ptr[int],
    transposed: bool,
) -> None:
    layer = regions.new_layer(source, target, table, sizes, transposed)
    layer.filters = filters
    size = regions.pixels_of(layer) * layer.target_channels
    if size == 0:
        return
    for number in range(AXES):
        regions.cut_by_places(layer.axes + number)
    regions.cut_in_boxes(layer, _pixels_in_a_box(layer, 2))
    work = size * layer.cells * _COST
    regions.share(context, view(Bytes, _slide_boxes), layer, layer.boxes, work)
    if not transposed:
        padding.multiply(layer, False)


@kernel
def _pixels_in_a_box(layer: Layer, factor: int) -> int:
    return min(max(factor * _BOX_ELEMENTS // layer.target_channels, 32), MOST_IN_A_BOX)


@kernel
def _slide_boxes(layer: Layer, begin: int, end: int) -> None:
    sweep, region, channels = local(Sweep), regions.new_region(), layer.target_channels
    sweep.a, sweep.b, sweep.c = layer.source, layer.filters, layer.target
    sweep.runs, sweep.width, sweep.b_step = local(Run, MOST_CELLS), channels, channels
    if layer.is_transposed:
        sweep.b, sweep.b_step = layer.filters + (layer.cells - 1) * channels * 4, -channels
    for box in range(begin, end):
        regions.enter_box(layer, region, box)
        for number in range(layer.regions):
            if regions.enter_region(layer, region, number):
                sweep.run_count = regions.list_cells(layer, region, sweep.runs, 1)
                regions.sweep_places(layer, region, sweep, view(Bytes, _apply))


@kernel
def filter_gradient(
    context: Context, x: Bytes, y: Bytes, filters: Bytes, table: Ptr[int], sizes: Ptr[int]
) -> bool:
    layer = regions.new_layer(x, y, table, sizes, False)
    layer.filters = filters
    size, pixels = layer.cells * layer.target_channels, regions.pixels_of(layer)
    if size * pixels == 0:
        fill_bytes(filters, 0, size * 4)
        return True
    for number in range(AXES):
        regions.cut_by_places(layer.axes + number)
    regions.cut_in_boxes(layer, _pixels_in_a_box(layer, 1))
    layer.parts = min(products.count_parts(pixels * 2 * _COST, size), layer.boxes)
    has_room = convolution.sum_in_parts(context, layer, size, view(Bytes, _sum_boxes), 1)
    padding.multiply(layer, True)
    return has_room


@kernel
def _sum_boxes(layer: Layer, begin: int, end: int) -> None:
    sweep, region, channels = local(Sweep), regions.new_region(), layer.target_channels
    cells, sweep.runs = local(Run, MOST_CELLS), local(Run, MOST_IN_A_BOX)
    sweep.a, sweep.b, sweep.width = layer.source, layer.target, channels
    sweep.a_step = (layer.axes + 2).stride * channels
    for part in range(begin, end):
        sweep.c = view(Bytes, convolution.filters_of_part(layer, part, layer.cells * channels))
        fill_bytes(sweep.c, 0, layer.cells * channels * 4)
        first_box = part * layer.boxes // layer.parts
        for box in range(first_box, (part + 1) * layer.boxes // layer.parts):
            regions.enter_box(layer, region, box)
            for number in range(layer.regions):
                if regions.enter_region(layer, region, number):
                    sweep.run_count = regions.list_rows(layer, region, sweep.runs)
                    count = regions.list_cells(layer, region, cells, 1)
                    for first in range(0, count, _CELLS):
                        _add_products(sweep, cells + first, count - first, _CELLS)
