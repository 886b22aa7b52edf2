"""Puts back the NaNs that a convolution loses by never multiplying its padding.

Zero times an infinity or a NaN is NaN. So such a filter spoils the outputs that have it over
padding, and such an output spoils those cells of the filters' gradient.
"""

from __future__ import annotations

import math
from typing import Any

from headrace._src.kernel.subset import inline, intrinsic, kernel, view
from headrace._src.kernel.types import F32, Ptr
from headrace._src.runtime import regions, tiles
from headrace._src.runtime.regions import AXES, Layer, Piece
from headrace._src.runtime.tiles import local

_LANES = 32


@intrinsic
def _sum_of_zero_times(code: Any, numbers: Any, count: Any) -> Any:
    total = code.variable(code.value(0, F32).splat(_LANES))
    with code.loop(count & -_LANES, step=_LANES) as at:
        total.value += code.load(numbers + at, _LANES) * 0.0
    rest = tiles.lanes_below(code, _LANES, count & _LANES - 1)
    total.value += code.load(numbers + (count & -_LANES), _LANES, rest) * 0.0
    return total.value.folded(lambda a, b: a + b)


@kernel
def are_finite(numbers: Ptr[F32], count: int) -> bool:
    return _sum_of_zero_times(numbers, count) == 0


@kernel
def _visit(numbers: Ptr[F32], count: int, step: int, spoils: bool) -> bool:
    """Sets them to NaN if it `spoils`. If not, it tells whether any is not finite."""
    for at in range(0, count * step, step):
        if spoils:
            numbers[at] = math.nan
        elif numbers[at] * 0.0 != 0:
            return True
    return False


@inline
def _depth_of(layer: Layer) -> int:
    return layer.source_channels // layer.groups


@kernel
def _visit_outputs(layer: Layer, pieces: Piece, column: int, spoils: bool) -> bool:
    """Those of one filter in a region."""
    p, q, r, step = pieces, pieces + 1, pieces + 2, layer.target_channels
    for image in range(layer.batch):
        for i in range(p.first, p.first + p.count):
            for j in range(q.first, q.first + q.count):
                row = (image * layer.axes.targets + i) * (layer.axes + 1).targets + j
                pixel = row * (layer.axes + 2).targets + r.first
                first = view(Ptr[F32], layer.target) + (pixel * step + column)
                if _visit(first, r.count, step, spoils):
                    return True
    return False


@kernel
def _visit_cells(layer: Layer, pieces: Piece, column: int, spoils: bool) -> bool:
    """Those of one filter that a region has over padding."""
    depth, step = _depth_of(layer), layer.target_channels
    for cell in range(layer.cells):
        rest, is_inside = cell, True
        for number in range(AXES - 1, -1, -1):
            window, piece = (layer.axes + number).window, pieces + number
            is_inside = is_inside and 0 <= rest % window - piece.cell < piece.cells
            rest //= window
        first = view(Ptr[F32], layer.filters) + (cell * depth * step + column)
        if not is_inside and _visit(first, depth, step, spoils):
            return True
    return False


@kernel
def _fewest_cells(layer: Layer) -> int:
    """That any window has inside the input. It cuts the axes by places."""
    cells, layer.regions = 1, 1
    for number in range(AXES):
        axis = layer.axes + number
        regions.cut_by_places(axis)
        fewest = axis.window
        for place in range(axis.piece_count):
            fewest = min(fewest, (axis.pieces + place).cells)
        cells, layer.regions = cells * fewest, layer.regions * axis.piece_count
    return cells


@kernel
def multiply(layer: Layer, is_gradient: bool) -> None:
    """Follows a convolution that is not transposed, or the gradient of its filters."""
    fewest, pieces = _fewest_cells(layer), local(Piece, AXES)
    if fewest == layer.cells:
        return
    numbers, rows = layer.filters, layer.cells * _depth_of(layer)
    # A bad output shows in the gradient too, unless its window is all padding.
    if is_gradient and (fewest == 0 or regions.pixels_of(layer) < rows):
        numbers, rows = layer.target, regions.pixels_of(layer)
    if are_finite(view(Ptr[F32], numbers), rows * layer.target_channels):
        return
    for region in range(layer.regions):
        rest, cells = region, 1
        for number in range(AXES):
            axis, piece = layer.axes + number, pieces + number
            found, rest = axis.pieces + rest % axis.piece_count, rest // axis.piece_count
            piece.first, piece.count = found.first, found.count
            piece.cell, piece.cells, cells = found.cell, found.cells, cells * found.cells
        for column in range(layer.target_channels if cells < layer.cells else 0):
            if is_gradient and _visit_outputs(layer, pieces, column, False):
                _visit_cells(layer, pieces, column, True)
            if not is_gradient and _visit_cells(layer, pieces, column, False):
                _visit_outputs(layer, pieces, column, True)
