"""Rules for resizing, for boxes, and for the formats of images and sound."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.prims.codecs import primitives as codecs
from headrace._src.prims.codecs import wav
from headrace._src.saved_model.writing.graph import Graph, Output
from headrace._src.saved_model.writing.rules import rule
from headrace._src.saved_model.writing.rules.control import stacked_rows
from headrace._src.saved_model.writing.translation import Translation

_KERNELS = {"bilinear": "triangle", "bicubic": "keyscubic"}
_PLAIN = {"bilinear": "ResizeBilinear", "bicubic": "ResizeBicubic"}
_JPEG = b"\xff\xd8\xff"

rule(codecs.JpegShape)(lambda g, data: g("ExtractJpegShape", data, output_type=dtypes.int64))
rule(codecs.IsJpeg)(lambda g, data: g("Equal", g("Substr", data, 0, len(_JPEG)), _JPEG))
rule(codecs.EncodePng)(lambda g, x, *, compression: g("EncodePng", x, compression=compression))


@rule("resize")
def _resize(g: Graph, x: Output, axes: Sequence[Any], method: str, antialias: bool) -> Output:
    batch = x if x.rank == 4 else g("ExpandDims", x, 0)
    size = g.vector(axis.new for axis in axes)
    if method == "nearest":
        found = g("ResizeNearestNeighbor", batch, size, half_pixel_centers=True)
    elif method == "area":
        found = g("ResizeArea", batch, size)
    elif method in _PLAIN and not antialias:
        found = g(_PLAIN[method], batch, size, half_pixel_centers=True)
    else:
        lengths = size, g.vector(axis.old for axis in axes)
        scale = g("RealDiv", *(g.cast(length, dtypes.float32) for length in lengths))
        how = {"kernel_type": _KERNELS.get(method, method), "antialias": bool(antialias)}
        found = g("ScaleAndTranslate", batch, size, scale, [0, 0], **how)
    return found if x.rank == 4 else g("Squeeze", found, squeeze_dims=[0])


@rule(codecs.DecodeImage)
def _decode(
    g: Graph, data: Output, *, channels: int, dtype: DType, frames: str, options: Any
) -> Output:
    """Each of TensorFlow's ops takes any format."""
    if frames == "all":
        return g("DecodeGif", data)
    if frames != "one":
        return g(
            "DecodeImage", data, channels=channels, dtype=dtype, expand_animations=frames == "any"
        )
    if dtype is not dtypes.uint8 or channels not in (0, 1, 3):
        return g("DecodePng", data, channels=channels, dtype=dtype)
    recovers = options.acceptable_fraction is not None
    return g(
        "DecodeJpeg", data, channels=channels, ratio=options.ratio,
        fancy_upscaling=options.fancy_upscaling, try_recover_truncated=recovers,
        acceptable_fraction=options.acceptable_fraction if recovers else 1.0,
        dct_method="INTEGER_ACCURATE" if options.is_accurate else "INTEGER_FAST",
    )  # fmt: skip


@rule(codecs.EncodeJpeg)
def _encode(g: Graph, image: Output, quality: Output, *, options: Any) -> Output:
    if quality.value is None:
        return g("EncodeJpegVariableQuality", image, g.cast(quality, dtypes.int32))
    given = dict(options)
    return g(
        "EncodeJpeg", image, quality=quality.known, progressive=given["progressive"],
        optimize_size=given["optimize"], chroma_downsampling=given["subsampling"] == "4:2:0",
        density_unit="cm" if given["per_centimetre"] else "in",
        x_density=given["dpi"][0], y_density=given["dpi"][1], xmp_metadata=given["xmp"],
    )  # fmt: skip


rule(wav.EncodeWav)(lambda g, x, rate: g("EncodeWav", x, g.cast(rate, dtypes.int32)))


@rule(wav.DecodeWav)
def _decode_wav(g: Graph, data: Output, *, samples: int | None, channels: int | None) -> Any:
    samples, channels = (-1 if count is None else count for count in (samples, channels))
    return g("DecodeWav", data, desired_channels=channels, desired_samples=samples)


@rule("suppress_boxes")
def _suppress(g: Translation, boxes: Output, scores: Output, most: Any, *limits: Output) -> Any:
    """TensorFlow's op takes the boxes of one group, so there is a loop over the groups."""
    groups, most = g.dim(scores, 0), g.cast(most, dtypes.int32)
    run = g.cast(groups, dtypes.int32) // g("Maximum", g.cast(g.dim(boxes, 0), dtypes.int32), 1)

    def one(g: Graph, at: Output, boxes: Any, scores: Any, run: Any, *rest: Any) -> list[Output]:
        inputs = g("GatherV2", boxes, at // run, 0), g("GatherV2", scores, at, 0), *rest
        return g("NonMaxSuppressionV5", *inputs, pad_to_max_output_size=True)

    given = [boxes, scores, run, most, *limits]
    if isinstance(groups, int) and groups == 1:
        found = [g("ExpandDims", x, 0) for x in one(g, g.constant(0), *given)]
    else:
        rows = [(dtypes.int32, [most]), (dtypes.float32, [most]), (dtypes.int32, [])]
        found = stacked_rows(g, groups, rows, one, given)
    return [g.cast(found[0], dtypes.int64), found[1], g.cast(found[2], dtypes.int64)]


@rule("suppress_overlaps")
def _suppress_overlaps(g: Graph, table: Output, scores: Output, most: Output, *limits: Any) -> Any:
    return g("NonMaxSuppressionWithOverlaps", table, scores, g.cast(most, dtypes.int32), *limits)
