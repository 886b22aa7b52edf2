"""The fields of a protocol buffer message."""

from __future__ import annotations

from headrace._src.kernel.subset import inline, kernel, trailing_zeros, unsigned, view
from headrace._src.kernel.types import Bytes, Ptr

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5
BROKEN = -1


def tag_of(number: int, wire_type: int = DELIMITED) -> int:
    return number << 3 | wire_type


@inline
def read_varint(data: Bytes, at: int, end: int, value: Ptr[int]) -> int:
    """Returns the place after it, or BROKEN."""
    number, shift = 0, 0
    while at < end and shift < 64:
        byte = data[at]
        at += 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            value[0] = number
            return at
        shift += 7
    return BROKEN


@inline
def read_varint_quickly(data: Bytes, at: int, end: int, readable: int, value: Ptr[int]) -> int:
    """As `read_varint`, with no branch on its length. It may load any byte before `readable`."""
    if at + 8 <= readable:
        word = view(Ptr[int], data + at)[0]
        stops = ~word & 0x8080808080808080
        after = at + 1 + (trailing_zeros(stops) >> 3)
        if stops and after <= end:
            word &= stops ^ (stops - 1)
            word = (word & 0x007F007F007F007F) | (word & 0x7F007F007F007F00) >> 1
            word = (word & 0x00003FFF00003FFF) | (word & 0x3FFF00003FFF0000) >> 2
            value[0] = (word & 0x000000000FFFFFFF) | (word & 0x0FFFFFFF00000000) >> 4
            return after
    return read_varint(data, at, end, value)


@kernel
def _read_any_field(data: Bytes, at: int, end: int, span: Ptr[int]) -> int:
    at = read_varint(data, at, end, span)
    if at == BROKEN or not 8 <= span[0] < 1 << 32:
        return BROKEN
    tag = span[0]
    size = 4 if tag & 7 == FIXED32 else 8 if tag & 7 == FIXED64 else BROKEN
    if tag & 7 in (VARINT, DELIMITED):
        after = read_varint(data, at, end, span)
        if after == BROKEN:
            return BROKEN
        size = after - at if tag & 7 == VARINT else span[0]
        at = at if tag & 7 == VARINT else after
    if unsigned(size) > end - at:
        return BROKEN
    span[0], span[1] = at, at + size
    return tag


@inline
def read_field(data: Bytes, at: int, end: int, span: Ptr[int]) -> int:
    """Returns the tag of the field at `at < end`, or BROKEN. `span` gets its value's two ends."""
    tag = data[at]
    if tag & 0x87 == DELIMITED and tag >= 8 and at + 2 < end:
        start, size = at + 2, data[at + 1]
        if size >= 0x80:
            start, size = at + 3, size - 0x80 + (data[at + 2] << 7)
        if size < 1 << 14 and start + size <= end:
            span[0], span[1] = start, start + size
            return tag
    return _read_any_field(data, at, end, span)
