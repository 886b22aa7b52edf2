"""Convolution and its two gradients, along any number of axes.

An input is `[batch, *space, channels]`, and filters are `[*window, depth, count]`. Each group of
`depth` channels has an equal share of the filters to itself, so a depthwise convolution has a depth
of 1. The three are one trilinear form, and each one's gradients are the other two.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.errors import ShapeError
from headrace._src.core.shapes import Shape, describe
from headrace._src.ir.primitive import AnyPrimitive, primitive
from headrace._src.ir.types import TensorType, same_dtype
from headrace._src.prims import batching, dims, window_kernels, windows
from headrace._src.prims import convolution_forms as forms
from headrace._src.prims.batching import Batcher
from headrace._src.prims.decomposable import Decomposable
from headrace._src.prims.interfaces import Array, Emitter, Lowering, Step
from headrace._src.prims.matmul import Matmul
from headrace._src.prims.reductions import Reduce
from headrace._src.prims.windows import Padding, Slide

_WIDE = 128  # Channels, from which on the pixels of a row evict one another from the cache.


def _output_shape(x: Shape, filters: Shape, slide: Slide, padding: Padding) -> Shape:
    found = f"An input of shape {describe(x)} and filters of shape {describe(filters)}"
    if not len(x) == len(filters) == slide.end + 1:
        raise ShapeError(f"{found} must both have rank {slide.end + 1}.")
    *window, depth, count = filters
    if depth is not None and x[-1] is not None:
        if not 0 < depth <= x[-1] or x[-1] % depth or (count or 0) % (x[-1] // depth):
            raise ShapeError(f"{found} cannot be split in groups.")
    return (x[0], *windows.static_counts(x, window, slide, padding), count)


def _require_output(given: TensorType, x: Shape, filters: Shape, *geometry: Any) -> None:
    wanted = _output_shape(x, filters, *geometry)
    if not shapes.are_compatible(given.shape, wanted):
        raise ShapeError(f"The convolution gives {describe(wanted)}, not {describe(given.shape)}.")


def _geometry(step: Step) -> dict[str, Any]:
    return {"slide": step.attrs["slide"], "padding": step.attrs["padding"]}


def _shaped_like(emit: Emitter, op: AnyPrimitive, a: Any, b: Any, like: Any, step: Step) -> Any:
    shape, sizes = dims.split(emit.dims(like))
    return emit(op, a, b, *sizes, shape=shape, **_geometry(step))


class _Groups:
    """Views operands as stacks of matrices, one for each group."""

    def __init__(self, emit: Emitter, channels: Any, filters: Sequence[Any]) -> None:
        *self.window, self.depth, self.count = filters
        self.emit, self.cells = emit, emit.product(self.window)
        self.groups = 1 if dims.same(channels, self.depth) else channels // self.depth
        self.is_depthwise = dims.same(self.depth, 1) and not dims.same(self.groups, 1)

    def stacked(self, x: Any, rows: Any, cells: Any, width: Any) -> Any:
        """From `[rows, cells, groups, width]` to `[groups, rows, cells * width]`."""
        if dims.same(self.groups, 1):
            return self.emit.reshape(x, [rows, cells * width])
        x = self.emit.reshape(x, [rows, cells, self.groups, width])
        x = self.emit.transpose(x, [2, 0, 1, 3])
        return self.emit.reshape(x, [self.groups, rows, cells * width])

    def unstacked(self, x: Any, rows: Any, cells: Any, width: Any, shape: Sequence[Any]) -> Any:
        if not dims.same(self.groups, 1):
            x = self.emit.reshape(x, [self.groups, rows, cells, width])
            x = self.emit.transpose(x, [1, 2, 0, 3])
        return self.emit.reshape(x, shape)

    def filters(self, weights: Any) -> Any:
        return self.stacked(weights, self.cells * self.depth, 1, self.count // self.groups)

    def outputs(self, y: Any) -> Any:
        rows = self.emit.product(self.emit.dims(y)[:-1])
        return self.stacked(y, rows, 1, self.count // self.groups)

    def by_channel(self, x: Any, rows: Any, cells: Any, each: Any = None) -> Any:
        """For depthwise filters, whose matrices would be too narrow to multiply as such."""
        each = self.count // self.groups if each is None else each
        return self.emit.reshape(x, [rows, cells, self.groups, each])

    def sum(self, terms: Any, axis: int, shape: Sequence[Any]) -> Any:
        return self.emit.reshape(self.emit(Reduce, terms, axes=(axis,), kind="sum"), shape)


def is_depthwise(channels: Any, filters: Sequence[Any]) -> bool:
    return dims.same(filters[-2], 1) and dims.same(filters[-1], channels) and channels is not None


def _has_kernel(
    dtype: Any, channels: Any, filters: Shape, attrs: dict[str, Any], is_transposed: bool = False
) -> bool:
    *window, depth, count = filters
    slide, padding = attrs["slide"], attrs["padding"]
    if dtype is not dtypes.float32 or not window_kernels.can_slide(window, slide, padding):
        return False
    if is_depthwise(channels, filters):
        return True
    if forms.repeats_of(channels, filters):
        return False
    is_pointwise = all(size == 1 for size in (*window, *slide.strides))
    if is_pointwise and depth == channels and (padding == "SAME" or windows.is_unpadded(padding)):
        return False  # It is a matrix product as it stands.
    columns = depth if is_transposed else count
    if not is_transposed and count and depth and channels:
        columns = count // (channels // depth)
    return columns is None or columns >= forms.FEWEST_COLUMNS


def _run_kernel(
    k: Lowering,
    name: str,
    arrays: Sequence[Array],
    x: Any,
    filters: Any,
    y: Any,
    geometry: Any,
    finish: tuple[Any, bool] = (0, False),
) -> Array:
    """`x`, `filters` and `y` are dimensions. The last of `arrays` is the result."""
    from headrace._src.runtime import convolution, depthwise, winograd

    *window, depth, count = filters
    channels, text = (
        x[-1],
        "The input's {} channels cannot be split in groups of {} for {} filters.",
    )
    k.check((depth > 0) & (channels >= depth), text, channels, depth, count, error=ShapeError)
    groups = channels // depth
    fits = (groups * depth == channels) & (count % groups == 0)
    k.check(fits, text, channels, depth, count, error=ShapeError)
    kernels: Any = depthwise if is_depthwise(channels, filters) else convolution
    is_plain = geometry[0] == Slide((1, 1), (1, 1)) and window == [3, 3] and dims.same(groups, 1)
    if is_plain and isinstance(count, int) and winograd.serves(channels, count):
        kernels = winograd
    kernel, options = (
        kernels.slide,
        [name == "transposed", *(() if kernels is depthwise else finish)],
    )
    if name == "filters":
        kernel, options = kernels.filter_gradient, []
    pointers = [k.dense(array).data for array in arrays]
    window_kernels.call(k, kernel, pointers, (x, y, groups), (window, *geometry), *options)
    return arrays[-1]


def _output_dims(k: Lowering, x: Sequence[Any], filters: Sequence[Any], geometry: Any) -> list[Any]:
    return [x[0], *window_kernels.output_space(k, x, filters[:-2], *geometry), filters[-1]]


def convolve(
    k: Lowering,
    x: Array,
    filters: Array,
    slide: Slide,
    padding: Padding,
    finish: tuple[Any, bool] = (0, False),
) -> Array:
    """`finish` is the address of a bias, and whether a ReLU follows it."""
    geometry = slide, padding
    y = k.allocate(_output_dims(k, x.dims, filters.dims, geometry))
    return _run_kernel(
        k, "forward", [x, filters, y], x.dims, filters.dims, y.dims, geometry, finish
    )


class _Bilinear(Decomposable):
    """Half types are summed in float32."""

    def decompose(self, emit: Emitter, a: Any, b: Any, *sizes: Any, **attrs: Any) -> Any:
        if not a.dtype.is_half:
            return self.with_patches(emit, a, b, *sizes, **attrs)
        wide = [emit.cast(x, dtypes.float32) for x in (a, b)]
        return emit.cast(emit(self, *wide, *sizes, **attrs), a.dtype)

    with_patches: Any

    def room_for_parts(self, types: Sequence[TensorType], attrs: dict[str, Any]) -> int:
        given: Any = [types[0].dims, types[1].dims, attrs.get("shape")]
        x, filters = (given[place] for place in self.input_and_filters)
        # A dimension of the result may be one that only an operand tells.
        return math.prod(filter(None, [*x, *filters[:-2]])) // math.prod(attrs["slide"].strides)

    input_and_filters: tuple[int, int]  # Their places among the two operands and the result.


@primitive
class Convolution(_Bilinear):
    """The correlation of `x` with `filters`."""

    input_and_filters = 0, 1

    def result_type(
        self, x: TensorType, filters: TensorType, *, slide: Slide, padding: Padding
    ) -> TensorType:
        same_dtype("convolution", x.require("if", "convolution"), filters)
        return x.with_shape(_output_shape(x.dims, filters.dims, slide, padding))

    def with_patches(
        self, emit: Emitter, x: Any, filters: Any, *, slide: Slide, padding: Padding
    ) -> Any:
        *places, channels = emit.dims(x)
        by = _Groups(emit, channels, emit.dims(filters))
        if repeats := forms.repeats_of(channels, emit.dims(filters)):
            wide = forms.repeated(emit, x, repeats)
            return emit(self, wide, filters, slide=slide, padding=padding)
        if mirror := forms.mirrored(channels, emit.dims(filters), slide, padding):
            margins = slide.margins(padding, places[1:], by.window)
            extent = [places[0], *windows.padded_extent(places[1:], margins)]
            static, sizes = dims.split([places[0], *slide.counts(extent, by.window), by.count])
            turned = forms.flipped(emit, filters)
            found = emit(ConvolutionInputGradient, x, turned, *sizes, shape=static, **mirror)
            if windows.is_unpadded(margins):
                return found
            return found + forms.products_with_padding(emit, places[1:], filters, slide, padding)
        patches = windows.patches_of(emit, x, by.window, slide, padding)
        places = emit.dims(patches)[: slide.end]
        rows, shape = emit.product(places), [*places, by.count]
        if by.is_depthwise:
            terms = by.by_channel(patches, rows, by.cells, 1) * by.by_channel(filters, 1, by.cells)
            return by.sum(terms, 1, shape)
        matrices = by.stacked(patches, rows, by.cells, by.depth), by.filters(filters)
        found = emit(Matmul, *matrices, transpose_a=False, transpose_b=False)
        return by.unstacked(found, rows, 1, by.count // by.groups, shape)

    def batch(self, emit: Batcher, x: Any, filters: Any, **geometry: Any) -> Any:
        if emit.varies(filters):
            return NotImplemented
        found = emit(self, batching.merged(emit, x), filters, **geometry)
        return batching.unmerged(emit, found, x)

    def has_kernel(self, types: Sequence[TensorType], attrs: dict[str, Any]) -> bool:
        return _has_kernel(types[0].dtype, types[0].dims[-1], types[1].dims, attrs)

    def lower(
        self, k: Lowering, x: Array, filters: Array, *, slide: Slide, padding: Padding
    ) -> Array:
        return convolve(k, x, filters, slide, padding)

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        x, filters = step.operands
        return [
            lambda: _shaped_like(emit, ConvolutionInputGradient, upstream, filters, x, step),
            lambda: _shaped_like(emit, ConvolutionFilterGradient, x, upstream, filters, step),
        ]


@primitive
class ConvolutionInputGradient(_Bilinear):
    """The transposed convolution: from outputs `y` back to an input of `shape`."""

    input_and_filters = 2, 1

    def result_type(
        self,
        y: TensorType,
        filters: TensorType,
        *sizes: TensorType,
        shape: Shape,
        slide: Slide,
        padding: Padding,
    ) -> TensorType:
        same_dtype("convolution", y.require("if", "convolution"), filters)
        _require_output(y, shape, filters.dims, slide, padding)
        return y.with_shape(shape)

    def with_patches(
        self, emit: Emitter, y: Any, filters: Any, *sizes: Any, shape: Shape, **geometry: Any
    ) -> Any:
        _, *space, channels = dims.fill(shape, iter(sizes))
        by, places = _Groups(emit, channels, emit.dims(filters)), emit.dims(y)[:-1]
        if repeats := forms.repeats_of(channels, emit.dims(filters)):
            wide = emit(self, y, filters, *sizes, shape=(*shape[:-1], by.count), **geometry)
            whole = [*emit.dims(wide)[:-1], channels]
            return by.sum(emit.reshape(wide, [*whole, repeats]), len(whole), whole)
        rows, each = emit.product(places), [*places, *by.window, channels]
        if by.is_depthwise:
            terms = by.by_channel(y, rows, 1) * by.by_channel(filters, 1, by.cells)
            patches = by.sum(terms, 3, each)
        else:
            matrices = by.outputs(y), by.filters(filters)
            found = emit(Matmul, *matrices, transpose_a=False, transpose_b=True)
            patches = by.unstacked(found, rows, by.cells, by.depth, each)
        return windows.added_up(emit, patches, space, **geometry)

    def batch(
        self, emit: Batcher, y: Any, filters: Any, *sizes: Any, shape: Shape, **geometry: Any
    ) -> Any:
        if emit.varies(filters, *sizes):
            return NotImplemented
        own, *rest = dims.fill(shape, iter(sizes))
        shape, merged = dims.split([emit.count * own, *rest])
        found = emit(self, batching.merged(emit, y), filters, *merged, shape=shape, **geometry)
        return batching.unmerged(emit, found, y)

    def has_kernel(self, types: Sequence[TensorType], attrs: dict[str, Any]) -> bool:
        return _has_kernel(types[0].dtype, attrs["shape"][-1], types[1].dims, attrs, True)

    def lower(
        self,
        k: Lowering,
        y: Array,
        filters: Array,
        *sizes: Array,
        shape: Shape,
        slide: Slide,
        padding: Padding,
    ) -> Array:
        extent, geometry = dims.fill(shape, dims.lowered(sizes)), (slide, padding)
        k.require_valid(extent)
        window_kernels.require_dims(k, y.dims, _output_dims(k, extent, filters.dims, geometry))
        arrays = [y, filters, k.allocate(extent)]
        return _run_kernel(k, "transposed", arrays, extent, filters.dims, y.dims, geometry)

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        y, filters = step.operands[:2]
        return [
            lambda: emit(Convolution, upstream, filters, **_geometry(step)),
            lambda: _shaped_like(emit, ConvolutionFilterGradient, upstream, y, filters, step),
        ]


@primitive
class ConvolutionFilterGradient(_Bilinear):
    """From an input `x` and outputs `y` to filters of `shape`."""

    input_and_filters = 0, 2

    def result_type(
        self,
        x: TensorType,
        y: TensorType,
        *sizes: TensorType,
        shape: Shape,
        slide: Slide,
        padding: Padding,
    ) -> TensorType:
        same_dtype("convolution", x.require("if", "convolution"), y)
        _require_output(y, x.dims, shape, slide, padding)
        return x.with_shape(shape)

    def with_patches(
        self, emit: Emitter, x: Any, y: Any, *sizes: Any, shape: Shape, **geometry: Any
    ) -> Any:
        filters = dims.fill(shape, iter(sizes))
        by, rows = _Groups(emit, emit.dims(x)[-1], filters), emit.product(emit.dims(y)[:-1])
        if repeats := forms.repeats_of(emit.dims(x)[-1], filters):
            return emit(self, forms.repeated(emit, x, repeats), y, *sizes, shape=shape, **geometry)
        patches = windows.patches_of(emit, x, by.window, **geometry)
        if by.is_depthwise:
            terms = by.by_channel(patches, rows, by.cells, 1) * by.by_channel(y, rows, 1)
            return by.sum(terms, 0, filters)
        matrices = by.stacked(patches, rows, by.cells, by.depth), by.outputs(y)
        found = emit(Matmul, *matrices, transpose_a=True, transpose_b=False)
        return by.unstacked(found, by.cells * by.depth, 1, by.count // by.groups, filters)

    def has_kernel(self, types: Sequence[TensorType], attrs: dict[str, Any]) -> bool:
        *window, depth, count = attrs["shape"]
        if set(window) == {1} and (depth or 0) >= _WIDE and depth == types[0].dims[-1]:
            return False  # Its patches are just some pixels, which a product reads better.
        dtype, channels = types[0].dtype, types[0].dims[-1]
        if mirror := forms.mirrored(channels, attrs["shape"], attrs["slide"], attrs["padding"]):
            return _has_kernel(dtype, count, (*window, count, depth), mirror)
        return _has_kernel(dtype, channels, attrs["shape"], attrs)

    def lower(
        self,
        k: Lowering,
        x: Array,
        y: Array,
        *sizes: Array,
        shape: Shape,
        slide: Slide,
        padding: Padding,
    ) -> Array:
        filters, geometry = dims.fill(shape, dims.lowered(sizes)), (slide, padding)
        k.require_valid(filters)
        window_kernels.require_dims(k, y.dims, _output_dims(k, x.dims, filters, geometry))
        mirror = forms.mirrored(x.dims[-1], filters, slide, padding)
        if not mirror:
            arrays = [x, y, k.allocate(filters)]
            return _run_kernel(k, "filters", arrays, x.dims, filters, y.dims, geometry)
        from headrace._src.runtime.padding import are_finite

        turned = k.allocate([*filters[:-2], filters[-1], filters[-2]])
        _run_kernel(k, "filters", [y, x, turned], y.dims, turned.dims, x.dims, (*mirror.values(),))
        found = k.copied(forms.flipped_array(k, turned))
        # The mirror pads the other operand, so its NaNs are not the same.
        with k.code.when(~k.call(are_finite, found.data, found.size), likely=False):
            _run_kernel(k, "filters", [x, y, found], x.dims, filters, y.dims, geometry)
        return found

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        x, y = step.operands[:2]
        return [
            lambda: _shaped_like(emit, ConvolutionInputGradient, y, upstream, x, step),
            lambda: emit(Convolution, x, upstream, **_geometry(step)),
        ]
