"""JPEG through Pillow: encoding, and decoding the files that `runtime/images/jpeg.py` declines."""

from __future__ import annotations

import io
import re
import struct
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core.errors import InvalidArgumentError
from headrace._src.prims.codecs import pillow

SIGNATURE = b"\xff\xd8\xff"

# Like libjpeg, this passes over junk, filler and the markers that have no segment.
_SEGMENT = re.compile(rb"\xff([^\x00\x01\xd0-\xd7\xff])(..)", re.DOTALL)
_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_START, _END, _SCAN, _ADOBE = 0xD8, 0xD9, 0xDA, 0xEE
_FRAME = struct.Struct(">BHHB")


class Header(NamedTuple):
    height: int
    width: int
    channels: int
    is_inverted: bool  # Adobe's programs store 255 less each ink.


class Options(NamedTuple):
    ratio: int = 1
    fancy_upscaling: bool = True
    # The share of its rows that a damaged image must have, or None if damage is an error.
    acceptable_fraction: float | None = None
    is_accurate: bool = False  # Pillow cannot be told: its transform follows `fancy_upscaling`.


def read_header(data: bytes) -> Header:
    frames, is_inverted, place = [], False, 2
    while match := _SEGMENT.search(data, place):
        marker, length = match[1][0], int.from_bytes(match[2])
        place = match.start(2) + max(length, 2)  # libjpeg forgives a length that is too short.
        if marker in (_START, _END) or place > len(data):
            break
        if marker in _FRAME_MARKERS and length >= 2 + _FRAME.size:
            frames.append(_FRAME.unpack_from(data, match.end()))
        elif marker == _ADOBE:
            is_inverted |= data.startswith(b"Adobe", match.end())
        elif marker == _SCAN:
            if len(frames) != 1 or frames[0][0] != 8 or frames[0][3] not in (1, 3, 4):
                break
            _, height, width, channels = frames[0]
            return Header(height, width, channels, is_inverted)
    raise InvalidArgumentError(f"Invalid JPEG data of {len(data)} bytes: its header is damaged.")


def _decoded(data: bytes, mode: str, size: tuple[int, int], options: Options) -> np.ndarray:
    def attempt(background: Any) -> tuple[np.ndarray, bool]:
        image = pillow.images().new(mode, size, background)
        try:
            image.frombytes(data, "jpeg", mode, "", options.ratio, not options.fancy_upscaling)
        except pillow.DAMAGE:
            return pillow.pixels_of(image), False
        return pillow.pixels_of(image), True

    pixels, is_whole = attempt(0)
    if is_whole:
        return pixels
    if options.acceptable_fraction is not None:
        # The rows that were decoded are those that do not show the background.
        good = int((pixels == attempt(1)[0]).all((1, 2)).sum())
        if good and good >= options.acceptable_fraction * len(pixels):
            return pixels[np.minimum(np.arange(len(pixels)), good - 1)]
    raise InvalidArgumentError(f"Invalid JPEG data of {len(data)} bytes: damaged or cut short.")


def decode(data: bytes, channels: int, options: Options) -> np.ndarray:
    header = read_header(data)
    pillow.require_reasonable(header.height, header.width)
    channels = channels or min(header.channels, 3)
    if channels not in (1, 3) or (header.channels, channels) == (4, 1):
        raise InvalidArgumentError(f"This JPEG image cannot be decoded to {channels} channels.")
    size = -(-header.width // options.ratio), -(-header.height // options.ratio)
    if options.acceptable_fraction is not None:
        data += bytes([0xFF, _END])  # At an early end, libjpeg fills in the rest.
    if header.channels < 4:
        return _decoded(data, "L" if channels == 1 else "RGB", size, options)
    inks = _decoded(data, "CMYK", size, options).astype(np.uint16)
    light = inks if header.is_inverted else 255 - inks
    return (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)


def encode(pixels: np.ndarray, per_centimetre: bool, **options: Any) -> bytes:
    """`options` are Pillow's."""
    if not pixels.size or max(pixels.shape) > 65500:
        raise InvalidArgumentError(f"JPEG cannot hold an image of shape {list(pixels.shape)}.")
    if pixels.shape[-1] == 1:
        pixels, options = pixels[..., 0], options | {"subsampling": 0}
    stream = io.BytesIO()
    pillow.images().fromarray(pixels).save(stream, "JPEG", **options)
    data = stream.getvalue()
    # Pillow knows only inches. The unit is one byte of the JFIF segment, which comes first.
    return data[:13] + b"\x02" + data[14:] if per_centimetre else data
