"""Entries for resizing, colours and image formats."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import UnimplementedError
from headrace._src.ops.images import codecs, colours, layout, resizing
from headrace._src.raw_ops.table import direct, entry
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check

direct(
    AdjustContrastv2=colours.adjust_contrast, AdjustHue=colours.adjust_hue,
    AdjustSaturation=colours.adjust_saturation,
    RGBToHSV=colours.rgb_to_hsv, HSVToRGB=colours.hsv_to_rgb,
    DecodeImage=codecs.decode_image, DecodeJpeg=codecs.decode_jpeg, DecodePng=codecs.decode_png,
    DecodeGif=codecs.decode_gif, DecodeBmp=codecs.decode_bmp,
    DecodeAndCropJpeg=codecs.decode_and_crop_jpeg, ExtractJpegShape=codecs.extract_jpeg_shape,
    EncodeJpeg=codecs.encode_jpeg, EncodePng=codecs.encode_png,
)  # fmt: skip
direct(
    EncodeJpegVariableQuality=lambda image, quality: codecs.encode_jpeg(image, quality=quality),
    ResizeArea=lambda images, size: resizing.resize(images, size, "area"),
)


@entry("ExtractImagePatches")
def _patches(images: Tensor, *, ksizes: Any, strides: Any, rates: Any, padding: str) -> Tensor:
    return layout.extract_patches(images, ksizes, strides, rates, padding)


class _CornerAxis(resizing.Axis):
    """TensorFlow 1 puts a pixel at its corner. `shift` moves it to where a method expects it."""

    is_aligned = False
    shift = 0.0

    def centres(self, step: Tensor) -> Tensor:
        if self.is_aligned:
            spans = (shaping.at_least(self.old - 1, 0), shaping.at_least(self.new - 1, 1))
            step = resizing._real(spans[0]) / resizing._real(spans[1])
        return resizing._real(shaping.iota(self.new)) * step + self.shift


def _corner_axes(images: Tensor, size: Tensor, is_aligned: bool, shift: float) -> list[Any]:
    axes = list(map(_CornerAxis, shaping.dims_of(images)[1:3], shaping.to_dims(size)))
    for axis in axes:
        axis.is_aligned, axis.shift = is_aligned, shift
    return axes


@entry("ResizeBilinear")
def _bilinear(x: Tensor, size: Tensor, *, align_corners: bool, half_pixel_centers: bool) -> Tensor:
    if half_pixel_centers:
        return resizing.resize(x, size)
    return resizing._bilinear(x, *_corner_axes(x, size, align_corners, 0.5))


@entry("ResizeNearestNeighbor")
def _nearest(x: Tensor, size: Tensor, *, align_corners: bool, half_pixel_centers: bool) -> Tensor:
    if half_pixel_centers:
        return resizing.resize(x, size, "nearest")
    return resizing._nearest(x, *_corner_axes(x, size, align_corners, 0.5 * align_corners))


@entry("ResizeBicubic")
def _bicubic(x: Tensor, size: Tensor, *, half_pixel_centers: bool) -> Tensor:
    if not half_pixel_centers:
        raise UnimplementedError("Headrace lacks `ResizeBicubic` with half_pixel_centers=False.")
    return resizing.resize(x, size, "bicubic")


@entry("ScaleAndTranslate")
def _filtered(
    x: Tensor, size: Tensor, scale: Tensor, shift: Tensor, *, kernel_type: str, antialias: bool
) -> Tensor:
    old, new = shaping.dims_of(x)[1:3], shaping.to_dims(size)
    ratio = shaping.dims_tensor(new, dtypes.float32) / shaping.dims_tensor(old, dtypes.float32)
    text = "Headrace has `ScaleAndTranslate` only as `tf.image.resize` uses it, on whole images."
    check((shift == 0) & (abs(scale - ratio) <= 1e-6 * ratio), lambda: UnimplementedError(text))
    method = {"triangle": "bilinear", "keyscubic": "bicubic"}.get(kernel_type, kernel_type)
    return resizing.resize(x, size, method, antialias=antialias)
