"""Sliding windows, which convolution and pooling decompose into.

Windows slide along the axes from 1 on, one axis for each stride, and lie wholly inside the tensor:
padding is added first. Cell `w` of window `o` is at `o * stride + w * dilation`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.shapes import Shape
from headrace._src.ir.nodes import Effect, Op
from headrace._src.ir.primitive import Primitive, primitive
from headrace._src.ir.types import TensorType
from headrace._src.prims import batching, dims
from headrace._src.prims.arithmetic import Select
from headrace._src.prims.interfaces import Array, Emitter, Lowering, Step
from headrace._src.prims.reductions import COMBINERS, identity

_FEW_CHANNELS = 16
# "SAME", or how many cells go before and after each axis that windows slide along.
Padding = str | tuple[tuple[int, int], ...]
Margins = list[tuple[Any, Any]]


class Slide(NamedTuple):
    """How windows move, and how far apart their cells are."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]

    @property
    def end(self) -> int:
        """The first axis after those that the windows slide along."""
        return 1 + len(self.strides)

    def spans(self, window: Sequence[Any]) -> list[Any]:
        """From a window's first cell to just past its last."""
        return [
            None if size is None else (size - 1) * dilation + 1
            for size, dilation in zip(window, self.dilations, strict=True)
        ]

    def counts(self, shape: Sequence[Any], window: Sequence[Any]) -> list[Any]:
        """How many windows fit along each axis. Callers have checked that none is negative."""
        return [
            None if dim is None or span is None else (dim - span + stride) // stride
            for dim, span, stride in zip(shape[1:], self.spans(window), self.strides, strict=False)
        ]

    def margins(self, padding: Padding, space: Sequence[Any], window: Sequence[Any]) -> Margins:
        """The cells of padding before and after each axis, for dimensions of any kind."""
        if not isinstance(padding, str):
            return list(padding)
        margins = []
        for dim, span, stride in zip(space, self.spans(window), self.strides, strict=True):
            total = span - 1 if stride == 1 else span - 1 - (dim - 1) % stride
            if stride > 1 and not (isinstance(span, int) and span >= stride):
                total = total * (1 + total // (span + stride))  # Zero if it was negative.
            margins.append((total // 2, total - total // 2))
        return margins

    def places(self, windows: Sequence[Any], cell: Sequence[Any]) -> list[Any]:
        return [o * s + w * d for o, w, s, d in zip(windows, cell, *self, strict=True)]

    def cells(self, counts: Sequence[int], window: Sequence[int]) -> Iterator[tuple[Any, Any]]:
        """Each cell of a window, with the NumPy index of that cell in all windows."""
        for cell in itertools.product(*map(range, window)):
            ends = self.places([0] * len(cell), cell), self.places(counts, cell)
            yield cell, (slice(None), *map(slice, *ends, self.strides))


def padded_extent(space: Sequence[Any], margins: Margins) -> list[Any]:
    return [
        dim if is_unpadded([pair]) else dim + sum(pair)
        for dim, pair in zip(space, margins, strict=True)
    ]


def is_unpadded(margins: Margins) -> bool:
    return all(dims.same(size, 0) for pair in margins for size in pair)


def static_counts(x: Shape, window: Sequence[Any], slide: Slide, padding: Padding) -> list[Any]:
    """For type rules: how many windows there are along each axis, where that is known."""
    if isinstance(padding, str):
        pairs = zip(x[1:], slide.strides, strict=False)
        counts = [dim and -(-dim // stride) for dim, stride in pairs]
    else:
        sides = zip(x[1:], padding, strict=False)
        counts = slide.counts([x[0], *(n if n is None else n + sum(p) for n, p in sides)], window)
    if 0 in window or any(count is not None and count < 0 for count in counts):
        raise ShapeError(f"A window of {list(window)} does not fit {list(x[1 : slide.end])}.")
    return counts


def padded(
    emit: Emitter, x: Any, window: Sequence[Any], slide: Slide, padding: Padding, fill: Any = 0
) -> Any:
    shape = emit.dims(x)
    margins = slide.margins(padding, shape[1 : slide.end], window)
    if is_unpadded(margins):
        return x
    extent = [shape[0], *padded_extent(shape[1 : slide.end], margins), *shape[slide.end :]]
    canvas = emit.broadcast(emit.constant(fill, x.dtype), extent)
    return emit.with_block(canvas, x, [0, *(before for before, _ in margins)])


def patches_of(emit: Emitter, x: Any, window: Sequence[Any], slide: Slide, padding: Padding) -> Any:
    """`Patches`, after padding with zeros."""
    x = padded(emit, x, window, slide, padding)
    if all(dims.same(size, 1) for size in (*window, *slide.strides)):
        shape = emit.dims(x)
        return emit.reshape(x, [*shape[: slide.end], *window, *shape[slide.end :]])
    return _emit_with_dims(emit, Patches, x, "window", window, slide)


def added_up(
    emit: Emitter, patches: Any, space: Sequence[Any], slide: Slide, padding: Padding
) -> Any:
    """The transpose of `patches_of`."""
    shape = emit.dims(patches)
    margins = slide.margins(padding, space, shape[slide.end : 2 * slide.end - 1])
    extent = padded_extent(space, margins)
    if all(dims.same(size, 1) for size in (*shape[slide.end : 2 * slide.end - 1], *slide.strides)):
        total = emit.reshape(patches, [*shape[: slide.end], *shape[2 * slide.end - 1 :]])
    else:
        total = _emit_with_dims(emit, AddPatches, patches, "extent", extent, slide)
    if is_unpadded(margins):
        return total
    return emit.block(total, [0, *(before for before, _ in margins)], [shape[0], *space])


def spread(emit: Emitter, y: Any, window: Sequence[int], winners: Any = None) -> Any:
    """Patches with each of `y` in all cells of its window, or in the one that `winners` numbers."""
    shape, end = emit.dims(y), 1 + len(window)
    per_window = [*shape[:end], *[1] * len(window), *shape[end:]]
    patches = emit.broadcast(emit.reshape(y, per_window), [*shape[:end], *window, *shape[end:]])
    if winners is None:
        return patches
    numbers = emit.cast(emit.iota(math.prod(window)), dtypes.int32)
    numbers = emit.reshape(numbers, [*window, *[1] * len(shape[end:])])
    wins = emit.reshape(winners, per_window) == numbers
    return emit(Select, wins, patches, emit.constant(0, y.dtype))


def _emit_with_dims(emit: Emitter, op: Any, x: Any, name: str, sizes: Any, slide: Slide) -> Any:
    static, dynamic = dims.split(sizes)
    return emit(op, x, *dynamic, slide=slide, **{name: static})


def _add_patches(emit: Emitter, patches: Any, like: Any, slide: Slide) -> Any:
    extent = emit.dims(like)[1 : slide.end]
    return _emit_with_dims(emit, AddPatches, patches, "extent", extent, slide)


def checked_counts(
    k: Lowering, shape: Sequence[Any], window: Sequence[Any], slide: Slide
) -> list[Any]:
    counts = slide.counts(shape, window)
    for count, size in zip(counts, window, strict=True):
        k.check((count >= 0) & (size > 0), "A window of {} does not fit.", size)
    return counts


def _source_of(index: Any, slide: Slide) -> Any:
    """The place that a cell of a patch stands for."""
    middle, end = slide.end, 2 * slide.end - 1
    return index.at([index[0], *slide.places(index[1:middle], index[middle:end]), *index[end:]])


def _has_short_runs(patches: Sequence[Any], slide: Slide) -> bool:
    """Whether there are too few channels to fill vectors, but a window's row of them is a run."""
    if len(patches) != 2 * slide.end or slide.dilations[-1] != 1:
        return False
    return isinstance(patches[-1], int) and 0 < patches[-1] < _FEW_CHANNELS


def _with_whole_runs(k: Lowering, patches: Array, x: Array, slide: Slide) -> tuple[Any, Any, Slide]:
    """Views of the patches and of their source, with the channels merged into the axis before."""
    channels = x.dims[-1]
    merged = [k.reshape(a, [*a.dims[:-2], a.dims[-2] * channels]) for a in (patches, x)]
    strides = (*slide.strides[:-1], slide.strides[-1] * channels)
    return merged[0], merged[1], Slide(strides, slide.dilations)


class _Windowed(Primitive):
    batch = batching.over_first_axis

    def effects_of(self, op: Op) -> Effect:
        return dims.raises_unless_static(op)


@primitive
class Patches(_Windowed):
    """From `[batch, *space, *rest]` to `[batch, *windows, *window, *rest]`."""

    cost = 0

    def result_type(
        self, x: TensorType, *sizes: TensorType, window: Shape, slide: Slide
    ) -> TensorType:
        counts = slide.counts(x.dims, window)
        return x.with_shape([x.dims[0], *counts, *window, *x.dims[slide.end :]])

    def evaluate(self, xp: Any, x: Any, *sizes: Any, window: Shape, slide: Slide) -> Any:
        cells = dims.fill(window, dims.evaluated(sizes))
        counts = slide.counts(x.shape, cells)
        shape = (x.shape[0], *counts, *cells, *x.shape[slide.end :])
        if xp is not np:
            parts = [x[key] for _, key in slide.cells(counts, cells)]
            return xp.stack(parts, slide.end).reshape(shape)
        space = x.strides[1 : slide.end]
        steps = [a * b for factors in slide for a, b in zip(space, factors, strict=True)]
        strides = (x.strides[0], *steps, *x.strides[slide.end :])
        return np.lib.stride_tricks.as_strided(x, shape, strides, writeable=False)

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        x, *sizes = step.operands
        return [_add_patches(emit, upstream, x, step.attrs["slide"]), *[None] * len(sizes)]

    def lower(self, k: Lowering, x: Array, *sizes: Array, window: Shape, slide: Slide) -> Array:
        cells = dims.fill(window, dims.lowered(sizes))
        shape = [x.dims[0], *checked_counts(k, x.dims, cells, slide), *cells, *x.dims[slide.end :]]
        if not _has_short_runs(shape, slide):
            return k.lazy(shape, lambda index: x.at(_source_of(index, slide)), [x])
        patches, source, wide = _with_whole_runs(k, k.allocate(shape), x, slide)

        def copy(index: Any) -> None:
            k.store(patches, index, source.at(_source_of(index, wide)))

        k.each(patches.dims, copy, [x], work=())
        return k.reshape(patches, shape)


@primitive
class AddPatches(_Windowed):
    """The transpose of `Patches`: adds each cell to its place in a space of `extent`."""

    reads_lazily = True

    def result_type(
        self, patches: TensorType, *sizes: TensorType, extent: Shape, slide: Slide
    ) -> TensorType:
        return patches.with_shape([patches.dims[0], *extent, *patches.dims[2 * slide.end - 1 :]])

    def evaluate(self, xp: Any, patches: Any, *sizes: Any, extent: Shape, slide: Slide) -> Any:
        middle, end = slide.end, 2 * slide.end - 1
        space = dims.fill(extent, dims.evaluated(sizes))
        total = xp.zeros((patches.shape[0], *space, *patches.shape[end:]), patches.dtype)
        for cell, key in slide.cells(patches.shape[1:middle], patches.shape[middle:end]):
            part = patches[(*[slice(None)] * middle, *cell)]
            if xp is np:
                total[key] += part
            else:
                total = total.at[key].add(part)
        return total

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        (patches, *sizes), slide = step.operands, step.attrs["slide"]
        window = emit.dims(patches)[slide.end : 2 * slide.end - 1]
        found = _emit_with_dims(emit, Patches, upstream, "window", window, slide)
        return [found, *[None] * len(sizes)]

    def lower(
        self, k: Lowering, patches: Array, *sizes: Array, extent: Shape, slide: Slide
    ) -> Array:
        middle, end = slide.end, 2 * slide.end - 1
        shape = [patches.dims[0], *dims.fill(extent, dims.lowered(sizes)), *patches.dims[end:]]
        k.require_valid(shape)
        total = k.allocate(shape, zeroed=True)
        counts = checked_counts(k, total.dims, patches.dims[middle:end], slide)
        for count, given in zip(counts, patches.dims[1:middle], strict=True):
            dims.require_equal(k, count, given, "The number of windows does not fit")

        def add(index: Any) -> None:
            place = _source_of(index, slide)
            k.store(total, place, total.at(place) + patches.at(index))

        def add_to_image(image: Any) -> None:
            k.within(patches.dims[1:], lambda i: add(i.at([image[0], *i[:]])), [patches])

        k.each(patches.dims[:1], add_to_image, [patches], vectors=False, work=patches.dims[1:])
        return total


@primitive
class Pool(_Windowed):
    """Each window's "sum" or "max", or as "argmax" the number of its first largest cell.

    A NaN is larger than all before it.
    """

    def result_type(
        self, x: TensorType, *, window: tuple[int, ...], slide: Slide, kind: str
    ) -> TensorType:
        x.require("iuf", "pooling")
        shape = (x.dims[0], *slide.counts(x.dims, window), *x.dims[slide.end :])
        return TensorType(dtypes.int32 if kind == "argmax" else x.dtype, shape)

    def evaluate(self, xp: Any, x: Any, *, window: tuple[int, ...], slide: Slide, kind: str) -> Any:
        total, *parts = (x[key] for _, key in slide.cells(slide.counts(x.shape, window), window))
        if kind != "argmax":
            for part in parts:
                total = getattr(xp, COMBINERS[kind].ufunc)(total, part)
            return total[...]
        found = xp.zeros(total.shape, np.int32)
        for number, part in enumerate(parts, 1):
            found = xp.maximum(found, ((part > total) | (part != part)) * np.int32(number))
            total = xp.maximum(total, part)
        return found

    def lower(
        self, k: Lowering, x: Array, *, window: tuple[int, ...], slide: Slide, kind: str
    ) -> Array:
        counts = checked_counts(k, x.dims, window, slide)
        target = k.allocate([x.dims[0], *counts, *x.dims[slide.end :]])
        combine = "max" if kind == "argmax" else kind

        def pool(place: Any) -> None:
            total = k.code.variable(
                k.literal(identity(combine, x.dtype), x.dtype).splat(place.width)
            )
            found = k.code.variable(k.literal(0, dtypes.int32).splat(place.width))
            for cell in k.cells_of(window):
                index = place.inside([*place[: slide.end], *cell, *place[slide.end :]])
                value = x.at(_source_of(index, slide))
                if kind == "argmax":
                    number = k.literal(index.at(cell).offset_in(window), dtypes.int32)
                    wins = (value > total.value) | (value != value)
                    found.value = wins.select(number, found.value)
                total.value = COMBINERS[combine].lanes(total.value, value)
            k.store(target, place, found.value if kind == "argmax" else total.value)

        k.each(target.dims, pool, [x], work=window)
        return target
