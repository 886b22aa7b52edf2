"""Decoding and encoding images. Decoding, and encoding JPEG, need the `image` extra."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DTypeError, InvalidArgumentError
from headrace._src.core.sites import public
from headrace._src.ops.images.colours import convert_image_dtype
from headrace._src.ops.images.layout import crop_to_bounding_box, to_images
from headrace._src.prims.codecs import jpeg
from headrace._src.prims.codecs.primitives import (
    DecodeImage,
    EncodeJpeg,
    EncodePng,
    IsJpeg,
    JpegShape,
)
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert

_USUAL_JPEG = jpeg.Options()


def _require_among(name: str, value: Any, *allowed: Any) -> None:
    if value not in allowed:
        raise InvalidArgumentError(f"`{name}` must be one of {allowed}, and is {value!r}.")


def _decode(
    contents: TensorLike,
    channels: int | None,
    dtype: DType = dtypes.uint8,
    frames: str = "one",
    options: jpeg.Options = _USUAL_JPEG,
) -> Tensor:
    count = shaping.to_int(channels or 0, "`channels`")
    _require_among("channels", count, 0, 1, 2, 3, 4)
    data = convert(contents)
    return bind(DecodeImage, data, channels=count, dtype=dtype, frames=frames, options=options)


@public
def decode_image(
    contents: TensorLike,
    channels: int | None = None,
    dtype: Any = dtypes.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    """Decodes JPEG, PNG, GIF, BMP or WebP, and converts it as `convert_image_dtype` does.

    GIF and WebP have an axis of frames first, so while tracing the rank is unknown. Without
    `expand_animations` they give their first frame, and the rank is always 3.
    """
    wanted = dtypes.as_dtype(dtype)
    stored = wanted if wanted is dtypes.uint8 else dtypes.uint16
    pixels = _decode(contents, channels, stored, "any" if expand_animations else "first")
    return convert_image_dtype(pixels, wanted)


@public
def decode_jpeg(
    contents: TensorLike,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """Decodes to uint8 with 1 or 3 `channels`, or the file's own for 0, `ratio` times smaller.

    `dct_method` is "INTEGER_FAST", the default, or "INTEGER_ACCURATE".
    """
    _require_among("ratio", ratio, 1, 2, 4, 8)
    _require_among("dct_method", dct_method, "", "INTEGER_FAST", "INTEGER_ACCURATE")
    fraction = float(acceptable_fraction) if try_recover_truncated else None
    options = jpeg.Options(ratio, bool(fancy_upscaling), fraction, dct_method == "INTEGER_ACCURATE")
    return _decode(contents, channels, options=options)


@public
def decode_and_crop_jpeg(
    contents: TensorLike,
    crop_window: TensorLike,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """The box `[top, left, height, width]` of `decode_jpeg`."""
    box = shaping.to_dims(shaping.as_shape(convert(crop_window), (4,)))
    options = ratio, fancy_upscaling, try_recover_truncated, acceptable_fraction, dct_method
    return crop_to_bounding_box(decode_jpeg(contents, channels, *options), *box)


@public
def decode_png(
    contents: TensorLike, channels: int = 0, dtype: Any = dtypes.uint8, name: str | None = None
) -> Tensor:
    """Decodes to uint8 or uint16 with 1 to 4 `channels`, or the file's own for 0."""
    wanted = dtypes.as_dtype(dtype)
    if wanted not in (dtypes.uint8, dtypes.uint16):
        raise DTypeError(f"`decode_png` gives uint8 or uint16, not {wanted.name}.")
    return _decode(contents, channels, wanted)


@public
def decode_gif(contents: TensorLike, name: str | None = None) -> Tensor:
    """Decodes to `[frames, height, width, 3]`."""
    return _decode(contents, 3, frames="all")


@public
def decode_bmp(contents: TensorLike, channels: int = 0, name: str | None = None) -> Tensor:
    """Decodes to `[height, width, channels]`, with the file's own channels for 0."""
    return _decode(contents, channels)


@public
def extract_jpeg_shape(
    contents: TensorLike, output_type: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """The height, width and channels in a JPEG's header."""
    return cast(bind(JpegShape, convert(contents)), dtypes.as_dtype(output_type))


@public
def is_jpeg(contents: TensorLike, name: str | None = None) -> Tensor:
    """Whether each string begins as a JPEG file does."""
    return bind(IsJpeg, convert(contents))


@public
def encode_jpeg(
    image: TensorLike,
    format: str = "",
    quality: TensorLike = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str | bytes = "",
    name: str | None = None,
) -> Tensor:
    """Encodes a uint8 image with 1 or 3 channels, at a `quality` from 0 to 100."""
    _require_among("format", format, "", "grayscale", "rgb")
    _require_among("density_unit", density_unit, "in", "cm")
    x = to_images(convert(image, dtypes.uint8))
    if format:
        x = shaping.fit(x, x._type.with_shape([None, None, 3 if format == "rgb" else 1]))
    options = {
        "progressive": bool(progressive),
        "optimize": bool(optimize_size),
        "subsampling": "4:2:0" if chroma_downsampling else "4:4:4",
        "dpi": (x_density, y_density),
        "per_centimetre": density_unit == "cm",
        "xmp": xmp_metadata.encode() if isinstance(xmp_metadata, str) else xmp_metadata,
    }
    level = shaping.dim_tensor(shaping.to_dim(quality))
    return bind(EncodeJpeg, x, level, options=tuple(options.items()))


@public
def encode_png(image: TensorLike, compression: int = -1, name: str | None = None) -> Tensor:
    """Encodes each uint8 or uint16 image with 1 to 4 channels, at zlib's level `compression`."""
    _require_among("compression", compression, *range(-1, 10))
    x = to_images(convert(image, hint=None if hasattr(image, "dtype") else dtypes.uint8), True)
    return bind(EncodePng, x, compression=int(compression))


@public
def decode_webp(
    contents: TensorLike, channels: int = 0, dtype: Any = dtypes.uint8, name: str | None = None
) -> Tensor:
    """Decodes to uint8 `[frames, height, width, channels]`: 3 or 4, or the file's own for 0."""
    _require_among("channels", channels, 0, 3, 4)
    _require_among("dtype", dtypes.as_dtype(dtype), dtypes.uint8)
    return _decode(contents, channels, frames="all")


@public
def adjust_jpeg_quality(
    image: TensorLike, jpeg_quality: TensorLike, dct_method: str = "", name: str | None = None
) -> Tensor:
    """One image with 1 or 3 channels, after being a JPEG of a quality from 0 to 100."""
    x = to_images(image)
    encoded = encode_jpeg(convert_image_dtype(x, dtypes.uint8, True), quality=jpeg_quality)
    pixels = shaping.reshape(decode_jpeg(encoded, dct_method=dct_method), shaping.dims_of(x))
    return convert_image_dtype(pixels, x.dtype, saturate=True)
