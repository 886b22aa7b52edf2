"""Cuts the work of a sliding window into regions that need no padding.

Along an axis, neighbouring places mostly use the same cells of the window: all of them, except near
the edges. A *piece* is such a range of places, and a *region* is a piece of each axis. Within one,
every address is a sum of strides, so padding is never stored, tested for or multiplied. The
transposed direction is the same, with a piece for each remainder of the stride too.

There are always three axes. Those that a layer lacks come first, and have size 1.
"""

from __future__ import annotations

from headrace._src.kernel.subset import call_pointer, inline, kernel, stack, view
from headrace._src.kernel.types import Bytes, Ptr, Struct
from headrace._src.runtime import pool, products
from headrace._src.runtime.structs import Context
from headrace._src.runtime.tiles import ROWS, Run, Sweep, ceiling, evenly, local

AXES = 3
LONGEST_WINDOW, MOST_CELLS, LONGEST_STRIDE = 128, 512, 32
_MOST_PIECES = 2 * LONGEST_WINDOW + 4 * LONGEST_STRIDE
FACTS = 4  # For each axis of a layer's table: window, stride, dilation, and padding before or SAME.
SAME = -1
MOST_IN_A_BOX = 2048  # Targets.


class Piece(Struct):
    """`count` places from `first` on, each of which uses `cells` cells from `cell` on."""

    first: int
    count: int
    cell: int
    cells: int
    source: int  # The place that the first cell reads for the first place.


class Axis(Struct):
    """Cell `c` takes target `t` from source `(t * stride + c * dilation - before) / spacing`.

    When it is transposed, `spacing` is the layer's stride, and the cells are in reverse order.
    """

    sources: int
    targets: int
    window: int
    stride: int
    spacing: int
    dilation: int
    before: int
    cell_step: int  # Between the cells of a piece.
    cell_reach: int  # Between their sources.
    source_stride: int  # In pixels.
    target_stride: int
    pieces: Piece
    piece_count: int
    box: int  # How many targets a task has.


class Layer(Struct):
    """The operands of a convolution or a pool, and how they are split in boxes of targets."""

    source: Bytes
    target: Bytes
    filters: Bytes
    bias: Bytes
    rectifies: int
    batch: int
    source_channels: int
    target_channels: int
    groups: int
    is_transposed: int
    axes: Axis
    cells: int
    box_images: int
    boxes: int
    regions: int
    # How the channels and the sums are cut. Each kernel says.
    block_columns: int
    block_depth: int
    parts: int
    partials: Bytes
    # For Winograd's kernels: the side of a tile of targets, and whether all is finite so far.
    tile: int
    is_finite: int
    has_room: int  # Every thread had its scratch.


class Region(Struct):
    """What a box has of a piece of each axis."""

    image: int
    images: int
    starts: Ptr[int]  # Of the box.
    pieces: Piece


@inline
def new_layer(
    source: Bytes, target: Bytes, table: Ptr[int], sizes: Ptr[int], transposed: bool
) -> Layer:
    """`sizes` are the batch, then the input's and the output's space and channels, then groups."""
    layer = local(Layer)
    layer.source, layer.target, layer.is_transposed = source, target, transposed
    layer.axes, layer.has_room = local(Axis, AXES), True
    _describe(layer, table, sizes, local(Piece, AXES * _MOST_PIECES))
    return layer


@inline
def new_region() -> Region:
    region = local(Region)
    region.starts, region.pieces = stack(int, AXES), local(Piece, AXES)
    return region


@kernel
def _describe(layer: Layer, table: Ptr[int], sizes: Ptr[int], room: Piece) -> None:
    inputs, outputs = sizes + 1, sizes + 2 + AXES
    sources, targets = outputs if layer.is_transposed else inputs, outputs
    if layer.is_transposed:
        targets = inputs
    layer.batch, layer.groups = sizes[0], outputs[AXES + 1]
    layer.source_channels, layer.target_channels = sources[AXES], targets[AXES]
    layer.cells, source_pixels, target_pixels = 1, 1, 1
    for number in range(AXES - 1, -1, -1):
        axis, facts = layer.axes + number, table + FACTS * number
        axis.window, axis.stride, axis.dilation, axis.before = (
            facts[0],
            facts[1],
            facts[2],
            facts[3],
        )
        axis.sources, axis.targets, axis.spacing = sources[number], targets[number], 1
        reach = (axis.window - 1) * axis.dilation
        if axis.before == SAME:
            axis.before = (
                max((outputs[number] - 1) * axis.stride + reach + 1 - inputs[number], 0) >> 1
            )
        if layer.is_transposed:
            axis.stride, axis.spacing, axis.before = 1, axis.stride, reach - axis.before
        axis.cell_step = 1
        while axis.cell_step * axis.dilation % axis.spacing:
            axis.cell_step += 1
        axis.cell_reach = axis.cell_step * axis.dilation // axis.spacing
        axis.source_stride, axis.target_stride = source_pixels, target_pixels
        source_pixels, target_pixels = source_pixels * axis.sources, target_pixels * axis.targets
        axis.pieces = room + number * _MOST_PIECES
        layer.cells *= axis.window


@kernel
def cut_by_places(axis: Axis) -> None:
    """So that each target is in one piece."""
    axis.piece_count, piece = 0, axis.pieces
    for remainder in range(min(axis.spacing, axis.targets)):
        for place in range(remainder, axis.targets, axis.spacing):
            base = place * axis.stride - axis.before
            cell = max(ceiling(-base, axis.dilation), 0)
            end = min(((axis.sources - 1) * axis.spacing - base) // axis.dilation + 1, axis.window)
            while cell < end and (base + cell * axis.dilation) % axis.spacing != 0:
                cell += 1
            cells = max(ceiling(end - cell, axis.cell_step), 0)
            if place == remainder or cells != piece.cells or (cells > 0 and cell != piece.cell):
                piece = axis.pieces + axis.piece_count
                piece.first, piece.count, piece.cell, piece.cells = place, 0, cell, cells
                piece.source = (base + cell * axis.dilation) // axis.spacing
                axis.piece_count += 1
            piece.count += 1


@kernel
def cut_by_cells(axis: Axis) -> None:
    """So that each cell is in one piece. The axis is not transposed."""
    axis.piece_count = axis.window
    for cell in range(axis.window):
        piece, base = axis.pieces + cell, cell * axis.dilation - axis.before
        piece.first, piece.cell, piece.cells = max(ceiling(-base, axis.stride), 0), cell, 1
        piece.count = min(ceiling(axis.sources - base, axis.stride), axis.targets) - piece.first
        piece.source = base + piece.first * axis.stride


@kernel
def cut_in_boxes(layer: Layer, pixels: int) -> None:
    """Each box has at most so many targets, which are neighbours in memory."""
    layer.boxes = layer.regions = 1
    for number in range(AXES - 1, -1, -1):
        axis = layer.axes + number
        axis.box = evenly(axis.targets, pixels, 1)
        pixels = pixels // axis.box if axis.box == axis.targets else 1
        layer.boxes *= ceiling(axis.targets, axis.box)
        layer.regions *= axis.piece_count
    layer.box_images = evenly(layer.batch, pixels, 1)
    layer.boxes *= ceiling(layer.batch, layer.box_images)


@inline
def share(context: Context, task: Bytes, layer: Layer, count: int, work: int) -> None:
    """Runs `count` tasks, on the pool's threads if `work` multiplications are worth that."""
    least = 1 if work >= 2 * products.LEAST_WORK_TO_SHARE else count + 1
    pool.split(context, task, view(Bytes, layer), count, least, True)


@inline
def pixels_of(layer: Layer) -> int:
    return layer.batch * layer.axes.targets * layer.axes.target_stride


@kernel
def enter_box(layer: Layer, region: Region, box: int) -> int:
    """Returns how many targets it has."""
    pixels = 1
    for number in range(AXES - 1, -1, -1):
        axis = layer.axes + number
        count = ceiling(axis.targets, axis.box)
        region.starts[number], box = box % count * axis.box, box // count
        pixels *= min(axis.box, axis.targets - region.starts[number])
    region.image = box * layer.box_images
    region.images = min(layer.box_images, layer.batch - region.image)
    return pixels * region.images


@inline
def first_target(layer: Layer, region: Region) -> int:
    """That of the box."""
    pixel = region.image
    for number in range(AXES):
        pixel = pixel * (layer.axes + number).targets + region.starts[number]
    return pixel


@kernel
def enter_region(layer: Layer, region: Region, index: int) -> bool:
    """Returns whether the box has any of it."""
    has_any = True
    for number in range(AXES - 1, -1, -1):
        axis, part = layer.axes + number, region.pieces + number
        piece, index = axis.pieces + index % axis.piece_count, index // axis.piece_count
        start, end = region.starts[number] - piece.first, axis.box
        end += start
        if axis.spacing > 1:
            start, end = ceiling(start, axis.spacing), ceiling(end, axis.spacing)
        start = max(start, 0)
        part.first, part.source = (
            piece.first + start * axis.spacing,
            piece.source + start * axis.stride,
        )
        part.count, part.cell, part.cells = min(end, piece.count) - start, piece.cell, piece.cells
        has_any = has_any and part.count > 0
    return has_any


@kernel
def list_cells(layer: Layer, region: Region, runs: Run, depth: int) -> int:
    """A run for each of the region's cells, with `depth` steps. Returns their number."""
    x, y, z = layer.axes, layer.axes + 1, layer.axes + 2
    p, q, r = region.pieces, region.pieces + 1, region.pieces + 2
    count = 0
    for i in range(p.cells):
        for j in range(q.cells):
            pixel = i * x.cell_reach * x.source_stride + j * y.cell_reach * y.source_stride
            row = (p.cell + i * x.cell_step) * y.window + q.cell + j * y.cell_step
            for k in range(r.cells):
                run = runs + count
                run.offset = (pixel + k * z.cell_reach) * layer.source_channels
                run.first, run.count = (row * z.window + r.cell + k * z.cell_step) * depth, depth
                count += 1
    return count


@kernel
def join_runs(runs: Run, count: int, step: int) -> int:
    """Makes one of each two that follow on, in both operands. Returns how many are left."""
    last = runs
    for number in range(1, count):
        run = runs + number
        if run.offset == last.offset + last.count * step and run.first == last.first + last.count:
            last.count += run.count
        else:
            last += 1
            last.offset, last.first, last.count = run.offset, run.first, run.count
            continue
        count -= 1
    return count


@kernel
def list_rows(layer: Layer, region: Region, runs: Run) -> int:
    """A run for each row of the region: from its first source, and from its first target."""
    x, y, z = layer.axes, layer.axes + 1, layer.axes + 2
    p, q, r = region.pieces, region.pieces + 1, region.pieces + 2
    count = 0
    for image in range(region.image, region.image + region.images):
        for i in range(p.count):
            source = (image * x.sources + p.source + i * x.stride) * y.sources + q.source
            target = (image * x.targets + p.first + i * x.spacing) * y.targets + q.first
            for j in range(q.count):
                run = runs + count
                run.offset = (
                    (source + j * y.stride) * z.sources + r.source
                ) * layer.source_channels
                run.first, run.count = (target + j * y.spacing) * z.targets + r.first, r.count
                count += 1
    return count


@kernel
def sweep_places(layer: Layer, region: Region, sweep: Sweep, apply: Bytes) -> None:
    """Has `apply(sweep)` run with the region's places as its rows."""
    runs, z, rows = local(Run, MOST_IN_A_BOX), layer.axes + 2, 0
    source_step, target_step = z.stride * layer.source_channels, z.spacing * layer.target_channels
    a_rows, c_rows = view(Ptr[int], stack(int, ROWS)), view(Ptr[int], stack(int, ROWS))
    sweep.a_rows, sweep.c_rows, sweep.rows = a_rows, c_rows, ROWS
    for number in range(list_rows(layer, region, runs)):
        source, target = (runs + number).offset, (runs + number).first * layer.target_channels
        for _ in range((runs + number).count):
            a_rows[rows], c_rows[rows] = source, target
            source, target, rows = source + source_step, target + target_step, rows + 1
            if rows == ROWS:
                call_pointer(apply, None, sweep)
                rows = 0
    if rows:
        sweep.rows = rows
        call_pointer(apply, None, sweep)
