"""Convolution in float32 and its gradients, as products whose left operand is read in place."""

from __future__ import annotations

from headrace._src.kernel.subset import fill_bytes, inline, kernel, null, stack, view
from headrace._src.kernel.types import F32, Bytes, Ptr
from headrace._src.runtime import (
    blocks,
    padding,
    prefetching,
    products,
    products32,
    regions,
    scratch,
    tiles,
)
from headrace._src.runtime.prefetching import Stream
from headrace._src.runtime.regions import AXES, MOST_CELLS, Layer, Region
from headrace._src.runtime.structs import Block, Context, payload
from headrace._src.runtime.tiles import ROWS, Run, Sweep, ceiling, evenly, local

_DEEPEST = 768  # Cells times channels in one block of filters.
_BOX, _SMALLEST_BOX = 1024, 96  # Targets for which a block of filters is packed.
_STEPS = 256  # Outputs in one block of the filters' gradient.
_FEW_CHANNELS = 12  # With fewer, a cell alone has too few rows of that gradient to fill tiles.


@kernel
def slide(
    context: Context,
    source: Bytes,
    filters: Bytes,
    target: Bytes,
    table: Ptr[int],
    sizes: Ptr[int],
    transposed: bool,
    bias: Bytes,
    rectifies: bool,
) -> bool:
    """A convolution, or its transpose. A task is a box of targets for a block of their channels."""
    layer, pixels = regions.new_layer(source, target, table, sizes, transposed), _BOX
    layer.filters, layer.bias, layer.rectifies = filters, bias, rectifies
    depth, columns = layer.source_channels // layer.groups, layer.target_channels // layer.groups
    if regions.pixels_of(layer) * columns == 0:
        return True
    for number in range(AXES):
        regions.cut_by_places(layer.axes + number)
        pixels = min(pixels * (layer.axes + number).spacing, regions.MOST_IN_A_BOX)
    full = tiles.panel_width(F32)
    layer.block_depth = evenly(depth, _DEEPEST // layer.cells, 1)
    widest = tiles.block_elements(F32) // max(layer.block_depth * layer.cells, 64)
    work = regions.pixels_of(layer) * layer.cells * depth * layer.target_channels
    wanted = products.count_tasks(work)
    regions.cut_in_boxes(layer, pixels)
    narrowest = ceiling(columns, ceiling(wanted, layer.boxes * layer.groups))
    layer.block_columns = evenly(columns, min(widest, max(narrowest, 2 * full)), full)
    column_blocks = layer.groups * ceiling(columns, layer.block_columns)
    while layer.boxes * column_blocks < wanted and pixels >= 2 * _SMALLEST_BOX:
        pixels >>= 1
        regions.cut_in_boxes(layer, pixels)
    regions.share(context, view(Bytes, _slide_boxes), layer, layer.boxes * column_blocks, work)
    if not transposed:
        padding.multiply(layer, False)
    return layer.has_room != 0


@kernel
def _slide_boxes(layer: Layer, begin: int, end: int) -> None:
    sweep, room, region = local(Sweep), scratch.of_this_thread(), regions.new_region()
    if not room:
        layer.has_room = False
        return
    sweep.runs, sweep.a_step, sweep.streams = local(Run, MOST_CELLS), 1, local(Stream, 2)
    depth, columns = layer.source_channels // layer.groups, layer.target_channels // layer.groups
    column_blocks = ceiling(columns, layer.block_columns)
    for task in range(begin, end):
        box, block = task % layer.boxes, task // layer.boxes
        group, left = block // column_blocks, block % column_blocks * layer.block_columns
        sweep.c = view(Ptr[F32], layer.target) + (group * columns + left)
        pixels = regions.enter_box(layer, region, box)
        for first in range(0, max(depth, 1), layer.block_depth):
            steps = min(layer.block_depth, depth - first)
            if task == begin or box == 0 or steps < depth:
                width = min(layer.block_columns, columns - left)
                tiles.lay_out_panels(sweep, room, width, steps * layer.cells, F32)
                pack_filters(layer, sweep, group, left, first, steps, steps * sweep.b_step)
            sweep.a = view(Ptr[F32], layer.source) + (group * depth + first)
            sweep.adds, sweep.bias, sweep.rectifies = first > 0, null(Bytes), layer.rectifies
            if layer.bias and first + steps == depth:
                sweep.bias = view(Ptr[F32], layer.bias) + (group * columns + left)
            sweep.streams.rows = (sweep.streams + 1).rows = 0
            if box + 1 < layer.boxes and steps == depth:
                _prefetch_sources(layer, region, sweep, pixels, pixels // 6)
            for number in range(layer.regions):
                if regions.enter_region(layer, region, number):
                    count = regions.list_cells(layer, region, sweep.runs, steps)
                    sweep.run_count = regions.join_runs(sweep.runs, count, 1)
                    regions.sweep_places(layer, region, sweep, view(Bytes, products32.sweep))


@kernel
def _prefetch_sources(layer: Layer, region: Region, sweep: Sweep, pixels: int, tiles_: int) -> None:
    """About those of the next box, if that is little enough to stay in the cache."""
    ratio = layer.axes.sources * layer.axes.source_stride * layer.source_channels * 4
    each = layer.axes.targets * layer.axes.target_stride
    start, length = (
        (regions.first_target(layer, region) + pixels) * ratio // each,
        pixels * ratio // each,
    )
    if length <= 2 * tiles.block_elements(F32):
        count = tiles_ * ceiling(sweep.width, tiles.panel_width(F32))
        prefetching.begin(sweep.streams, layer.source + start, 1, length, length, count)


@kernel
def pack_filters(
    layer: Layer, sweep: Sweep, group: int, left: int, first: int, steps: int, stride: int
) -> None:
    """Packs `steps` of the sources' channels for each cell, whose panels start `stride` apart."""
    inputs, count = layer.source_channels, layer.target_channels
    if layer.is_transposed:
        inputs, count = count, inputs
    size = inputs // layer.groups * count
    filters = view(Ptr[F32], layer.filters) + group * (count // layer.groups)
    for cell in range(layer.cells):
        target = view(Ptr[F32], sweep.b) + cell * stride
        if layer.is_transposed:
            source = filters + ((layer.cells - 1 - cell) * size + left * count + first)
            products32.pack(sweep, target, source, 1, count, steps)
        else:
            source = filters + (cell * size + first * count + left)
            products32.pack(sweep, target, source, count, 1, steps)


@kernel
def sum_in_parts(context: Context, layer: Layer, size: int, task: Bytes, count: int) -> bool:
    """Runs `count` tasks for each part of the boxes, and adds up the filters that they give."""
    room = null(Block)
    if layer.parts > 1:
        room = blocks.allocate(context, (layer.parts - 1) * size * 4, 0)
        if not room:
            return False
        layer.partials = payload(room)
    regions.share(context, task, layer, layer.parts * count, regions.pixels_of(layer) * size)
    filters, partials = view(Ptr[F32], layer.filters), view(Ptr[F32], layer.partials)
    products.add_parts(filters, partials, layer.parts - 1, size)
    blocks.release(context, room)
    return layer.has_room != 0


@inline
def filters_of_part(layer: Layer, part: int, size: int) -> Ptr[F32]:
    if part:
        return view(Ptr[F32], layer.partials) + (part - 1) * size
    return view(Ptr[F32], layer.filters)


@kernel
def filter_gradient(
    context: Context, x: Bytes, y: Bytes, filters: Bytes, table: Ptr[int], sizes: Ptr[int]
) -> bool:
    """The outputs are the inner dimension. A task is a block of the filters, for a part of them."""
    layer = regions.new_layer(x, y, table, sizes, False)
    layer.filters = filters
    depth, columns = layer.source_channels // layer.groups, layer.target_channels // layer.groups
    size, pixels = layer.cells * depth * layer.target_channels, regions.pixels_of(layer)
    if size * pixels == 0:
        fill_bytes(filters, 0, size * 4)
        return True
    for number in range(AXES):
        if depth < _FEW_CHANNELS:
            regions.cut_by_places(layer.axes + number)
        else:
            regions.cut_by_cells(layer.axes + number)
    regions.cut_in_boxes(layer, _STEPS)
    layer.parts = min(products.count_parts(pixels, size), layer.boxes)
    full = tiles.panel_width(F32)
    layer.block_columns = evenly(columns, tiles.block_elements(F32) // (2 * _STEPS), full)
    others = layer.groups * ceiling(columns, layer.block_columns)
    wanted = ceiling(products.count_tasks(pixels * size), others * layer.parts)
    deepest = tiles.block_elements(F32) // (layer.cells * layer.block_columns)
    layer.block_depth = evenly(depth, max(min(deepest, ceiling(depth, wanted)), 24), 6)
    count = others * ceiling(depth, layer.block_depth)
    has_room = sum_in_parts(context, layer, size, view(Bytes, _sum_boxes), count)
    padding.multiply(layer, True)
    return has_room


@kernel
def _sum_boxes(layer: Layer, begin: int, end: int) -> None:
    sweep, room, region = local(Sweep), scratch.of_this_thread(), regions.new_region()
    if not room:
        layer.has_room = False
        return
    sweep.runs, sweep.streams = local(Run, _STEPS), local(Stream, 2)
    sweep.bias = null(Bytes)
    sweep.a_step = (layer.axes + 2).stride * layer.source_channels
    count = layer.target_channels
    depth, columns = layer.source_channels // layer.groups, count // layer.groups
    depth_blocks, column_blocks = (
        ceiling(depth, layer.block_depth),
        ceiling(columns, layer.block_columns),
    )
    for task in range(begin, end):
        top, block = task % depth_blocks * layer.block_depth, task // depth_blocks
        left, rest = block % column_blocks * layer.block_columns, block // column_blocks
        group, part = rest % layer.groups, rest // layer.groups
        channels, width = (
            min(layer.block_depth, depth - top),
            min(layer.block_columns, columns - left),
        )
        c = filters_of_part(layer, part, layer.cells * depth * count) + (
            top * count + group * columns + left
        )
        sweep.a, sweep.c = view(Ptr[F32], layer.source) + (group * depth + top), c
        if depth < _FEW_CHANNELS:
            for row in range(layer.cells * depth):
                fill_bytes(c + row * count, 0, width * 4)
        first_box = part * layer.boxes // layer.parts
        for box in range(first_box, (part + 1) * layer.boxes // layer.parts):
            pixels, first = (
                regions.enter_box(layer, region, box),
                regions.first_target(layer, region),
            )
            outputs = view(Ptr[F32], layer.target) + (first * count + group * columns + left)
            tiles.lay_out_panels(sweep, room, width, pixels, F32)
            products32.pack(sweep, view(Ptr[F32], room), outputs, count, 1, pixels)
            sweep.adds = depth < _FEW_CHANNELS or box > first_box
            sweep.streams.rows, row_tiles = 0, ceiling(layer.cells * channels, 6)
            _prefetch_sources(layer, region, sweep, pixels, row_tiles)
            following, ahead = outputs + pixels * count, pixels if box + 1 < layer.boxes else 0
            row_tiles *= ceiling(width, tiles.panel_width(F32))
            prefetching.begin(
                sweep.streams + 1, view(Bytes, following), ahead, width * 4, count * 4, row_tiles
            )
            for number in range(layer.regions):
                sweep.run_count = 0
                if regions.enter_region(layer, region, number):
                    rows = regions.list_rows(layer, region, sweep.runs)
                    for place in range(rows):
                        (sweep.runs + place).first -= first
                    sweep.run_count = regions.join_runs(sweep.runs, rows, sweep.a_step)
                if sweep.run_count > 0 or not sweep.adds:
                    _sweep_cells(layer, region, sweep, channels, depth)


@kernel
def _sweep_cells(layer: Layer, region: Region, sweep: Sweep, channels: int, depth: int) -> None:
    """The rows are the first `channels` of each of the region's cells."""
    cells = local(Run, MOST_CELLS)
    sweep.a_rows, sweep.c_rows, sweep.rows = stack(int, ROWS), stack(int, ROWS), 0
    for number in range(regions.list_cells(layer, region, cells, depth)):
        for channel in range(channels):
            sweep.a_rows[sweep.rows] = (cells + number).offset + channel
            sweep.c_rows[sweep.rows] = ((cells + number).first + channel) * layer.target_channels
            sweep.rows += 1
            if sweep.rows == ROWS:
                products32.sweep(sweep)
                sweep.rows = 0
    if sweep.rows:
        products32.sweep(sweep)
