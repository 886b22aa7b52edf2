"""PNG. Chunks are read here, which is quicker than `PIL.Image.open` and keeps all 16 bits."""

from __future__ import annotations

import struct
import zlib

import numpy as np

from headrace._src.core.errors import InvalidArgumentError
from headrace._src.prims.codecs import pillow

SIGNATURE = b"\x89PNG\r\n\x1a\n"

_CHUNK, _HEADER = struct.Struct(">I4s"), struct.Struct(">IIBBBBB")
_GRAY, _RGB, _PALETTE, _GRAY_ALPHA, _RGBA = 0, 2, 3, 4, 6
_SAMPLES = {_GRAY: 1, _RGB: 3, _PALETTE: 1, _GRAY_ALPHA: 2, _RGBA: 4}
_DEPTHS = {_GRAY: (1, 2, 4, 8, 16), _PALETTE: (1, 2, 4, 8)}
_MODE_OF_BYTES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_CRITICAL, _OPTIONAL = (b"IHDR", b"PLTE", b"IDAT"), (b"tRNS", b"gAMA", b"sRGB")
_BEST_DEFLATE_RATIO = 1032
# Of interlacing: the first column and row, and the steps between columns and between rows.
_PASSES = (
    (0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4),
    (1, 0, 2, 2), (0, 1, 1, 2),
)  # fmt: skip
_SRGB_GAMMA = 0.45455
_LUMINANCE = np.array([9797, 19234, 3737], np.uint32)  # libpng's, out of 32,768.


def _invalid(why: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"Invalid PNG data: {why}.")


def _read_chunks(data: bytes) -> dict[bytes, bytes]:
    """The contents of the chunks that decide the pixels, with their checksums verified."""
    found: dict[bytes, list[bytes]] = {kind: [] for kind in (*_CRITICAL, *_OPTIONAL)}
    place = len(SIGNATURE)
    while place + _CHUNK.size <= len(data):
        length, kind = _CHUNK.unpack_from(data, place)
        start, place = place + _CHUNK.size, place + _CHUNK.size + length + 4
        if kind == b"IEND":
            return {kind: b"".join(parts) for kind, parts in found.items()}
        if kind in found and place <= len(data):
            content = data[start : place - 4]
            if zlib.crc32(content, zlib.crc32(kind)) == int.from_bytes(data[place - 4 : place]):
                found[kind].append(content)
            elif kind in _CRITICAL:
                raise _invalid(f"the checksum of its {kind.decode()} chunk is wrong")
    raise _invalid("it is cut short")


def _stored_size(width: int, height: int, bits: int, interlaced: int) -> int:
    """Of all rows, each with a byte that names its filter."""
    total = 0
    for left, top, across, down in _PASSES if interlaced else [(0, 0, 1, 1)]:
        if columns := len(range(left, width, across)):
            total += len(range(top, height, down)) * (1 + (columns * bits + 7) // 8)
    return total


def _inflated(
    stream: bytes, size: tuple[int, int], depth: int, samples: int, interlaced: int
) -> np.ndarray:
    """`[height, width, samples]`, as stored."""
    # Pillow would leave missing rows black, so it gets a stream that is known to be whole.
    wanted = _stored_size(*size, depth * samples, interlaced)
    try:
        rows = zlib.decompressobj().decompress(stream, wanted)
    except zlib.error:
        rows = b""
    if len(rows) < wanted:
        raise _invalid("its pixels are damaged")
    stream = zlib.compress(rows, 0)

    def unpacked(mode: str, layout: str) -> np.ndarray:
        try:
            image = pillow.images().frombytes(mode, size, stream, "zip", layout, interlaced)
        except pillow.DAMAGE:
            raise _invalid("its pixels are damaged") from None
        return pillow.pixels_of(image)

    if depth < 8:
        return unpacked("P", f"P;{depth}")
    if depth == 8:
        return unpacked(_MODE_OF_BYTES[samples], _MODE_OF_BYTES[samples])
    if samples <= 2:
        mode = _MODE_OF_BYTES[2 * samples]
        return unpacked(mode, mode).view(">u2").astype(np.uint16)
    # Pillow keeps one byte of each sample, so each byte order gives a half.
    mode = _MODE_OF_BYTES[samples]
    return unpacked(mode, f"{mode};16B").astype(np.uint16) << 8 | unpacked(mode, f"{mode};16L")


def _from_palette(numbers: np.ndarray, colours: bytes, opacities: bytes) -> np.ndarray:
    if not colours or len(colours) % 3:
        raise _invalid("its palette is damaged")
    table = np.frombuffer(colours.ljust(768, b"\0"), np.uint8, 768).reshape(256, 3)
    if opacities:
        table = np.column_stack(
            [table, np.frombuffer(opacities.ljust(256, b"\xff"), np.uint8, 256)]
        )
    return table.take(numbers[..., 0], axis=0)


def _gamma(chunks: dict[bytes, bytes]) -> float:
    """The power to which the file's samples raise light. libpng takes one near 1 for 1."""
    stated = int.from_bytes(chunks[b"gAMA"]) / 1e5 if len(chunks[b"gAMA"]) == 4 else 0
    gamma = _SRGB_GAMMA if chunks[b"sRGB"] else stated or 1.0
    return gamma if abs(gamma - 1) > 0.05 else 1.0


def _grey(colour: np.ndarray, gamma: float) -> np.ndarray:
    """Mixed in linear light, and rounded at each step as libpng does."""
    if gamma == 1:
        return colour @ _LUMINANCE + (1 << 14 if colour.dtype == np.uint16 else 0) >> 15
    top = np.iinfo(colour.dtype).max
    to_light, from_light = (
        np.floor(top * (np.arange(top + 1) / top) ** power + 0.5).astype(np.uint32)
        for power in (1 / gamma, gamma)
    )
    mixed = from_light[to_light[colour] @ _LUMINANCE + (1 << 14) >> 15]
    return np.where((colour == colour[..., :1]).all(-1), colour[..., 0], mixed)


def _with_channels(pixels: np.ndarray, channels: int, gamma: float) -> np.ndarray:
    own = pixels.shape[-1]
    if channels == own:
        return pixels
    colour = pixels[..., : 3 if own >= 3 else 1]
    if own >= 3 > channels:
        colour = _grey(colour, gamma)[..., None]
    result = np.full((*pixels.shape[:-1], channels), np.iinfo(pixels.dtype).max, pixels.dtype)
    result[..., : 3 if channels >= 3 else 1] = colour
    if own % 2 == channels % 2 == 0:
        result[..., -1] = pixels[..., -1]
    return result


def decode(data: bytes, channels: int) -> np.ndarray:
    """uint16 if the file has 16 bits a sample, else uint8. 0 `channels` asks for its own."""
    chunks = _read_chunks(data)
    if len(chunks[b"IHDR"]) != _HEADER.size:
        raise _invalid("its header is damaged")
    width, height, depth, kind, *methods, interlaced = _HEADER.unpack(chunks[b"IHDR"])
    if (
        kind not in _SAMPLES
        or depth not in _DEPTHS.get(kind, (8, 16))
        or any(methods)
        or interlaced > 1
    ):
        raise _invalid("its header is damaged")
    pillow.require_reasonable(height, width)
    samples, stream, transparent = _SAMPLES[kind], chunks[b"IDAT"], chunks[b"tRNS"]
    if height * width * samples * depth // 8 > _BEST_DEFLATE_RATIO * len(stream):
        raise _invalid(f"it has too few bytes for {height} by {width} pixels")
    pixels = stored = _inflated(stream, (width, height), depth, samples, interlaced)
    if kind == _PALETTE:
        pixels = _from_palette(stored, chunks[b"PLTE"], transparent)
        return _with_channels(pixels, channels or pixels.shape[-1], _gamma(chunks))
    if depth < 8:
        pixels = stored * np.uint8(255 // (2**depth - 1))
    if channels in (2, 4) and kind in (_GRAY, _RGB) and len(transparent) == 2 * samples:
        is_opaque = (stored != np.frombuffer(transparent, ">u2")).any(-1, keepdims=True)
        opacity = is_opaque.astype(pixels.dtype) * np.iinfo(pixels.dtype).max
        pixels = np.concatenate([pixels, opacity], -1)
    return _with_channels(pixels, channels or samples, _gamma(chunks))


def _chunk(kind: bytes, content: bytes) -> bytes:
    return _CHUNK.pack(len(content), kind) + content + zlib.crc32(kind + content).to_bytes(4)


def encode(pixels: np.ndarray, compression: int) -> bytes:
    """Stores each row as its difference from the one above. Pillow cannot write 16-bit colour."""
    height, width, channels = pixels.shape
    if not pixels.size or channels > 4:
        raise InvalidArgumentError(f"PNG cannot hold an image of shape {list(pixels.shape)}.")
    kind = (_GRAY, _GRAY_ALPHA, _RGB, _RGBA)[channels - 1]
    rows = np.ascontiguousarray(pixels, f">u{pixels.itemsize}").reshape(height, -1).view(np.uint8)
    differences = np.diff(rows, axis=0, prepend=np.uint8(0))
    filtered = np.column_stack([np.full(height, 2, np.uint8), differences])
    header = _chunk(b"IHDR", _HEADER.pack(width, height, 8 * pixels.itemsize, kind, 0, 0, 0))
    body = _chunk(b"IDAT", zlib.compress(filtered.tobytes(), compression))
    return SIGNATURE + header + body + _chunk(b"IEND", b"")
