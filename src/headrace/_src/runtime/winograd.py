"""Convolution with 3 by 3 filters in 16 multiplications for each 2 by 2 outputs, instead of 36.

This is Winograd's F(2, 3) along both axes. Its factors are 1 and 1/2, so it rounds about as the
direct sum does; larger tiles would not. It subtracts neighbours, which would turn an infinity into
NaN, so a result that is not finite is computed again directly.

A layer has two axes, no stride, dilation or groups, and channels that `serves` accepts. Its `boxes`
are blocks of `block_depth` tiles.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.kernel.subset import (
    address,
    inline,
    intrinsic,
    kernel,
    null,
    stack,
    table,
    view,
)
from headrace._src.kernel.types import F32, U64, Bytes, Ptr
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
from headrace._src.runtime.prefetching import Stream
from headrace._src.runtime.regions import Layer
from headrace._src.runtime.structs import Context, payload
from headrace._src.runtime.tiles import Run, Sweep, ceiling, evenly, local

_LINE = 16  # Channels in a cache line. One between planes keeps them out of each other's sets.
_MOST_CHANNELS = 512
_TILES, _FEWEST_TILES = 48, 12  # In a block of the forward pass.
_STEPS = 64  # Tiles in a block of the filters' gradient.
_WIDTH = 64  # Channels in a block.
_LONGEST_RUN = 2048  # Numbers in the pixels of a row that are transformed together.
_READ_INPUTS, _READ_OUTPUTS, _WRITE_OUTPUTS = range(3)


def serves(channels: int, filters: int) -> bool:
    return all(0 < count <= _MOST_CHANNELS and count % _LINE == 0 for count in (channels, filters))


# The transforms along one axis.
def _of_inputs(a: Any, b: Any, c: Any, d: Any) -> list[Any]:
    return [a - c, b + c, c - b, b - d]


def _of_filters(a: Any, b: Any, c: Any) -> list[Any]:
    return [a, (a + c + b) * 0.5, (a + c - b) * 0.5, c]


def _to_outputs(a: Any, b: Any, c: Any, d: Any) -> list[Any]:
    return [a + b + c, b - c - d]


def _of_outputs(a: Any, b: Any) -> list[Any]:
    return [a, a + b, a - b, -b]


def _to_filters(a: Any, b: Any, c: Any, d: Any) -> list[Any]:
    return [a + (b + c) * 0.5, (b - c) * 0.5, (b + c) * 0.5 + d]


def _places(where: Any, count: int) -> Sequence[Any]:
    """From a table of addresses, or from a first address and a stride."""
    return [where[0] + n * where[1] if isinstance(where, tuple) else where[n] for n in range(count)]


@intrinsic
def _transform(
    code: Any, along: Callable[..., list[Any]], sources: Any, targets: Any, width: Any, repeats: Any
) -> Any:
    """Transforms squares of rows of `width` numbers. Gives whether all results are finite.

    `repeats` has the number of squares, and the steps between their sources and their targets.
    """
    side, lanes = along.__code__.co_argcount, tiles.lanes_of.function(code, F32)
    (count, source_step, target_step), doubt = (
        repeats,
        code.variable(code.value(0, F32).splat(lanes)),
    )
    with code.loop(count) as square, code.loop(width, step=lanes) as at:
        given, source, target = (
            _places(sources, side * side),
            square * source_step + at,
            square * target_step + at,
        )
        rows = [
            along(*(code.load(place + source, lanes) for place in given[top : top + side]))
            for top in range(0, side * side, side)
        ]
        size, values = len(rows[0]), []
        places = _places(targets, size * size)
        for left, column in enumerate(zip(*rows, strict=True)):
            for top, value in enumerate(along(*column)):
                code.store(places[top * size + left] + target, value)
                values.append(value)
        total = sum(values[1:], values[0])
        doubt.value += total - total
    return doubt.value.folded(lambda a, b: a + b) == 0


@inline
def _tiles_of(layer: Layer) -> int:
    return layer.batch * ((layer.axes + 1).targets + 1 >> 1) * ((layer.axes + 2).targets + 1 >> 1)


@kernel
def _pays(layer: Layer) -> bool:
    """Against the direct sum, which skips padding. Transforms weigh more with few channels."""
    cells = layer.batch * (3 * (layer.axes + 1).targets - 2) * (3 * (layer.axes + 2).targets - 2)
    fewest = min(layer.source_channels, layer.target_channels)
    return _tiles_of(layer) > 0 and 18 * (_tiles_of(layer) + 12) * (fewest + 8) < cells * fewest


@intrinsic
def _locate(
    code: Any, places: Any, corner: Any, outside: Any, start: Any, extent: Any, side: int
) -> None:
    """Fills a table with the addresses of a square of pixels, or `outside` for those beyond."""
    (image, top, left), (height, width, channels) = start, extent
    first = corner + ((image * height + top) * width + left) * channels
    has_column = [(left + column).to(U64) < width for column in range(side)]
    for row in range(side):
        has_row, pixel = (top + row).to(U64) < height, first + row * width * channels
        for column in range(side):
            places[row * side + column] = (has_row & has_column[column]).select(
                pixel + column * channels, outside
            )


@kernel
def _add_bias(
    layer: Layer, places: Ptr[Ptr[F32]], corner: Ptr[F32], width: int, count: int
) -> None:
    sweep = local(Sweep)
    sweep.c_rows, sweep.rows, sweep.width = stack(int, 4), 4, width
    sweep.bias = layer.bias + (address(corner) - address(layer.target))
    sweep.rectifies = layer.rectifies
    for place in range(4):
        sweep.c_rows[place] = address(places[place]) - address(corner) >> 2
    for tile in range(count):
        sweep.c = corner + 2 * tile * layer.target_channels
        tiles.finish(sweep, F32)


@kernel
def _visit_tiles(
    layer: Layer, box: int, corner: Ptr[F32], room: Ptr[F32], width: int, job: int
) -> None:
    """Transforms a block's inputs or outputs into `room`, or its outputs from there.

    It takes `width` channels, of which the first pixel's are at `corner`.
    """
    y, x, plane, first = (
        layer.axes + 1,
        layer.axes + 2,
        _plane(layer, width),
        box * layer.block_depth,
    )
    across, down = x.targets + 1 >> 1, y.targets + 1 >> 1
    image, row, column = first // (across * down), first // across % down, first % across
    places, zeros = view(Ptr[Ptr[F32]], stack(int, 16)), table(bytes(4 * _LONGEST_RUN), F32)
    tile, is_input = 0, job == _READ_INPUTS
    channels = layer.source_channels if is_input else layer.target_channels
    longest = _LONGEST_RUN // (2 * channels)
    while tile < _tiles_in(layer, box):
        # Neighbours in a row go together, if none of them crosses its ends.
        cells, top, left = room + tile * width, 2 * row, 2 * column - (x.before if is_input else 0)
        inside = x.sources - 2 - left >> 1 if is_input else x.targets - left >> 1
        count = min(inside, across - column, _tiles_in(layer, box) - tile, longest)
        count = max(count, 1) if left >= 0 else 1
        if is_input:
            _locate(
                places,
                corner,
                zeros,
                (image, top - y.before, left),
                (y.sources, x.sources, channels),
                4,
            )
            _transform(_of_inputs, places, (cells, plane), width, (count, 2 * channels, width))
        else:
            outside = zeros if job == _READ_OUTPUTS else stack(F32, _LONGEST_RUN)
            _locate(
                places, corner, outside, (image, top, left), (y.targets, x.targets, channels), 2
            )
            if job == _READ_OUTPUTS:
                _transform(_of_outputs, places, (cells, plane), width, (count, 2 * channels, width))
            elif not _transform(
                _to_outputs, (cells, plane), places, width, (count, width, 2 * channels)
            ):
                layer.is_finite = False
            elif layer.bias:
                _add_bias(layer, places, corner, width, count)
        tile, column = tile + count, column + count
        if column == across:
            column, row = 0, row + 1
            if row == down:
                row, image = 0, image + 1


@inline
def _tiles_in(layer: Layer, box: int) -> int:
    return min(layer.block_depth, _tiles_of(layer) - box * layer.block_depth)


@inline
def _plane(layer: Layer, width: int) -> int:
    """From one of the 16 matrices of a block to the next."""
    return layer.block_depth * width + _LINE


@kernel
def _prefetch(layer: Layer, streams: Stream, source_box: int, target_box: int, sweeps: int) -> None:
    """Begins on the rows of pixels that two blocks have, so that memory works during products."""
    y, x = layer.axes + 1, layer.axes + 2
    across, down = x.targets + 1 >> 1, y.targets + 1 >> 1
    for is_target in (False, True):
        box, start = (
            target_box if is_target else source_box,
            layer.target if is_target else layer.source,
        )
        height = y.targets if is_target else y.sources
        line = 4 * (
            x.targets * layer.target_channels if is_target else x.sources * layer.source_channels
        )
        # The rows of tiles that begin in this block, and of the inputs only those that are new.
        first, end = (
            ceiling(box * layer.block_depth, across),
            ceiling((box + 1) * layer.block_depth, across),
        )
        top = first // down * height + first % down * 2 + (0 if is_target else 1)
        length = min(2 * (end - first), layer.batch * height - top) * line
        prefetching.begin(
            streams + int(is_target),
            start + top * line,
            1 if length > 0 else 0,
            length,
            length,
            sweeps,
        )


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
    room = view(Ptr[F32], layer.partials) + left // _WIDTH * 16 * plane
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
    layer = regions.new_layer(source, target, facts, sizes, transposed)
    layer.filters, layer.bias, layer.rectifies, layer.is_finite = filters, bias, rectifies, False
    if _pays(layer):
        depth, columns = layer.source_channels, layer.target_channels
        column_blocks = ceiling(columns, _WIDTH)
        room = blocks.allocate(context, 4 * 16 * column_blocks * _filter_plane(layer), 0)
        if not room:
            return False
        work = 16 * _tiles_of(layer) * depth * columns
        layer.partials, layer.is_finite = payload(room), True
        each = ceiling(_tiles_of(layer), products.count_tasks(work))
        layer.block_depth = evenly(_tiles_of(layer), min(max(each, _FEWEST_TILES), _TILES), 6)
        layer.boxes = ceiling(_tiles_of(layer), layer.block_depth)
        regions.share(
            context, view(Bytes, _prepare_filters), layer, column_blocks, 128 * depth * columns
        )
        regions.share(context, view(Bytes, _slide_blocks), layer, layer.boxes, work)
        blocks.release(context, room)
    if layer.is_finite:
        return layer.has_room != 0
    return convolution.slide(
        context, source, filters, target, facts, sizes, transposed, bias, rectifies
    )


@kernel
def _prepare_filters(layer: Layer, begin: int, end: int) -> None:
    sweep, depth = local(Sweep), layer.source_channels
    for block in range(begin, end):
        plane = _use_filters(layer, sweep, block * _WIDTH)
        convolution.pack_filters(layer, sweep, 0, block * _WIDTH, 0, depth, plane)
        for panel in range(ceiling(sweep.width, tiles.panel_width(F32))):
            first = view(Ptr[F32], sweep.b) + panel * sweep.b_panel
            _transform(_of_filters, (first, plane), (first, plane), depth * sweep.b_step, (1, 0, 0))


@kernel
def _slide_blocks(layer: Layer, begin: int, end: int) -> None:
    sweep, inputs, depth = (
        _new_sweep(),
        view(Ptr[F32], scratch.of_this_thread()),
        layer.source_channels,
    )
    if not inputs:
        layer.has_room = False
        return
    sums, sweep.a_step, sweep.runs.count = inputs + 16 * _plane(layer, depth), 1, depth
    streams = local(Stream, 2)
    for box in range(begin, end):
        _visit_tiles(layer, box, view(Ptr[F32], layer.source), inputs, depth, _READ_INPUTS)
        sweep.rows = _tiles_in(layer, box)
        _prefetch(layer, streams, box + 1, box, 16 * ceiling(layer.target_channels, _WIDTH))
        for left in range(0, layer.target_channels, _WIDTH):
            plane = _use_filters(layer, sweep, left)
            filters, width = view(Ptr[F32], sweep.b), sweep.width
            for row in range(sweep.rows):
                sweep.a_rows[row], sweep.c_rows[row] = row * depth, row * width
            for cell in range(16):
                sweep.a = view(Bytes, inputs + cell * _plane(layer, depth))
                sweep.b = view(Bytes, filters + cell * plane)
                sweep.c = view(Bytes, sums + cell * _plane(layer, width))
                prefetching.advance(streams)
                products32.sweep(sweep)
            _visit_tiles(
                layer, box, view(Ptr[F32], layer.target) + left, sums, width, _WRITE_OUTPUTS
            )


@kernel
def filter_gradient(
    context: Context, x: Bytes, y: Bytes, filters: Bytes, facts: Ptr[int], sizes: Ptr[int]
) -> bool:
    """As `convolution.filter_gradient`."""
    layer = regions.new_layer(x, y, facts, sizes, False)
    layer.filters, layer.is_finite, layer.block_depth = filters, _pays(layer), _STEPS
    if layer.is_finite:
        size = 9 * layer.source_channels * layer.target_channels
        layer.boxes = ceiling(_tiles_of(layer), _STEPS)
        layer.parts = min(products.count_parts(regions.pixels_of(layer), size), layer.boxes)
        count = ceiling(layer.source_channels, _WIDTH) * ceiling(layer.target_channels, _WIDTH)
        if not convolution.sum_in_parts(context, layer, size, view(Bytes, _sum_blocks), count):
            return False
    return layer.is_finite != 0 or convolution.filter_gradient(context, x, y, filters, facts, sizes)


@kernel
def _sum_blocks(layer: Layer, begin: int, end: int) -> None:
    sweep, inputs = _new_sweep(), view(Ptr[F32], scratch.of_this_thread())
    if not inputs:
        layer.has_room = False
        return
    depth, count = layer.source_channels, layer.target_channels
    streams = local(Stream, 2)
    depth_blocks, column_blocks = ceiling(depth, _WIDTH), ceiling(count, _WIDTH)
    for task in range(begin, end):
        top, left = task % depth_blocks * _WIDTH, task // depth_blocks % column_blocks * _WIDTH
        part, rows, width = (
            task // (depth_blocks * column_blocks),
            min(_WIDTH, depth - top),
            min(_WIDTH, count - left),
        )
        outputs, plane = inputs + 16 * _plane(layer, rows), rows * width + _LINE
        sums, first_box = outputs + 16 * _plane(layer, width), part * layer.boxes // layer.parts
        sweep.rows, sweep.width, sweep.a_step = rows, width, rows
        sweep.b_step, sweep.b_panel = width, tiles.panel_width(F32)
        for row in range(rows):
            sweep.a_rows[row], sweep.c_rows[row] = row, row * width
        for box in range(first_box, (part + 1) * layer.boxes // layer.parts):
            _visit_tiles(layer, box, view(Ptr[F32], layer.source) + top, inputs, rows, _READ_INPUTS)
            _visit_tiles(
                layer, box, view(Ptr[F32], layer.target) + left, outputs, width, _READ_OUTPUTS
            )
            sweep.runs.count, sweep.adds = _tiles_in(layer, box), box > first_box
            _prefetch(layer, streams, box + 1, box + 1, 16)
            for cell in range(16):
                sweep.a = view(Bytes, inputs + cell * _plane(layer, rows))
                sweep.b = view(Bytes, outputs + cell * _plane(layer, width))
                sweep.c = view(Bytes, sums + cell * plane)
                prefetching.advance(streams)
                products32.sweep(sweep)
        filters = convolution.filters_of_part(layer, part, 9 * depth * count) + (top * count + left)
        if not _transform(
            _to_filters, (sums, plane), (filters, depth * count), width, (rows, width, count)
        ):
            layer.is_finite = False
