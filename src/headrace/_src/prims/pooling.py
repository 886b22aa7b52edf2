"""Pooling and its gradients, on `[batch, *space, channels]`. Padding is no part of any window."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.errors import ShapeError
from headrace._src.core.shapes import Shape, describe
from headrace._src.ir.primitive import primitive
from headrace._src.ir.types import TensorType, same_dtype
from headrace._src.prims import batching, dims, window_kernels, windows
from headrace._src.prims.decomposable import Decomposable
from headrace._src.prims.interfaces import Array, Emitter, Lowering, Step
from headrace._src.prims.reductions import identity
from headrace._src.prims.windows import Padding, Pool, Slide


def _pooled_shape(x: Shape, window: tuple[int, ...], slide: Slide, padding: Padding) -> Shape:
    if len(x) != slide.end + 1:
        raise ShapeError(f"The input must have rank {slide.end + 1}, not shape {describe(x)}.")
    return (x[0], *windows.static_counts(x, window, slide, padding), x[-1])


def _require_pooled(y: TensorType, x: Shape, geometry: dict[str, Any]) -> None:
    wanted = _pooled_shape(x, **geometry)
    if not shapes.are_compatible(y.shape, wanted):
        raise ShapeError(f"The pool gives {describe(wanted)}, not {describe(y.shape)}.")


def _pooled(
    emit: Emitter, x: Any, kind: str, window: tuple[int, ...], slide: Slide, padding: Padding
) -> Any:
    fill = identity("sum" if kind == "sum" else "max", x.dtype)
    x = windows.padded(emit, x, window, slide, padding, fill)
    return emit(Pool, x, window=window, slide=slide, kind=kind)


def _cell_counts(emit: Emitter, like: Any, space: list[Any], geometry: dict[str, Any]) -> Any:
    """How many cells of each window are not padding."""
    window, slide, padding = (geometry[name] for name in ("window", "slide", "padding"))
    if windows.is_unpadded(slide.margins(padding, space, window)):
        return math.prod(window)
    ones = emit.broadcast(emit.constant(1, like.dtype), [1, *space, 1])
    return _pooled(emit, ones, "sum", **geometry)


def _widened(emit: Emitter, x: Any) -> Any:
    return emit.cast(x, dtypes.float32) if x.dtype.is_half else x


class _Maximum(Decomposable):
    batch = batching.over_first_axis

    def has_kernel(self, types: Sequence[TensorType], attrs: dict[str, Any]) -> bool:
        channels = types[0].dims[-1]
        fills_vectors = channels is None or channels >= 8
        return (
            types[0].dtype is dtypes.float32 and fills_vectors and window_kernels.can_slide(**attrs)
        )

    def room_for_parts(self, types: Sequence[TensorType], attrs: dict[str, Any]) -> int:
        patches = dims.product([*types[0].dims, *attrs["window"]])
        return int(patches // math.prod(attrs["slide"].strides))

    def lower(
        self,
        k: Lowering,
        x: Array,
        *given: Array,
        window: tuple[int, ...],
        slide: Slide,
        padding: Padding,
    ) -> Array:
        """The gradient is `given` the outputs' cotangent."""
        from headrace._src.runtime import pooling

        geometry = window, slide, padding
        pooled = [x.dims[0], *window_kernels.output_space(k, x.dims, *geometry), x.dims[-1]]
        if given:
            window_kernels.require_dims(k, given[0].dims, pooled)
        result = k.allocate(x.dims if given else pooled)
        others = [k.dense(given[0]).data, result.data] if given else [result.data, 0]
        pointers = [k.dense(x).data, *others]
        window_kernels.call(k, pooling.max_pool, pointers, (x.dims, pooled, 1), geometry)
        return result


@primitive
class MaxPool(_Maximum):
    def result_type(self, x: TensorType, **geometry: Any) -> TensorType:
        return x.require("iuf", "max_pool").with_shape(_pooled_shape(x.dims, **geometry))

    def decompose(self, emit: Emitter, x: Any, **geometry: Any) -> Any:
        return _pooled(emit, x, "max", **geometry)

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        return [emit(MaxPoolGradient, step.operands[0], upstream, **step.attrs)]


@primitive
class MaxPoolGradient(_Maximum):
    """Adds each of `y` to the place of the first largest cell of its window in `x`."""

    def result_type(self, x: TensorType, y: TensorType, **geometry: Any) -> TensorType:
        same_dtype("max_pool", x, y)
        _require_pooled(y, x.dims, geometry)
        return x

    def decompose(self, emit: Emitter, x: Any, y: Any, **geometry: Any) -> Any:
        window, slide, padding = (geometry[name] for name in ("window", "slide", "padding"))
        winners = _pooled(emit, x, "argmax", **geometry)
        patches = windows.spread(emit, y, window, winners)
        return windows.added_up(emit, patches, emit.dims(x)[1:-1], slide, padding)


@primitive
class AveragePool(Decomposable):
    batch = batching.over_first_axis

    def result_type(self, x: TensorType, **geometry: Any) -> TensorType:
        return x.require("f", "avg_pool").with_shape(_pooled_shape(x.dims, **geometry))

    def decompose(self, emit: Emitter, x: Any, **geometry: Any) -> Any:
        wide = _widened(emit, x)
        counts = _cell_counts(emit, wide, emit.dims(x)[1:-1], geometry)
        return emit.cast(_pooled(emit, wide, "sum", **geometry) / counts, x.dtype)

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        shape, sizes = dims.split(emit.dims(step.operands[0]))
        return [emit(AveragePoolGradient, upstream, *sizes, shape=shape, **step.attrs)]


@primitive
class AveragePoolGradient(Decomposable):
    """Shares each of `y` among the cells of its window, in a tensor of `shape`."""

    def result_type(
        self, y: TensorType, *sizes: TensorType, shape: Shape, **geometry: Any
    ) -> TensorType:
        _require_pooled(y.require("f", "avg_pool"), shape, geometry)
        return y.with_shape(shape)

    def decompose(self, emit: Emitter, y: Any, *sizes: Any, shape: Shape, **geometry: Any) -> Any:
        window, slide, padding = (geometry[name] for name in ("window", "slide", "padding"))
        wide, space = _widened(emit, y), dims.fill(shape, iter(sizes))[1:-1]
        patches = windows.spread(emit, wide / _cell_counts(emit, wide, space, geometry), window)
        return emit.cast(windows.added_up(emit, patches, space, slide, padding), y.dtype)

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        geometry = {name: step.attrs[name] for name in ("window", "slide", "padding")}
        return [emit(AveragePool, upstream, **geometry)]
