"""Convolution with 3 by 3 filters by Winograd's method, which takes fewer multiplications.

A tile of 2 by 2 outputs takes 16 instead of 36, and one of 4 by 4 takes 36 instead of 144. In the
larger tile an output also gets rounding errors from inputs beside its window, so a blank window no
longer gives exactly zero. A ReLU would notice that, so only the gradients use it.

The transforms subtract neighbours, which would turn an infinity into NaN, so a result that is not
finite is computed again directly.

A layer has two axes, no stride, dilation or groups, and channels that `serves` accepts. Its `boxes`
are blocks of `block_depth` tiles. A transformed block is a matrix, or *plane*, for each cell of a
tile, with a row for each tile.
"""

from __future__ import annotations

from headrace._src.kernel.subset import (
    call_pointer,
    inline,
    kernel,
    load_lanes,
    null,
    stack,
    store_lanes,
    table,
    view,
)
from headrace._src.kernel.types import F32, Bytes, Ptr
from headrace._src.runtime import (
    blocks,
    convolution,
    prefetching,
    products,
    products32,
    regions,
    scratch,
    tiles,
)
from headrace._src.runtime import winograd_transforms as transforms
from headrace._src.runtime.prefetching import Stream
from headrace._src.runtime.regions import Layer
from headrace._src.runtime.structs import Context, payload
from headrace._src.runtime.tiles import Run, Sweep, ceiling, evenly, local
from headrace._src.runtime.winograd_transforms import cut, space

_LINE = 16  # Channels in a cache line. One between planes keeps them out of each other's sets.
_MOST_CHANNELS = 512
_WIDTH = 64  # Channels in a block.
# Rows in all planes of a block together: of outputs, and of the filters' gradient.
_ROWS, _STEPS = 864, 1152
_FEWEST_TILES = 12
# Neighbours in a row of tiles are transformed together, first down and then across. In between they
# are a few `_STRIP`s of numbers, which stay in the first cache.
_STRIP, _LONGEST_RUN = 1024 + _LINE, 4096
_STRIPS = 6 * _STRIP + _LONGEST_RUN  # Then comes a run for rows beyond the image.
_PLANES = scratch.BYTES // 4 - _STRIPS - 3 * 36 * _LINE
_READ_INPUTS, _READ_OUTPUTS, _WRITE_OUTPUTS = range(3)


def serves(channels: int, filters: int) -> bool:
    return all(0 < count <= _MOST_CHANNELS and count % _LINE == 0 for count in (channels, filters))


@inline
def _along(layer: Layer, axis: int) -> int:
    """How many tiles an image has."""
    return (layer.axes + axis).targets + layer.tile - 1 >> (layer.tile >> 1)


@inline
def _tiles_of(layer: Layer) -> int:
    return layer.batch * _along(layer, 1) * _along(layer, 2)


@inline
def _cells_of(layer: Layer) -> int:
    return (layer.tile + 2) * (layer.tile + 2)


@inline
def _tiles_in(layer: Layer, box: int) -> int:
    return min(layer.block_depth, _tiles_of(layer) - box * layer.block_depth)


@inline
def _plane(layer: Layer, width: int) -> int:
    """From one plane of a block to the next."""
    return layer.block_depth * width + _LINE


@kernel
def _choose_tile(layer: Layer, largest: int) -> bool:
    """Returns whether any beats the direct sum, which skips padding.

    The tiles' transforms weigh more with few channels, and the filters' with few tiles.
    """
    cells = layer.batch * (3 * (layer.axes + 1).targets - 2) * (3 * (layer.axes + 2).targets - 2)
    fewest = min(layer.source_channels, layer.target_channels)
    least, best = 8 * cells * fewest, 0
    for size in range(2, largest + 1, 2):
        layer.tile = size
        cost = 9 * _cells_of(layer) * (_tiles_of(layer) + 12) * (fewest + 8)
        if _tiles_of(layer) > 0 and cost < least:
            least, best = cost, size
    layer.tile = best
    return best > 0


@inline
def _clear_strips(strips: Ptr[F32], zeros: Ptr[F32], begin: int, end: int) -> None:
    for at in range(begin, end, _LINE):
        for strip in (0, 1, 2, 3, 4, 5):
            store_lanes(strips + (strip * _STRIP + at), load_lanes(zeros, _LINE))


@inline
def _find_rows(places: Ptr[Ptr[F32]], first: Ptr[F32], stride: int, top: int, height: int) -> None:
    """Leaves the places of the rows that lie outside the image."""
    for row in range(max(-top, 0), min(height - top, 6)):
        places[row] = first + row * stride


@kernel
def _visit_tiles(
    layer: Layer, box: int, skipped: int, room: Ptr[F32], width: int, job: int
) -> None:
    """Transforms a block's inputs or outputs into `room`, or its outputs from there.

    It takes `width` channels, after those `skipped`. Outputs are written a block of them at a time.
    """
    y, x, size, is_input = layer.axes + 1, layer.axes + 2, layer.tile, job == _READ_INPUTS
    lines, plane, side = transforms.new_lines(size), _plane(layer, width), size + 2
    strips, zeros = view(Ptr[F32], scratch.of_this_thread()), table(bytes(4 * _LONGEST_RUN), F32)
    height, length = y.sources if is_input else y.targets, x.sources if is_input else x.targets
    channels = layer.source_channels if is_input else layer.target_channels
    corner = view(Ptr[F32], layer.source if is_input else layer.target) + skipped
    first, across, down = box * layer.block_depth, _along(layer, 2), _along(layer, 1)
    image, row, column = first // (across * down), first // across % down, first % across
    longest = (min(_STRIP // min(width, _WIDTH), _LONGEST_RUN // channels) - 2) // size
    read = view(Bytes, transforms.of_inputs) if is_input else view(Bytes, transforms.of_outputs)
    lines.bias, lines.rectifies = zeros, False
    if job == _WRITE_OUTPUTS and layer.bias:
        lines.bias = view(Ptr[F32], layer.bias) + skipped
        lines.rectifies = layer.rectifies
    tile, total = 0, _tiles_in(layer, box)
    while tile < total:
        count = min(across - column, total - tile, longest)
        top = size * row - (y.before if is_input else 0)
        left = size * column - (x.before if is_input else 0)
        pixels = size * count + (2 if is_input else 0)
        begin = min(max(-left, 0), pixels)
        end = max(min(length - left, pixels), begin)
        start = corner + ((image * height + top) * length + left + begin) * channels
        for channel in range(0, width, _WIDTH):
            some, cells = min(_WIDTH, width - channel), room + (tile * width + channel)
            lines.width = some
            if job == _WRITE_OUTPUTS:
                cut(lines, count, width, size * some)
                for strip in range(side):
                    space(lines.sources, cells + strip * side * plane, plane)
                    space(lines.targets, strips + strip * _STRIP, some)
                    transforms.towards_outputs(lines)
                space(lines.sources, strips, _STRIP)
                space(lines.targets, strips + 6 * _STRIP, 0)
                _find_rows(lines.targets, start + channel, length * channels, top, height)
                cut(lines, end, some, channels)
                transforms.to_outputs(lines)
                continue
            _clear_strips(strips, zeros, 0, begin * some)
            _clear_strips(strips, zeros, end * some, pixels * some)
            space(lines.sources, zeros, 0)
            _find_rows(lines.sources, start + channel, length * channels, top, height)
            space(lines.targets, strips + begin * some, _STRIP)
            cut(lines, end - begin, channels, some)
            call_pointer(read, None, lines)
            cut(lines, count, size * some, width)
            for strip in range(side):
                space(lines.sources, strips + strip * _STRIP, some)
                space(lines.targets, cells + strip * side * plane, plane)
                call_pointer(read, None, lines)
        tile, column = tile + count, column + count
        if column == across:
            column, row = 0, row + 1
            if row == down:
                row, image = 0, image + 1
    if not lines.is_finite:
        layer.is_finite = False


@kernel
def _prefetch(layer: Layer, streams: Stream, source_box: int, target_box: int, sweeps: int) -> None:
    """Begins on the rows of pixels that two blocks have, so that memory works during products."""
    y, x, across, down = layer.axes + 1, layer.axes + 2, _along(layer, 2), _along(layer, 1)
    for is_target in (False, True):
        box = target_box if is_target else source_box
        height = y.targets if is_target else y.sources
        line = x.targets * layer.target_channels if is_target else x.sources * layer.source_channels
        # The rows of tiles that begin in this block, and of the inputs only those that are new.
        first = ceiling(box * layer.block_depth, across)
        end = ceiling((box + 1) * layer.block_depth, across)
        top = first // down * height + first % down * layer.tile + (0 if is_target else 1)
        length = 4 * min(layer.tile * (end - first), layer.batch * height - top) * line
        start = (layer.target if is_target else layer.source) + 4 * top * line
        prefetching.begin(streams + int(is_target), start, int(length > 0), length, length, sweeps)


@inline
def _new_sweep() -> Sweep:
    sweep = local(Sweep)
    sweep.a_rows, sweep.c_rows = stack(int, _WIDTH), stack(int, _WIDTH)
    sweep.runs, sweep.run_count = local(Run), 1
    sweep.runs.offset = sweep.runs.first = 0
    sweep.streams, sweep.bias, sweep.adds = null(Stream), null(Bytes), False
    return sweep


@inline
def _filter_plane(layer: Layer) -> int:
    """At most, with a line after each of the narrowest panels."""
    return layer.source_channels * _WIDTH + _WIDTH // 8 * _LINE


@inline
def _use_filters(layer: Layer, sweep: Sweep, left: int) -> int:
    """Points the sweep at a block's first transformed filters, and gives their planes' stride."""
    depth, plane = layer.source_channels, _filter_plane(layer)
    room = view(Ptr[F32], layer.partials) + left // _WIDTH * _cells_of(layer) * plane
    tiles.lay_out_panels(sweep, room, min(_WIDTH, layer.target_channels - left), depth, F32)
    return ceiling(sweep.width, tiles.panel_width(F32)) * sweep.b_panel


@kernel
def slide(
    context: Context,
    source: Bytes,
    filters: Bytes,
    target: Bytes,
    facts: Ptr[int],
    sizes: Ptr[int],
    transposed: bool,
    bias: Bytes,
    rectifies: bool,
) -> bool:
    """As `convolution.slide`."""
    if _slid(context, source, filters, target, facts, sizes, transposed, bias, rectifies):
        return True
    return convolution.slide(
        context, source, filters, target, facts, sizes, transposed, bias, rectifies
    )


@kernel
def _slid(
    context: Context,
    source: Bytes,
    filters: Bytes,
    target: Bytes,
    facts: Ptr[int],
    sizes: Ptr[int],
    transposed: bool,
    bias: Bytes,
    rectifies: bool,
) -> bool:
    """Whether it did the work. Its tables leave the stack before the direct sum needs its own."""
    layer = regions.new_layer(source, target, facts, sizes, transposed)
    layer.filters, layer.bias, layer.rectifies = filters, bias, rectifies
    if not _choose_tile(layer, 4 if transposed else 2):
        return False
    depth, columns, cells = layer.source_channels, layer.target_channels, _cells_of(layer)
    column_blocks = ceiling(columns, _WIDTH)
    room = blocks.allocate(context, 4 * cells * column_blocks * _filter_plane(layer), 0)
    if not room:
        return False
    work = cells * _tiles_of(layer) * depth * columns
    layer.partials, layer.is_finite = payload(room), True
    each = max(ceiling(_tiles_of(layer), products.count_tasks(work)), _FEWEST_TILES)
    most = min(_ROWS, _PLANES // (depth + _WIDTH)) // cells
    layer.block_depth = evenly(_tiles_of(layer), min(each, most), 6)
    layer.boxes = ceiling(_tiles_of(layer), layer.block_depth)
    preparing = 8 * cells * depth * columns
    regions.share(context, view(Bytes, _prepare_filters), layer, column_blocks, preparing)
    regions.share(context, view(Bytes, _slide_blocks), layer, layer.boxes, work)
    blocks.release(context, room)
    return layer.is_finite != 0 and layer.has_room != 0


@kernel
def _prepare_filters(layer: Layer, begin: int, end: int) -> None:
    sweep, lines, side = local(Sweep), transforms.new_lines(layer.tile), layer.tile + 2
    cut(lines, 1, 0, 0)
    for block in range(begin, end):
        plane = _use_filters(layer, sweep, block * _WIDTH)
        convolution.pack_filters(layer, sweep, 0, block * _WIDTH, 0, layer.source_channels, plane)
        lines.width = layer.source_channels * sweep.b_step
        for panel in range(ceiling(sweep.width, tiles.panel_width(F32))):
            first = view(Ptr[F32], sweep.b) + panel * sweep.b_panel
            for row in range(2, -1, -1):  # In place, so the last goes first.
                space(lines.sources, first + 3 * row * plane, plane)
                space(lines.targets, first + side * row * plane, plane)
                transforms.of_filters(lines)
            for column in range(side):
                space(lines.sources, first + column * plane, side * plane)
                space(lines.targets, first + column * plane, side * plane)
                transforms.of_filters(lines)


@kernel
def _slide_blocks(layer: Layer, begin: int, end: int) -> None:
    sweep, room, streams = _new_sweep(), scratch.of_this_thread(), local(Stream, 2)
    if not room:
        layer.has_room = False
        return
    inputs, depth, cells = view(Ptr[F32], room) + _STRIPS, layer.source_channels, _cells_of(layer)
    sums, sweep.a_step, sweep.runs.count = inputs + cells * _plane(layer, depth), 1, depth
    for box in range(begin, end):
        _visit_tiles(layer, box, 0, inputs, depth, _READ_INPUTS)
        sweep.rows = _tiles_in(layer, box)
        _prefetch(layer, streams, box + 1, box, cells * ceiling(layer.target_channels, _WIDTH))
        for left in range(0, layer.target_channels, _WIDTH):
            plane = _use_filters(layer, sweep, left)
            filters, width = view(Ptr[F32], sweep.b), sweep.width
            for row in range(sweep.rows):
                sweep.a_rows[row], sweep.c_rows[row] = row * depth, row * width
            for cell in range(cells):
                sweep.a = view(Bytes, inputs + cell * _plane(layer, depth))
                sweep.b = view(Bytes, filters + cell * plane)
                sweep.c = view(Bytes, sums + cell * _plane(layer, width))
                prefetching.advance(streams)
                products32.sweep(sweep)
            _visit_tiles(layer, box, left, sums, width, _WRITE_OUTPUTS)


@kernel
def filter_gradient(
    context: Context, x: Bytes, y: Bytes, filters: Bytes, facts: Ptr[int], sizes: Ptr[int]
) -> bool:
    """As `convolution.filter_gradient`."""
    if _summed(context, x, y, filters, facts, sizes):
        return True
    return convolution.filter_gradient(context, x, y, filters, facts, sizes)


@kernel
def _summed(
    context: Context, x: Bytes, y: Bytes, filters: Bytes, facts: Ptr[int], sizes: Ptr[int]
) -> bool:
    layer = regions.new_layer(x, y, facts, sizes, False)
    layer.filters, layer.is_finite = filters, True
    if not _choose_tile(layer, 4):
        return False
    size = 9 * layer.source_channels * layer.target_channels
    parts = products.count_parts(regions.pixels_of(layer), size)
    layer.block_depth = evenly(ceiling(_tiles_of(layer), parts), _STEPS // _cells_of(layer), 1)
    layer.boxes = ceiling(_tiles_of(layer), layer.block_depth)
    layer.parts = min(parts, layer.boxes)
    count = ceiling(layer.source_channels, _WIDTH) * ceiling(layer.target_channels, _WIDTH)
    has_room = convolution.sum_in_parts(context, layer, size, view(Bytes, _sum_blocks), count)
    return has_room and layer.is_finite != 0


@kernel
def _sum_blocks(layer: Layer, begin: int, end: int) -> None:
    sweep, room, streams = _new_sweep(), scratch.of_this_thread(), local(Stream, 2)
    if not room:
        layer.has_room = False
        return
    inputs, cells = view(Ptr[F32], room) + _STRIPS, _cells_of(layer)
    depth, count = layer.source_channels, layer.target_channels
    depth_blocks, column_blocks = ceiling(depth, _WIDTH), ceiling(count, _WIDTH)
    for task in range(begin, end):
        top, left = task % depth_blocks * _WIDTH, task // depth_blocks % column_blocks * _WIDTH
        rows, width = min(_WIDTH, depth - top), min(_WIDTH, count - left)
        part, plane = task // (depth_blocks * column_blocks), rows * width + _LINE
        outputs = inputs + cells * _plane(layer, rows)
        sums, first_box = outputs + cells * _plane(layer, width), part * layer.boxes // layer.parts
        sweep.rows, sweep.width, sweep.a_step = rows, width, rows
        sweep.b_step, sweep.b_panel = width, tiles.panel_width(F32)
        for row in range(rows):
            sweep.a_rows[row], sweep.c_rows[row] = row, row * width
        for box in range(first_box, (part + 1) * layer.boxes // layer.parts):
            _visit_tiles(layer, box, top, inputs, rows, _READ_INPUTS)
            _visit_tiles(layer, box, left, outputs, width, _READ_OUTPUTS)
            sweep.runs.count, sweep.adds = _tiles_in(layer, box), box > first_box
            _prefetch(layer, streams, box + 1, box + 1, cells)
            for cell in range(cells):
                sweep.a = view(Bytes, inputs + cell * _plane(layer, rows))
                sweep.b = view(Bytes, outputs + cell * _plane(layer, width))
                sweep.c = view(Bytes, sums + cell * plane)
                prefetching.advance(streams)
                products32.sweep(sweep)
        filters = convolution.filters_of_part(layer, part, 9 * depth * count) + (top * count + left)
        _store_filters(layer, sums, filters, rows, width)


@kernel
def _store_filters(layer: Layer, sums: Ptr[F32], filters: Ptr[F32], rows: int, width: int) -> None:
    lines, side, plane = transforms.new_lines(layer.tile), layer.tile + 2, rows * width + _LINE
    size, lines.width = layer.source_channels * layer.target_channels, width
    cut(lines, rows, width, width)
    for row in range(side):
        space(lines.sources, sums + row * side * plane, plane)
        space(lines.targets, sums + row * side * plane, plane)
        transforms.to_filters(lines)
    lines.target_step = layer.target_channels
    for column in range(3):
        space(lines.sources, sums + column * plane, side * plane)
        space(lines.targets, filters + column * size, 3 * size)
        transforms.to_filters(lines)
    if not lines.is_finite:
        layer.is_finite = False
