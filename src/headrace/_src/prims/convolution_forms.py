"""Other ways to state a convolution, for shapes that would leave vectors nearly empty."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.prims.arithmetic import Select
from headrace._src.prims.interfaces import Array, Emitter, Lowering
from headrace._src.prims.reductions import Reduce
from headrace._src.prims.windows import Padding, Slide, patches_of

FEWEST_COLUMNS = 4  # With fewer, a product of patches does better to put vectors across them.
_MOST_REPEATS = 8


def repeats_of(channels: Any, filters: Sequence[Any]) -> int:
    """How many filters each channel has to itself, if that is a few but not one; else 0.

    With each channel repeated so often, the convolution is a plain depthwise one.
    """
    depth, count = filters[-2:]
    if not all(isinstance(n, int) for n in (channels, depth, count)) or depth != 1 or channels < 2:
        return 0
    return int(count // channels) if channels < count <= _MOST_REPEATS * channels else 0


def repeated(emit: Emitter, x: Any, repeats: int) -> Any:
    *rest, channels = emit.dims(x)
    x = emit.broadcast(emit.reshape(x, [*rest, channels, 1]), [*rest, channels, repeats])
    return emit.reshape(x, [*rest, channels * repeats])


def mirrored(
    channels: Any, filters: Sequence[Any], slide: Slide, padding: Padding
) -> dict[str, Any] | None:
    """The geometry of the convolution whose transpose this one is, if it has very few filters.

    That one's patches are of the few outputs, and not of the many channels.
    """
    *window, depth, count = filters
    if not all(isinstance(n, int) for n in (channels, *filters)) or max(slide.strides) > 1:
        return None
    if depth != channels or not 0 < count < min(FEWEST_COLUMNS, depth) or max(window) == 1:
        return None
    sides = zip(slide.spans(window), slide.margins(padding, window, window), strict=True)
    margins = tuple((span - 1 - before, span - 1 - after) for span, (before, after) in sides)
    return {"slide": slide, "padding": margins} if min(map(min, margins)) >= 0 else None


def flipped(emit: Emitter, filters: Any) -> Any:
    """The filters of the `mirrored` convolution."""
    shape, rank = emit.dims(filters), filters.ndim - 2
    starts = [*(size - 1 for size in shape[:rank]), 0, 0]
    filters = emit.block(filters, starts, shape, [*[-1] * rank, 1, 1])
    return emit.transpose(filters, [*range(rank), rank + 1, rank])


def flipped_array(k: Lowering, filters: Array) -> Array:
    """`flipped`, for a lowering rule."""
    *window, depth, count = filters.dims

    def element(index: Any) -> Any:
        cell = [size - 1 - at for size, at in zip(window, index[:-2], strict=True)]
        return filters.at(index.at([*cell, index[-1], index[-2]]))

    return k.lazy([*window, count, depth], element, [filters])


def products_with_padding(
    emit: Emitter, space: Sequence[Any], filters: Any, slide: Slide, padding: Padding
) -> Any:
    """What the padding adds to one image's outputs: zero, or NaN if a filter is not finite."""
    window, rank = emit.dims(filters)[:-2], filters.ndim - 2
    image = emit.broadcast(emit.constant(1, filters.dtype), [1, *space, 1])
    products = emit(Reduce, filters * 0, axes=(rank,), kind="sum")
    is_padding = patches_of(emit, image, window, slide, padding) == 0
    terms = emit(Select, is_padding, products, emit.constant(0, filters.dtype))
    return emit(Reduce, terms, axes=tuple(range(1 + rank, 1 + 2 * rank)), kind="sum")
