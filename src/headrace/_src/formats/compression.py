"""GZIP and ZLIB streams, inflated a bounded piece at a time."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

from headrace._src.core.errors import DataLossError, InvalidArgumentError

GZIP_MAGIC = b"\x1f\x8b\x08"
_WINDOW_BITS = {"GZIP": 16 + zlib.MAX_WBITS, "ZLIB": zlib.MAX_WBITS}
_INPUT_PIECE = 1 << 18


def compression_of(name: str, path: str = "") -> str:
    """A `compression_type` as "GZIP", "ZLIB" or "". "AUTO" goes by the end of the file's name."""
    if name == "AUTO":
        return "GZIP" if path.endswith(".gz") else "ZLIB" if path.endswith((".zz", ".z")) else ""
    if name == "NONE":
        return ""
    if name and name not in _WINDOW_BITS:
        raise InvalidArgumentError(
            f'Unsupported compression_type {name!r}. Use "GZIP", "ZLIB", "AUTO" or None.'
        )
    return name


def inflated(chunks: Iterable[bytes], compression: str, most: int) -> Iterator[bytes]:
    """Pieces of up to `most` bytes. It gives all that it can before it raises for damage."""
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
        raise DataLossError(f"its {compression} stream is unfinished, so the file is truncated")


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
