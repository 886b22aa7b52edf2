"""Rules for convolution and pooling. What TensorFlow's CPU kernels lack is decomposed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.shapes import Shape
from headrace._src.prims import convolution, pooling, windows
from headrace._src.prims.windows import Padding, Slide
from headrace._src.saved_model.writing.graph import CannotExportError, Dim, Graph, Output
from headrace._src.saved_model.writing.rules import rule
from headrace._src.saved_model.writing.rules.layout import filled


def _planar(g: Graph, x: Output, axis: int, slide: Slide) -> Output:
    """TensorFlow slides along two or three axes. One is made two, by a height of 1."""
    return x if slide.end > 2 else g("ExpandDims", x, axis)


def _as_given(g: Graph, x: Output, axis: int, slide: Slide) -> Output:
    return x if slide.end > 2 else g("Squeeze", x, squeeze_dims=[axis])


def _sizes(g: Graph, dims: list[Dim], axis: int, slide: Slide) -> Output:
    return g.vector(dims if slide.end > 2 else [*dims[:axis], 1, *dims[axis:]])


def _for_every_axis(sizes: Sequence[int]) -> list[int]:
    if len(sizes) > 3:
        raise CannotExportError
    return [1, *[1] * (len(sizes) == 1), *sizes, 1]


def _geometry(slide: Slide, padding: Padding, dilates: bool = False) -> dict[str, Any]:
    is_dilated = set(slide.dilations) != {1}
    is_named = isinstance(padding, str) or windows.is_unpadded(list(padding))
    if not is_named or (is_dilated and not dilates):
        raise CannotExportError
    found = {"strides": _for_every_axis(slide.strides)}
    found |= {"dilations": _for_every_axis(slide.dilations)} if is_dilated else {}
    return found | {"padding": "SAME" if padding == "SAME" else "VALID"}


def _groups(channels: Any, depth: Any) -> int:
    if channels is None or depth is None:
        raise CannotExportError
    return channels // depth


@rule(convolution.Convolution)
def _convolve(g: Graph, x: Output, filters: Output, *, slide: Slide, padding: Padding) -> Output:
    *window, depth, count = g.dims(filters)
    groups = _groups(x.dims[-1] or filters.dims[-2], filters.dims[-2])
    if x.dims[-1] is None and depth == 1:
        raise CannotExportError
    if not isinstance(padding, str) and not windows.is_unpadded(list(padding)):
        x, padding = g("Pad", x, [(0, 0), *padding, (0, 0)]), ((0, 0),) * len(padding)
    if slide.end == 4:
        if groups > 1:
            raise CannotExportError
        return g("Conv3D", x, filters, **_geometry(slide, padding))
    name, geometry = "Conv2D", _geometry(slide, padding, dilates=True)
    if depth == 1 < groups and len(set(slide.strides)) == 1 and "dilations" not in geometry:
        name, filters = (
            "DepthwiseConv2dNative",
            g.reshape(filters, [*window, groups, count // groups]),
        )
        geometry["strides"] = [1, slide.strides[0], slide.strides[0], 1]
    found = g(name, _planar(g, x, 1, slide), _planar(g, filters, 0, slide), **geometry)
    return _as_given(g, found, 1, slide)


@rule(convolution.ConvolutionInputGradient)
def _transposed(
    g: Graph,
    y: Output,
    filters: Output,
    *sizes: Output,
    shape: Shape,
    slide: Slide,
    padding: Padding,
) -> Output:
    if _groups(shape[-1], filters.dims[-2]) > 1:
        raise CannotExportError
    name = "Conv3DBackpropInputV2" if slide.end == 4 else "Conv2DBackpropInput"
    inputs = _sizes(g, filled(shape, sizes), 1, slide), _planar(g, filters, 0, slide)
    found = g(name, *inputs, _planar(g, y, 1, slide), **_geometry(slide, padding))
    return _as_given(g, found, 1, slide)


@rule(convolution.ConvolutionFilterGradient)
def _by_filters(
    g: Graph, x: Output, y: Output, *sizes: Output, shape: Shape, slide: Slide, padding: Padding
) -> Output:
    if _groups(x.dims[-1], shape[-2]) > 1:
        raise CannotExportError
    name = "Conv3DBackpropFilterV2" if slide.end == 4 else "Conv2DBackpropFilter"
    inputs = _planar(g, x, 1, slide), _sizes(g, filled(shape, sizes), 0, slide)
    found = g(name, *inputs, _planar(g, y, 1, slide), **_geometry(slide, padding))
    return _as_given(g, found, 0, slide)


def _pool(planar: str, solid: str) -> Any:
    def apply(g: Graph, x: Output, *, window: Any, slide: Slide, padding: Padding) -> Output:
        geometry = _geometry(slide, padding) | {"ksize": _for_every_axis(window)}
        found = g(solid if slide.end == 4 else planar, _planar(g, x, 1, slide), **geometry)
        return _as_given(g, found, 1, slide)

    return apply


rule(pooling.MaxPool)(_pool("MaxPool", "MaxPool3D"))
rule(pooling.AveragePool)(_pool("AvgPool", "AvgPool3D"))


def _places(g: Graph, count: Dim, size: Dim, stride: int, dilation: int) -> Output:
    """For each window along an axis, a row with the place of each of its cells."""
    return g("ExpandDims", g.iota(count) * stride, 1) + g.iota(size) * dilation


def _interleaved(rank: int, slide: Slide) -> list[int]:
    """From axes in the order window, cell, window, cell to all windows and then all cells."""
    end = 2 * slide.end - 1
    return [0, *range(1, end, 2), *range(2, end, 2), *range(end, rank)]


@rule(windows.Patches)
def _patches(g: Graph, x: Output, *sizes: Output, window: Shape, slide: Slide) -> Output:
    cells, rank = filled(window, sizes), x.rank + len(window)
    axes = zip(slide.counts(g.dims(x), cells), cells, *slide, strict=True)
    for axis, facts in enumerate(axes):
        x = g("GatherV2", x, _places(g, *facts), 1 + 2 * axis)
    return g.transpose(x, _interleaved(rank, slide))


@rule(windows.AddPatches)
def _add_patches(g: Graph, patches: Output, *sizes: Output, extent: Shape, slide: Slide) -> Output:
    shape, space, rank = g.dims(patches), filled(extent, sizes), patches.rank
    order = _interleaved(rank, slide)
    x = g.transpose(patches, [order.index(axis) for axis in range(rank)])
    axes = zip(shape[1 : slide.end], shape[slide.end :], *slide, strict=False)
    for axis, facts in enumerate(axes, 1):
        x = g.transpose(x, [axis, axis + 1, *range(axis), *range(axis + 2, rank)])
        x = g("UnsortedSegmentSum", x, _places(g, *facts), g.cast(space[axis - 1], dtypes.int64))
        rank -= 1
        x = g.transpose(x, [*range(1, axis + 1), 0, *range(axis + 1, rank)])
    return x


@rule(windows.Pool)
def _each_window(g: Graph, x: Output, *, window: Any, slide: Slide, kind: str) -> Output:
    shape = g.dims(x)
    merged = [shape[0], *slide.counts(shape, window), math.prod(window), *shape[slide.end :]]
    cells = g.reshape(_patches(g, x, window=window, slide=slide), merged)
    if kind == "argmax":
        return g("ArgMax", cells, slide.end, output_type=dtypes.int32)
    return g("Max" if kind == "max" else "Sum", cells, slide.end)
