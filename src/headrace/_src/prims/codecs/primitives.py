"""The primitives that turn bytes into pixels and back. They have no effect but to raise."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, services, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DTypeError, InvalidArgumentError, ShapeError
from headrace._src.core.file_origins import naming_the_file
from headrace._src.ir.nodes import Effect
from headrace._src.ir.primitive import Primitive, primitive
from headrace._src.ir.types import TensorType, object_scalar
from headrace._src.kernel.types import INT
from headrace._src.prims.codecs import jpeg, pillow, png
from headrace._src.prims.interfaces import Array, Lowering
from headrace._src.prims.pointwise import Pointwise

_DECODERS_STACK_BYTES = 32 << 10


def _require_one_string(contents: TensorType) -> None:
    if contents.dtype is not dtypes.string:
        raise DTypeError(f"An encoded image must be a string, not {contents.dtype.name}.")
    if not shapes.are_compatible(contents.shape, ()):
        raise ShapeError(
            f"Decode one image at a time, not shape {shapes.describe(contents.shape)}."
        )


def _frames(data: bytes, channels: int) -> tuple[np.ndarray, bool]:
    """The frames of the rarer formats, and whether they count as an animation."""
    if data.startswith(b"GIF8"):
        return pillow.decode_frames(data, "GIF", channels), True
    if data.startswith(b"BM"):
        return pillow.decode_frames(data, "BMP", channels), False
    if data.startswith(b"RIFF") and data.startswith(b"WEBP", 8):
        return pillow.decode_frames(data, "WEBP", channels), True
    raise InvalidArgumentError(
        f"Unknown image format: these {len(data)} bytes are not JPEG, PNG, GIF, BMP or WebP."
    )


@primitive
class DecodeImage(Primitive):
    """Decodes any format, to uint8 or uint16.

    `frames` says what to do with an animation: "one" needs a single frame, "first" drops the
    rest, "all" gives rank 4, and "any" gives rank 4 for animations alone.
    """

    effects = Effect.RAISES

    def result_type(
        self, contents: TensorType, *, channels: int, dtype: DType, frames: str, options: Any
    ) -> TensorType:
        _require_one_string(contents)
        still = (None, None, channels or None)
        return TensorType(dtype, {"all": (None, *still), "any": None}.get(frames, still))

    def evaluate(
        self, xp: Any, contents: Any, *, channels: int, dtype: DType, frames: str, options: Any
    ) -> Any:
        with naming_the_file(contents.item()):
            return self._decoded(contents, channels, dtype, frames, options)

    def _decoded(
        self, contents: Any, channels: int, dtype: DType, frames: str, options: Any
    ) -> Any:
        data = contents.item()
        if data.startswith(jpeg.SIGNATURE):
            pixels = _decode_jpeg(contents, channels, options)
        elif data.startswith(png.SIGNATURE):
            pixels = png.decode(data, channels)
        else:
            pixels, is_animation = _frames(data, channels)
            if frames == "one" and len(pixels) > 1:
                raise InvalidArgumentError(f"The image has {len(pixels)} frames: use `decode_gif`.")
            if frames != "all" and not (is_animation and frames == "any"):
                pixels = pixels[0]
        if frames == "all" and pixels.ndim == 3:
            pixels = pixels[None]
        if pixels.dtype == dtype.numpy:
            return pixels
        if dtype is dtypes.uint8:
            return (pixels >> 8).astype(np.uint8)
        return pixels.astype(np.uint16) * np.uint16(257)


@primitive
class DecodeUsualImage(Primitive):
    """Whether machine code could decode the image, and if so what `DecodeImage` would give."""

    multiple_results = True

    def result_type(self, contents: TensorType, *, channels: int, **limits: Any) -> Any:
        return TensorType(dtypes.bool_), TensorType(dtypes.uint8, (None, None, channels or None))

    def lower(
        self, k: Lowering, contents: Array, *, channels: int, most_pixels: int, options: Any
    ) -> Any:
        from headrace._src.runtime.images import jpeg, png

        file, shape = contents.value, k.code.stack(INT, 3)
        is_png = k.call(png.measure, file, channels, most_pixels, shape)
        is_jpeg = options.ratio == 1 and k.call(jpeg.measure, file, channels, most_pixels, shape)
        pixels = k.allocate([shape[0], shape[1], channels or shape[2]], dtypes.uint8)
        k.spend(16 * pixels.size)
        k.stack_for_kernels = max(k.stack_for_kernels, _DECODERS_STACK_BYTES)
        is_done = k.code.variable(False)
        with k.code.when(is_png):
            is_done.value = k.call(png.decode, k.context, file, shape, pixels.data)
        with k.code.when(is_jpeg):
            how = options.is_accurate, options.fancy_upscaling
            is_done.value = k.call(jpeg.decode, k.context, file, shape[2], *how, pixels.data)
        return k.scalar(is_done.value), pixels


def usual_attrs(channels: int, options: jpeg.Options) -> dict[str, Any]:
    """Those of a `DecodeUsualImage`."""
    return {"channels": channels, "most_pixels": pillow.most_pixels(), "options": options}


def _decode_jpeg(contents: np.ndarray, channels: int, options: jpeg.Options) -> np.ndarray:
    """Machine code comes first even eagerly, as Pillow cannot give all of TensorFlow's pixels."""
    types, attrs = [TensorType(dtypes.string)], usual_attrs(channels, options)
    is_done, pixels = services.run_kernel()(DecodeUsualImage, types, [contents], attrs)
    return pixels if is_done else jpeg.decode(contents.item(), channels, options)


@primitive
class JpegShape(Primitive):
    effects = Effect.RAISES

    def result_type(self, contents: TensorType) -> TensorType:
        _require_one_string(contents)
        return TensorType(dtypes.int64, (3,))

    def evaluate(self, xp: Any, contents: Any) -> Any:
        with naming_the_file(contents.item()):
            if not contents.item().startswith(jpeg.SIGNATURE):
                raise InvalidArgumentError("Invalid JPEG data: it does not begin as one.")
            return np.array(jpeg.read_header(contents.item())[:3], np.int64)


@primitive
class IsJpeg(Pointwise):
    def result_dtype(self, contents: TensorType) -> DType:
        if contents.dtype is not dtypes.string:
            raise DTypeError(f"`is_jpeg` takes strings, not {contents.dtype.name}.")
        return dtypes.bool_

    def evaluate(self, xp: Any, contents: Any) -> Any:
        found = [data.startswith(jpeg.SIGNATURE) for data in contents.flat]
        return np.array(found, bool).reshape(contents.shape)

    def lanes(self, k: Lowering, contents: Any) -> Any:
        from headrace._src.runtime.structs import length_of, payload

        matches = k.code.variable(k.call(length_of, contents) >= len(jpeg.SIGNATURE))
        with k.code.when(matches.value):
            for place, byte in enumerate(jpeg.SIGNATURE):
                matches.value &= k.call(payload, contents)[place] == byte
        return matches.value


@primitive
class EncodeJpeg(Primitive):
    """`options` are pairs of a name and a value."""

    effects = Effect.RAISES

    def result_type(self, image: TensorType, quality: TensorType, *, options: Any) -> TensorType:
        if image.rank != 3 or image.dims[-1] not in (1, 3, None):
            raise ShapeError(
                f"JPEG takes one image with 1 or 3 channels, not {shapes.describe(image.shape)}."
            )
        return TensorType(dtypes.string)

    def evaluate(self, xp: Any, image: Any, quality: Any, *, options: Any) -> Any:
        if not 0 <= quality <= 100:
            raise InvalidArgumentError(f"`quality` must be in [0, 100], and is {quality}.")
        return object_scalar(jpeg.encode(image, quality=int(quality), **dict(options)))


@primitive
class EncodePng(Primitive):
    effects = Effect.RAISES

    def result_type(self, images: TensorType, *, compression: int) -> TensorType:
        if images.dtype not in (dtypes.uint8, dtypes.uint16):
            raise DTypeError(f"PNG takes uint8 or uint16, not {images.dtype.name}.")
        if images.rank < 3:
            raise ShapeError(f"An image must have 3 dimensions: {shapes.describe(images.shape)}.")
        return TensorType(dtypes.string, images.dims[:-3])

    def evaluate(self, xp: Any, images: Any, *, compression: int) -> Any:
        encoded = np.empty(images.shape[:-3], object)
        for place in np.ndindex(encoded.shape):
            encoded[place] = png.encode(images[place], compression)
        return encoded
