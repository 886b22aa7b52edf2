"""Pillow, which is an extra, and the limits on what it is asked to decode."""

from __future__ import annotations

import functools
import io
import struct
import warnings
from typing import Any

import numpy as np

from headrace._src.core.errors import InvalidArgumentError

# What Pillow raises for bytes that it cannot read.
DAMAGE = (OSError, ValueError, SyntaxError, EOFError, IndexError)


@functools.cache
def images() -> Any:
    """The module `PIL.Image`."""
    try:
        from PIL import Image
    except ImportError:
        raise ImportError(
            "Image codecs need Pillow. Install it with `pip install 'headrace[image]'`."
        ) from None
    return Image


def most_pixels() -> int:
    """Pillow's own limit."""
    half_limit = images().MAX_IMAGE_PIXELS
    return 2**40 if half_limit is None else int(2 * half_limit)


def require_reasonable(height: int, width: int, frames: int = 1) -> None:
    """Refuses a size from a header before anything is allocated, at Pillow's own limit."""
    if not height or not width:
        raise InvalidArgumentError(f"The image claims a size of {height} by {width}.")
    if frames * height * width > most_pixels():
        raise InvalidArgumentError(
            f"The image has {frames * height * width} pixels, and the limit is {most_pixels()}. "
            "If you trust it, raise `PIL.Image.MAX_IMAGE_PIXELS`, which is half the limit."
        )


def pixels_of(image: Any) -> np.ndarray:
    """`[height, width, channels]` of a Pillow image with a byte for each channel."""
    return np.frombuffer(image.tobytes(), np.uint8).reshape(image.height, image.width, -1)


def decode_frames(data: bytes, format_name: str, channels: int) -> np.ndarray:
    """Each frame of a GIF, BMP or WebP file. 0 `channels` asks for the file's own."""
    frames: list[np.ndarray] = []
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", images().DecompressionBombWarning)
            image = images().open(io.BytesIO(data), formats=[format_name])
        if format_name == "BMP" and data[28:34] == b" \0\0\0\0\0":
            # Pillow takes the fourth byte of such a pixel for padding, and TensorFlow for opacity.
            image._mode = "RGBA"
            image.tile = [tile._replace(args=("BGRA", *tile.args[1:])) for tile in image.tile]
        own = "RGB" if format_name == "GIF" or image.mode not in ("L", "RGBA") else image.mode
        for number in range(getattr(image, "n_frames", 1)):
            image.seek(number)
            require_reasonable(image.height, image.width, number + 1)
            mode = (own, "L", "LA", "RGB", "RGBA")[channels]
            frame = image
            if format_name == "GIF" and image.has_transparency_data and "A" not in mode:
                black = images().new("RGBA", image.size, "black")
                frame = images().alpha_composite(black, image.convert("RGBA"))
            frames.append(pixels_of(frame.convert(mode)))
        return np.stack(frames)
    except (*DAMAGE, struct.error, images().DecompressionBombError) as error:
        raise InvalidArgumentError(f"Invalid {format_name} data: {error}") from None
