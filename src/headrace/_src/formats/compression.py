"""Compressed streams, inflated a bounded piece at a time."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from headrace._src.core.errors import DataLossError, InvalidArgumentError
from headrace._src.formats import snappy

GZIP_MAGIC = b"\x1f\x8b\x08"
_WINDOW_BITS = {"GZIP": 16 + zlib.MAX_WBITS, "ZLIB": zlib.MAX_WBITS}
_INPUT_PIECE = 1 << 18
_ENDINGS = {".gz": "GZIP", ".zz": "ZLIB", ".z": "ZLIB", ".zst": "ZSTD"}


def compression_of(name: str, path: str = "") -> str:
    """A `compression_type` as it is usually spelled, or "". "AUTO" goes by the name's ending."""
    if name == "AUTO":
        return next((kind for ending, kind in _ENDINGS.items() if path.endswith(ending)), "")
    if name == "NONE":
        return ""
    if name and name not in (*_WINDOW_BITS, "ZSTD", "SNAPPY"):
        raise InvalidArgumentError(
            f'Unsupported compression_type {name!r}. Use "GZIP", "ZLIB", "ZSTD", "SNAPPY", "AUTO" '
            "or None."
        )
    return name


def inflated(chunks: Iterable[bytes], compression: str, most: int) -> Iterator[bytes]:
    """Pieces of up to `most` bytes. It gives all that it can before it raises for damage."""
    if compression == "SNAPPY":
        return _snappy(chunks)
    return _zstandard(chunks, most) if compression == "ZSTD" else _zlib(chunks, compression, most)


def _unfinished(compression: str) -> DataLossError:
    return DataLossError(f"its {compression} stream is unfinished, so the file is truncated")


def _snappy(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """TensorFlow's framing: each block follows its length, in four big-endian bytes."""
    held = bytearray()
    for chunk in chunks:
        held += chunk
        while len(held) >= (end := 4 + int.from_bytes(held[:4])):
            try:
                yield snappy.decompress(bytes(held[4:end]))
            except DataLossError as error:
                raise DataLossError(f"it is not a valid SNAPPY stream ({error})") from None
            del held[:end]
    if held:
        raise _unfinished("SNAPPY")


def _zstandard(chunks: Iterable[bytes], most: int) -> Iterator[bytes]:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    frame = None
    for data in _pieces(chunks):
        while data or (frame and not frame.needs_input):
            frame = frame or zstd.ZstdDecompressor()
            try:
                yield frame.decompress(data, most if most < sys.maxsize else -1)
            except zstd.ZstdError as error:
                cause = str(error).rpartition(": ")[2]
                raise DataLossError(f"it is not a valid ZSTD stream ({cause})") from None
            frame, data = (None, frame.unused_data) if frame.eof else (frame, b"")
    if frame:
        raise _unfinished("ZSTD")


def _zlib(chunks: Iterable[bytes], compression: str, most: int) -> Iterator[bytes]:
    inflater = None
    for data in _pieces(chunks):
        while True:
            if inflater is None or inflater.eof:
                # Streams may follow one another, and tapes pad the last with zeros.
                data = data.lstrip(b"\0") if inflater else data
                if not data:
                    break
                inflater = zlib.decompressobj(_WINDOW_BITS[compression])
            before = inflater.copy()
            try:
                piece = inflater.decompress(data, most)
            except zlib.error as error:
                yield _salvaged(before, data)
                cause = str(error).rpartition(": ")[2]
                raise DataLossError(f"it is not a valid {compression} stream ({cause})") from None
            yield piece
            data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            if not data and len(piece) < most:
                break
    if inflater is not None and not inflater.eof:
        raise _unfinished(compression)


def _pieces(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Short ones, since `zlib` copies the input that a call leaves over."""
    for chunk in chunks:
        for start in range(0, len(chunk), _INPUT_PIECE):
            yield chunk[start : start + _INPUT_PIECE]


def _salvaged(inflater: Any, data: bytes) -> bytes:
    """What `data` inflates to before its fault. A call that fails gives nothing."""
    pieces = []
    try:
        for place in range(len(data)):
            pieces.append(inflater.decompress(data[place : place + 1]))
    except zlib.error:
        pass
    return b"".join(pieces)
