"""Calls the kernels of `runtime/` that slide windows. One compiled kernel serves every shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.kernel.types import INT
from headrace._src.prims import dims
from headrace._src.prims.interfaces import Lowering
from headrace._src.prims.windows import Padding, Slide, checked_counts, padded_extent
from headrace._src.runtime import regions, tiles


def can_slide(window: Sequence[int | None], slide: Slide, padding: Padding) -> bool:
    """Whether the kernels' tables have room for such windows, and no offset can overflow."""
    margins = [] if isinstance(padding, str) else [size for pair in padding for size in pair]
    known = [size for size in window if size is not None]
    return (
        len(known) == len(window) <= regions.AXES
        and max(known) <= regions.LONGEST_WINDOW
        and math.prod(known) <= regions.MOST_CELLS
        and max(slide.strides) <= regions.LONGEST_STRIDE
        and max(*slide.dilations, *margins, 1) < 2**31
    )


def output_space(
    k: Lowering, x: Sequence[Any], window: Sequence[int], slide: Slide, padding: Padding
) -> list[Any]:
    if isinstance(padding, str):
        pairs = zip(x[1:-1], slide.strides, strict=True)
        return [dim if stride == 1 else (dim + stride - 1) // stride for dim, stride in pairs]
    return checked_counts(k, [x[0], *padded_extent(x[1:-1], list(padding))], window, slide)


def require_dims(k: Lowering, given: Sequence[Any], wanted: Sequence[Any]) -> None:
    for dim, other in zip(given, wanted, strict=True):
        dims.require_equal(k, dim, other, "The outputs do not fit the windows of the input")


def call(
    k: Lowering,
    kernel: Any,
    pointers: Sequence[Any],
    shapes: tuple[Sequence[Any], Sequence[Any], Any],
    geometry: tuple[Sequence[int], Slide, Padding],
    *options: Any,
) -> None:
    """`shapes` are those of the layer's input and output, and its number of groups."""
    (x, y, groups), (window, slide, padding) = shapes, geometry
    missing = regions.AXES - len(window)
    before = [regions.SAME] * len(window) if isinstance(padding, str) else [a for a, _ in padding]
    facts = [*[(1, 1, 1, 0)] * missing, *zip(window, *slide, before, strict=True)]
    table = k.code.data(np.array(facts, np.int64).tobytes(), INT)
    numbers = [x[0], *[1] * missing, *x[1:], *[1] * missing, *y[1:], groups]
    sizes = k.code.stack(INT, len(numbers))
    for place, number in enumerate(numbers):
        sizes[place] = number
    k.spend(dims.product(y) * math.prod(window) * x[-1] >> 2)
    k.stack_for_kernels = tiles.STACK_BYTES
    with k.stoppable():
        k.may_have_stopped = True
        outcome = k.call(kernel, k.context, *pointers, table, sizes, *options)
        if outcome is not None:
            k.require(outcome)
