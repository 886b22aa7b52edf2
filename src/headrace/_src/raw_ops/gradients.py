"""Entries for ops that are another op's gradient, which come from differentiating its entry."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.autodiff.tape import GradientTape
from headrace._src.core import dtypes, trees
from headrace._src.core.dtypes import DType
from headrace._src.ops import creation, indexing, reductions, segments, sorting
from headrace._src.raw_ops.table import direct, entries, entry
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim, dims_of, to_dims


def gradient(function: Callable[..., Tensor], x: Any, upstream: Tensor) -> Any:
    """`x` is a tensor or a list of them, and so is the result."""
    with GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(x)
        y = function(x)
    return trees.map_leaves(convert, tape.gradient(y, x, upstream, "zero"), False)


def at_zero(function: Callable[[Tensor], Tensor], dims: Sequence[Dim], upstream: Tensor) -> Tensor:
    """The transpose of a linear function of tensors with these dimensions."""
    return gradient(function, shaping.zeros(dims, upstream.dtype), upstream)


def _op(name: str, *rest: Any, **attrs: Any) -> Callable[[Tensor], Tensor]:
    """An op as a function of its first input."""
    return lambda x: entries()[name].function(x, *rest, **attrs)


def _size(images: Tensor) -> Tensor:
    return shaping.dims_tensor(dims_of(images)[1:3], dtypes.int32)


@entry("ResizeBilinearGrad")
def _bilinear(g: Tensor, x: Tensor, *, align_corners: bool, half_pixel_centers: bool) -> Tensor:
    how = {"align_corners": align_corners, "half_pixel_centers": half_pixel_centers}
    return gradient(_op("ResizeBilinear", _size(g), **how), x, g)


@entry("ResizeNearestNeighborGrad")
def _nearest(g: Tensor, size: Tensor, *, align_corners: bool, half_pixel_centers: bool) -> Tensor:
    how = {"align_corners": align_corners, "half_pixel_centers": half_pixel_centers}
    batch, _, _, channels = dims_of(g)
    resize = _op("ResizeNearestNeighbor", _size(g), **how)
    return at_zero(resize, [batch, *to_dims(size), channels], g)


@entry("ResizeBicubicGrad", only={"half_pixel_centers": True})
def _bicubic(g: Tensor, x: Tensor) -> Tensor:
    return gradient(_op("ResizeBicubic", _size(g)), x, g)


@entry("ScaleAndTranslateGrad")
def _filtered(
    g: Tensor, x: Tensor, scale: Tensor, shift: Tensor, *, kernel_type: str, antialias: bool
) -> Tensor:
    how = {"kernel_type": kernel_type, "antialias": antialias}
    return gradient(_op("ScaleAndTranslate", _size(g), scale, shift, **how), x, g)


@entry("CropAndResizeGradImage")
def _crop_by_image(
    g: Tensor, boxes: Tensor, places: Tensor, shape: Tensor, *, T: DType, method: str
) -> Tensor:
    crop = _op("CropAndResize", boxes, places, _size(g), method)
    return cast(at_zero(crop, to_dims(shape), g), T)


@entry("CropAndResizeGradBoxes")
def _crop_by_boxes(g: Tensor, x: Tensor, boxes: Tensor, places: Tensor) -> Tensor:
    return gradient(lambda boxes: _op("CropAndResize", boxes, places, _size(g))(x), boxes, g)


@entry("MirrorPadGrad")
def _mirror(g: Tensor, paddings: Tensor, *, mode: str) -> Tensor:
    added = to_dims(reductions.reduce_sum(paddings, 1))
    dims = [dim - more for dim, more in zip(dims_of(g), added, strict=True)]
    return at_zero(_op("MirrorPad", paddings, mode), dims, g)


@entry("LRNGrad")
def _local_response(
    g: Tensor, x: Tensor, y: Tensor, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Tensor:
    return gradient(_op("LRN", depth_radius, bias, alpha, beta), x, g)


@entry("MaxPoolGradGrad", "MaxPool3DGradGrad")
def _max_pool_twice(
    x: Tensor, y: Tensor, g: Tensor, *, ksize: Any, strides: Any, padding: str, data_format: str
) -> Tensor:
    pool = _op("MaxPoolV2", ksize, strides, padding, data_format)
    return at_zero(lambda upstream: gradient(pool, x, upstream), dims_of(y), g)


def _dilation(by: int) -> Callable[..., Tensor]:
    def apply(
        x: Tensor, filters: Tensor, g: Tensor, *, strides: Any, rates: Any, padding: str
    ) -> Tensor:
        how = {"strides": strides, "rates": rates, "padding": padding}
        return gradient(lambda xs: _op("Dilation2D", xs[1], **how)(xs[0]), [x, filters], g)[by]

    return apply


def _fake_quantization(name: str) -> Callable[..., Any]:
    return lambda g, x, low, high, *, num_bits, narrow_range: gradient(
        lambda xs: _op(name, *xs[1:], num_bits, narrow_range)(xs[0]), [x, low, high], g
    )


def _rows(name: str) -> Callable[..., Tensor]:
    return lambda g, indices, ids, count: at_zero(
        _op(name, indices, ids, dims_of(g)[0]), [shaping.to_dim(count), *dims_of(g)[1:]], g
    )


def _used_rows(name: str) -> Callable[..., Any]:
    def apply(g: Tensor, indices: Tensor, ids: Tensor, count: Tensor) -> tuple[Tensor, Tensor]:
        used = sorting.unique(sorting.sort(indices))[0]
        places = sorting.searchsorted(used, indices)
        return _rows(name)(g, places, ids, dims_of(used)[0]), used

    return apply


direct(
    Dilation2DBackpropInput=_dilation(0),
    Dilation2DBackpropFilter=_dilation(1),
    FakeQuantWithMinMaxArgsGradient=lambda g, x, *, min, max, num_bits, narrow_range: gradient(
        _op("FakeQuantWithMinMaxArgs", min, max, num_bits, narrow_range), x, g
    ),
    FakeQuantWithMinMaxVarsGradient=_fake_quantization("FakeQuantWithMinMaxVars"),
    FakeQuantWithMinMaxVarsPerChannelGradient=_fake_quantization(
        "FakeQuantWithMinMaxVarsPerChannel"
    ),
    SparseSegmentSumGrad=_rows("SparseSegmentSum"),
    SparseSegmentMeanGrad=_rows("SparseSegmentMean"),
    SparseSegmentSqrtNGrad=_rows("SparseSegmentSqrtN"),
    SparseSegmentSumGradV2=_used_rows("SparseSegmentSum"),
    SparseSegmentMeanGradV2=_used_rows("SparseSegmentMean"),
    SparseSegmentSqrtNGradV2=_used_rows("SparseSegmentSqrtN"),
)


@entry("SparseFillEmptyRowsGrad", "RaggedFillEmptyRowsGrad")
def _filled_rows(places: Tensor, g: Tensor) -> tuple[Tensor, Tensor]:
    """What does not belong to an old value belongs to the default."""
    uses = segments.unsorted_segment_sum(creation.ones_like(places), places, dims_of(g)[0])
    return indexing.gather(g, places), reductions.reduce_sum(indexing.where(uses == 0, g, 0))
