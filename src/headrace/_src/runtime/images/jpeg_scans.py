"""Reads the Huffman-coded scans of a JPEG file, sequential or progressive."""

from __future__ import annotations

from typing import Any

from headrace._src.kernel.subset import (
    address,
    copy_bytes,
    fill_bytes,
    inline,
    intrinsic,
    kernel,
    stack,
    table,
    unsigned,
    view,
)
from headrace._src.kernel.types import I16, U8, U16, Bytes, Ptr, Struct
from headrace._src.runtime import system
from headrace._src.runtime.images import jpeg_blocks
from headrace._src.runtime.images.jpeg_frames import BLOCK, SIDE, SLACK, ZIGZAG, Component, Frame
from headrace._src.runtime.tiles import ceiling

_QUICK_BITS, LONGEST = 10, 16
# A code is a table of entries for its first bits, then its lengths' counts, then its symbols.
# An entry is `symbol << 8 | length`, and that length takes in the bits of the symbol's number.
_COUNTS = 1 << _QUICK_BITS
_SYMBOLS = _COUNTS + LONGEST + 1
CODE_SIZE = _SYMBOLS + 256
_DAMAGED = 1 << 40  # A place past the end of any scan.
_RESTART = 0xD0

_swapped = intrinsic(lambda code, word: word.intrinsic("bswap"))


class Scan(Struct):
    frame: Frame
    members: Ptr[int]  # The numbers of its components.
    count: int
    first: int  # Of the coefficients that it has.
    last: int
    refines: int  # It adds one bit to them.
    shift: int
    interval: int  # Units between restarts, or 0.
    data: Bytes  # What is between two markers, without its stuffing.
    place: int  # In bits.
    empty_blocks: int  # So many more have no new coefficient.


@inline
def _entry_for(symbol: int, length: int) -> int:
    return symbol << 8 | length + (symbol & 15)


@kernel
def build_code(code: Ptr[U16], counts: Bytes, is_dc: bool) -> bool:
    """The symbols follow the `counts`. False if there are too many for their lengths."""
    fill_bytes(code, 0, 2 * _COUNTS)
    prefix, number = 0, 0
    for length in range(1, LONGEST + 1):
        code[_COUNTS + length] = counts[length - 1]
        for _ in range(counts[length - 1]):
            symbol, end = counts[LONGEST + number], prefix + (1 << LONGEST - length)
            if end >= 1 << LONGEST or number == 256 or (is_dc and symbol > 15):
                return False
            for bits in range(prefix >> LONGEST - _QUICK_BITS, end >> LONGEST - _QUICK_BITS):
                code[bits] = _entry_for(symbol, length) if length <= _QUICK_BITS else 0
            code[_SYMBOLS + number], prefix, number = symbol, end, number + 1
    return True


@kernel
def _long_entry(code: Ptr[U16], bits: int) -> int:
    """0 if no code begins so."""
    value, first = 0, 0
    for length in range(1, LONGEST + 1):
        value = value << 1 | bits >> 64 - length & 1
        if value < code[_COUNTS + length]:
            return _entry_for(code[_SYMBOLS + first + value], length)
        value, first = value - code[_COUNTS + length], first + code[_COUNTS + length]
    return 0


@inline
def _top(bits: int, count: Any) -> int:
    return int(unsigned(bits) >> 1 >> 63 - count)


@inline
def _peek(data: Bytes, place: int) -> int:
    """At least 57 bits, the first being the highest."""
    word: int = _swapped(view(Ptr[int], data + (place >> 3))[0])
    return word << (place & 7)


@inline
def _take(scan: Scan, count: Any) -> int:
    bits = _peek(scan.data, scan.place)
    scan.place += count
    return _top(bits, count)


@inline
def _entry(code: Ptr[U16], bits: int) -> int:
    entry = code[_top(bits, _QUICK_BITS)]
    return entry if entry else _long_entry(code, bits)


@inline
def _number(bits: int, entry: int) -> int:
    """That which follows the entry's code. One that begins with a 0 is negative."""
    size = entry >> 8 & 15
    rest = bits << (entry & 63) - size
    return _top(rest, size) - (~rest >> 63 & (1 << size) - 1)


@inline
def _read_dc(scan: Scan, component: Component, block: Ptr[I16]) -> None:
    bits = _peek(scan.data, scan.place)
    entry = _entry(component.dc_code, bits)
    component.prediction += _number(bits, entry)
    block[0] = component.prediction << scan.shift
    scan.place += entry & 63 if entry else _DAMAGED


@kernel
def _read_ac(scan: Scan, code: Ptr[U16], block: Ptr[I16]) -> None:
    data, place, last, shift = scan.data, scan.place, scan.last, scan.shift
    bits, at = _peek(data, place), max(scan.first, 1)
    while at <= last:
        # A symbol has at most 31 bits, so the last look serves for this code while this one loads.
        entry, bits = _entry(code, bits), _peek(data, place)
        zeros, place = entry >> 12, place + (entry & 63)
        if entry & 0xF00:
            at += zeros
            block[table(ZIGZAG, U8)[at & BLOCK - 1]] = _number(bits, entry) << shift
        elif zeros == 15:
            at += zeros
        else:
            is_valid = entry != 0 and (zeros == 0 or scan.first > 0)
            scan.empty_blocks = (1 << zeros) + _top(bits << (entry & 63), zeros) - 1
            scan.place = place + zeros if is_valid else _DAMAGED
            return
        bits, at = bits << (entry & 63), at + 1
    scan.place = place if at == last + 1 else _DAMAGED


@kernel
def _refine_until(scan: Scan, block: Ptr[I16], at: int, zeros: int) -> int:
    """Adds a bit to each coefficient that is not zero, up to the first zero after so many."""
    data, place, last, unit = scan.data, scan.place, scan.last, 1 << scan.shift
    while at <= last:
        cell = block + table(ZIGZAG, U8)[at]
        is_set = int(cell[0] != 0)
        zeros -= 1 - is_set
        if zeros < 0:
            break
        added = unit & ~cell[0] & -(data[place >> 3] >> (~place & 7) & is_set)
        cell[0] += (added ^ cell[0] >> 63) - (cell[0] >> 63)
        at, place = at + 1, place + is_set
    scan.place = place
    return at


@kernel
def _refine_ac(scan: Scan, code: Ptr[U16], block: Ptr[I16]) -> None:
    at = scan.first
    while scan.empty_blocks == 0 and at <= scan.last:
        bits = _peek(scan.data, scan.place)
        entry = _entry(code, bits)
        zeros, size = entry >> 12, entry >> 8 & 15
        scan.place += entry & 63
        if size == 0 and zeros < 15:
            scan.empty_blocks = (1 << zeros) + _take(scan, zeros)
        else:
            at = _refine_until(scan, block, at, zeros) + 1
        if entry == 0 or size > 1 or at > scan.last + 1:
            scan.place = _DAMAGED
            return
        if size:
            block[table(ZIGZAG, U8)[at - 1]] = _number(bits, entry) << scan.shift
    if scan.empty_blocks:
        _refine_until(scan, block, at, BLOCK)
        scan.empty_blocks -= 1


@inline
def _coefficients(component: Component, row: int, column: int) -> Ptr[I16]:
    return component.coefficients + (row * component.stride + column * SIDE) * SIDE


@inline
def _transform(frame: Frame, component: Component, block: Ptr[I16], row: int, column: int) -> None:
    target = component.samples + (row * component.stride + column) * SIDE
    if component.is_wanted and frame.is_accurate:
        jpeg_blocks.accurately(block, component.factors, target, component.stride)
    elif component.is_wanted:
        jpeg_blocks.quickly(block, component.factors, target, component.stride)


@kernel
def transform_all(frame: Frame, component: Component) -> None:
    """After the last scan of a progressive frame."""
    for row in range(ceiling(component.height, SIDE)):
        for column in range(ceiling(component.width, SIDE)):
            _transform(frame, component, _coefficients(component, row, column), row, column)


@kernel
def _read_block(scan: Scan, component: Component, row: int, column: int) -> None:
    block = _coefficients(component, row, column)
    if not scan.frame.is_progressive:
        block = stack(I16, BLOCK)
        fill_bytes(block, 0, 2 * BLOCK)
        _read_dc(scan, component, block)
        if scan.place < _DAMAGED:
            _read_ac(scan, component.ac_code, block)
            _transform(scan.frame, component, block, row, column)
    elif scan.first == 0 and scan.refines:
        block[0] |= _take(scan, 1) << scan.shift
    elif scan.first == 0:
        _read_dc(scan, component, block)
    elif scan.refines:
        _refine_ac(scan, component.ac_code, block)
    elif scan.empty_blocks:
        scan.empty_blocks -= 1
    else:
        _read_ac(scan, component.ac_code, block)


@kernel
def _unstuff(scan: Scan, file: Bytes, place: Ptr[int], length: int) -> int:
    """Copies the bytes up to a marker, and leaves the `place` there. Gives their number of bits."""
    at, count = place[0], 0
    while at < length:
        found = system.memchr(file + at, 0xFF, length - at)
        size = address(found) - address(file + at) if found else length - at
        copy_bytes(scan.data + count, file + at, size)
        at, count = at + size, count + size
        if at + 1 >= length or file[at + 1] != 0:
            break
        scan.data[count], at, count = 0xFF, at + 2, count + 1
    fill_bytes(scan.data + count, 0, SLACK)
    place[0], scan.place, scan.empty_blocks = at, 0, 0
    for number in range(scan.frame.count):
        (scan.frame.components + number).prediction = 0
    return 8 * count


@kernel
def read(scan: Scan, file: Bytes, place: Ptr[int], length: int) -> bool:
    """Moves the `place` to the marker after the scan. False if that is damaged."""
    frame, is_alone = scan.frame, scan.count == 1
    rows, columns = (
        ceiling(frame.height, SIDE * frame.down),
        ceiling(frame.width, SIDE * frame.across),
    )
    if is_alone:  # Then a unit is one block.
        only = frame.components + scan.members[0]
        rows, columns = ceiling(only.height, SIDE), ceiling(only.width, SIDE)
    end, left, restarts = _unstuff(scan, file, place, length), scan.interval, 0
    for row in range(rows):
        for column in range(columns):
            if scan.interval and left == 0:
                if place[0] + 2 > length or file[place[0] + 1] != _RESTART + restarts % 8:
                    return False
                place[0] += 2
                end, left, restarts = (
                    _unstuff(scan, file, place, length),
                    scan.interval,
                    restarts + 1,
                )
            left -= 1
            for number in range(scan.count):
                member = frame.components + scan.members[number]
                down, across = 1 if is_alone else member.down, 1 if is_alone else member.across
                for y in range(row * down, (row + 1) * down):
                    for x in range(column * across, (column + 1) * across):
                        _read_block(scan, member, y, x)
                        if scan.place > end:
                            return False
    return True
