"""Max pooling in float32, and its gradient. Vectors run along the channels."""

from __future__ import annotations

from typing import Any

from headrace._src.kernel.subset import fill_bytes, intrinsic, kernel, view
from headrace._src.kernel.types import F32, Bytes, Kind, Ptr, kind_of
from headrace._src.runtime import regions
from headrace._src.runtime.depthwise import along_channels, operands_of
from headrace._src.runtime.regions import AXES, MOST_CELLS, Layer
from headrace._src.runtime.structs import Context
from headrace._src.runtime.tiles import Run, Sweep, ceiling, fields, local

_BOX = 512  # Outputs.
_COST = 16  # Of a comparison, against a multiplication in a product.


@intrinsic
def _pool(code: Any, job: Any, is_gradient: bool) -> None:
    """`a` is the input and `c` the output. The gradient adds from `c` to `b`, shaped like `a`."""
    x, spread, y = operands_of(job)
    a_rows, c_rows, rows, width = fields(job, "a_rows", "c_rows", "rows", "width")
    runs, run_count = fields(job, "runs", "run_count")
    with code.loop(rows) as row:
        start, output = a_rows[row], y + c_rows[row]

        def pool(first: Any, lanes: int, mask: Any) -> None:
            best = code.variable(code.value(float("-inf"), kind_of(F32).wide(lanes)))
            winner = code.variable(code.value(0, Kind("i", 32, lanes)))
            with code.loop(run_count) as cell:
                offset, number = fields(runs + cell, "offset", "first")
                value = code.load(x + (start + offset + first), lanes, mask)
                wins = (value > best.value) | (value != value)
                winner.value = wins.select(number.to(Kind("i", 32)), winner.value)
                best.value = wins.select(value, best.value)
            if not is_gradient:
                code.store(output + first, best.value, mask)
                return
            given = code.load(output + first, lanes, mask)
            with code.loop(run_count) as cell:
                offset, number = fields(runs + cell, "offset", "first")
                place = spread + (start + offset + first)
                share = (winner.value == number.to(Kind("i", 32))).select(given, 0)
                code.store(place, code.load(place, lanes, mask) + share, mask)

        along_channels(code, width, pool)


@kernel
def _take_largest(sweep: Sweep) -> None:
    _pool(sweep, False)


@kernel
def _give_to_largest(sweep: Sweep) -> None:
    _pool(sweep, True)


@kernel
def max_pool(
    context: Context, x: Bytes, y: Bytes, spread: Bytes, table: Ptr[int], sizes: Ptr[int]
) -> None:
    """Fills `y`; or if `spread` is not null, fills that with the gradient from `y`."""
    layer = regions.new_layer(x, y, table, sizes, False)
    layer.filters = spread
    for number in range(AXES):
        regions.cut_by_places(layer.axes + number)
    regions.cut_in_boxes(layer, _BOX)
    work = regions.pixels_of(layer) * layer.target_channels * layer.cells * _COST
    if spread:  # Windows overlap, so a task has whole images.
        count = ceiling(layer.batch, layer.box_images)
        regions.share(context, view(Bytes, _spread_images), layer, count, work)
    else:
        regions.share(context, view(Bytes, _pool_boxes), layer, layer.boxes, work)


@kernel
def _pool_boxes(layer: Layer, begin: int, end: int) -> None:
    sweep, region = local(Sweep), regions.new_region()
    sweep.a, sweep.b, sweep.c = layer.source, layer.filters, layer.target
    sweep.runs, sweep.width = local(Run, MOST_CELLS), layer.target_channels
    apply = view(Bytes, _give_to_largest) if layer.filters else view(Bytes, _take_largest)
    for box in range(begin, end):
        regions.enter_box(layer, region, box)
        for number in range(layer.regions):
            if regions.enter_region(layer, region, number):
                sweep.run_count = regions.list_cells(layer, region, sweep.runs, 1)
                regions.sweep_places(layer, region, sweep, apply)


@kernel
def _spread_images(layer: Layer, begin: int, end: int) -> None:
    size = layer.axes.sources * layer.axes.source_stride * layer.source_channels * 4
    for task in range(begin, end):
        first, boxes = (
            task * layer.box_images,
            layer.boxes // ceiling(layer.batch, layer.box_images),
        )
        count = min(layer.box_images, layer.batch - first)
        fill_bytes(layer.filters + first * size, 0, count * size)
        _pool_boxes(layer, task * boxes, (task + 1) * boxes)
