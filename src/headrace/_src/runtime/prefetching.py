"""Brings the next blocks of a product into the second cache, a few lines with each tile."""

from __future__ import annotations

from typing import Any

from headrace._src.kernel.subset import inline, intrinsic, kernel
from headrace._src.kernel.types import POINTER, Bytes, Kind, Struct

LINE = 64  # Bytes.
# Lines for one tile. Fewer are not worth a call, and more would wait for one another.
_FEWEST_AT_ONCE, _MOST_AT_ONCE = 12, 32


class Stream(Struct):
    """What is left of a block: `rows` of `length` bytes, `stride` bytes apart."""

    row: Bytes
    done: int
    length: int
    stride: int
    rows: int
    lines: int  # For each tile.


@intrinsic
def _fetch(code: Any, address: Any) -> None:
    hints = [code.value(hint, Kind("i", 32)) for hint in (0, 2, 1)]  # Read, second cache, data.
    code.call_intrinsic("prefetch", None, [address, *hints], [POINTER])


@kernel
def begin(stream: Stream, start: Bytes, rows: int, length: int, stride: int, tiles: int) -> None:
    if length == stride:
        rows, length = min(rows, 1), rows * length
    stream.row, stream.done, stream.length, stream.stride = start, 0, length, stride
    stream.rows = rows
    lines = rows * ((length + LINE - 1) >> 6) // max(tiles, 1) + 1
    stream.lines = min(max(lines, _FEWEST_AT_ONCE), _MOST_AT_ONCE)


def has_more(pair: Any) -> Any:
    """For generators: whether either of two streams has anything left."""
    return (pair.field("rows")[0] | (pair + 1).field("rows")[0]) != 0


@inline
def _advance(stream: Stream) -> None:
    row, done, rows, lines = stream.row, stream.done, stream.rows, stream.lines
    while rows > 0 and lines > 0:
        _fetch(row + done)
        done, lines = done + LINE, lines - 1
        if done >= stream.length:
            row, done, rows = row + stream.stride, 0, rows - 1
    stream.row, stream.done, stream.rows = row, done, rows


@kernel
def advance(pair: Stream) -> None:
    _advance(pair)
    _advance(pair + 1)
