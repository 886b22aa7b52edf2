"""Snappy decompression, for a checkpoint's index and for TensorFlow's record files."""

from __future__ import annotations

from headrace._src.core.errors import DataLossError
from headrace._src.formats.cursor import Cursor

_LITERAL, _NEAR_COPY, _COPY = 0, 1, 2
_LONGEST_INLINE_LITERAL = 60


def decompress(data: bytes) -> bytes:
    """The bytes that a raw Snappy block stands for."""
    cursor = Cursor(data)
    size = cursor.varint()
    output = bytearray()
    while not cursor.at_end:
        rest, kind = divmod(cursor.fixed(1), 4)
        if kind == _LITERAL:
            if rest >= _LONGEST_INLINE_LITERAL:
                rest = cursor.fixed(rest - _LONGEST_INLINE_LITERAL + 1)
            output += cursor.take(rest + 1)
            continue
        if kind == _NEAR_COPY:
            length, distance = rest % 8 + 4, (rest // 8) << 8 | cursor.fixed(1)
        else:
            length, distance = rest + 1, cursor.fixed(2 if kind == _COPY else 4)
        if not 0 < distance <= len(output):
            raise DataLossError("a compressed block refers to bytes before its start")
        start = len(output) - distance
        # A copy may overlap what it writes, and so repeat it.
        output += (output[start : start + length] * (length // distance + 1))[:length]
    if len(output) != size:
        raise DataLossError("a compressed block has the wrong length")
    return bytes(output)
