"""Entries for resizing, colours, boxes and image formats."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import UnimplementedError
from headrace._src.ops.images import boxes, codecs, colours, glimpses, layout, resizing, suppression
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
    DecodeWebP=codecs.decode_webp,
    CropAndResize=boxes.crop_and_resize, DrawBoundingBoxesV2=boxes.draw_bounding_boxes,
    NonMaxSuppressionV2=suppression.non_max_suppression,
    NonMaxSuppressionV3=suppression.non_max_suppression,
    NonMaxSuppressionWithOverlaps=suppression.non_max_suppression_overlaps,
    CombinedNonMaxSuppression=suppression.combined_non_max_suppression,
)  # fmt: skip
direct(
    EncodeJpegVariableQuality=lambda image, quality: codecs.encode_jpeg(image, quality=quality),
    DrawBoundingBoxes=lambda images, corners: boxes.draw_bounding_boxes(images, corners, None),
    ResizeArea=lambda images, size: resizing.resize(images, size, "area"),
)


@entry("ExtractImagePatches")
def _patches(images: Tensor, *, ksizes: Any, strides: Any, rates: Any, padding: str) -> Tensor:
    return layout.extract_patches(images, ksizes, strides, rates, padding)


@entry("ExtractGlimpseV2")
def _glimpse(
    x: Tensor, size: Tensor, offsets: Tensor,
    *, centered: bool, normalized: bool, uniform_noise: bool, noise: str,
) -> Tensor:  # fmt: skip
    kind = noise or ("uniform" if uniform_noise else "gaussian")
    return glimpses.extract_glimpse(x, size, offsets, centered, normalized, kind)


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


@entry("ResizeBicubic", only={"half_pixel_centers": True})
def _bicubic(x: Tensor, size: Tensor) -> Tensor:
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


@entry("NonMaxSuppressionV5")
def _best_boxes(
    corners: Tensor, scores: Tensor, most: Tensor, overlap: Tensor, least: Tensor, sigma: Any,
    *, pad_to_max_output_size: bool,
) -> tuple[Tensor, ...]:  # fmt: skip
    found = suppression.non_max_suppression_with_scores(
        corners, scores, most, overlap, least, sigma
    )
    count = shaping.dim_tensor(shaping.dims_of(found[0])[0], dtypes.int32)
    if not pad_to_max_output_size:
        return *found, count
    room = [shaping.to_dim(most)]
    return *(shaping.with_block(shaping.zeros(room, x.dtype), x, [0]) for x in found), count


@entry("NonMaxSuppressionV4")
def _best_places(
    corners: Tensor, scores: Tensor, most: Tensor, overlap: Tensor, least: Tensor,
    *, pad_to_max_output_size: bool,
) -> tuple[Tensor, ...]:  # fmt: skip
    inputs = corners, scores, most, overlap, least, 0.0
    return _best_boxes(*inputs, pad_to_max_output_size=pad_to_max_output_size)[::2]
