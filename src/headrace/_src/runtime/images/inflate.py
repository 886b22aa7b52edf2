"""Decompresses zlib streams (RFC 1950 and 1951). It accepts only what is beyond doubt valid."""

from __future__ import annotations

import array
from typing import Any

from headrace._src.kernel.subset import (
    copy_bytes,
    fill_bytes,
    inline,
    intrinsic,
    kernel,
    load_lanes,
    stack,
    store_lanes,
    table,
    view,
)
from headrace._src.kernel.types import INT, U8, U16, Bytes, Kind, Ptr

SLACK = 32  # Bytes past the end of the input that may be read, and of the output written.
_LANES, _SUMMED = 16, 1 << 14  # So few bytes cannot overflow a checksum's 32-bit lanes.
_QUICK_BITS, _LONGEST = 10, 15
# A code is a table of `symbol << 4 | length` for its first bits, then its lengths' counts, then
# its symbols in order.
_COUNTS = 1 << _QUICK_BITS
_SYMBOLS = _COUNTS + _LONGEST + 1
_CODE_SIZE = _SYMBOLS + 288
_END, _INVALID = 256, 4000 << 4 | 1

_ORDER = bytes([16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15])
_FIXED_LENGTHS = bytes([8] * 144 + [9] * 112 + [7] * 24 + [8] * 8 + [5] * 32)
_REVERSED = array.array("H", [int(f"{n:010b}"[::-1], 2) for n in range(_COUNTS)]).tobytes()


@inline
def _peek(data: Bytes, place: int) -> int:
    """At least 56 bits, from the bit at `place` on."""
    return view(Ptr[int], data + (place >> 3))[0] >> (place & 7)


@kernel
def _build(code: Ptr[U16], lengths: Bytes, count: int, may_be_sparse: bool) -> bool:
    """False unless the lengths use up all codes, or one that `may_be_sparse` has at most one."""
    fill_bytes(code, 0, 2 * _SYMBOLS)
    counts, starts = code + _COUNTS, view(Ptr[int], stack(int, _LONGEST + 1))
    for symbol in range(count):
        counts[lengths[symbol]] += 1
    unused, used = 1, 0
    for length in range(1, _LONGEST + 1):
        starts[length], used = used, used + counts[length]
        unused = 2 * unused - counts[length]
        if unused < 0:
            return False
    if unused > 0 and not (may_be_sparse and used == counts[1]):
        return False
    for symbol in range(count):
        if lengths[symbol]:
            code[_SYMBOLS + starts[lengths[symbol]]] = symbol
            starts[lengths[symbol]] += 1
    prefix, number = 0, 0
    for length in range(1, _QUICK_BITS + 1):
        for _ in range(counts[length]):
            for bits in range(table(_REVERSED, U16)[prefix], _COUNTS, 1 << length):
                code[bits] = code[_SYMBOLS + number] << 4 | length
            prefix, number = prefix + (_COUNTS >> length), number + 1
    return True


@kernel
def _long_entry(code: Ptr[U16], bits: int) -> int:
    value, first = 0, 0
    for length in range(1, _LONGEST + 1):
        value, bits = value << 1 | bits & 1, bits >> 1
        if value < code[_COUNTS + length]:
            return code[_SYMBOLS + first + value] << 4 | length
        value, first = value - code[_COUNTS + length], first + code[_COUNTS + length]
    return _INVALID


@inline
def _entry(code: Ptr[U16], bits: int) -> int:
    entry = code[bits & _COUNTS - 1]
    return entry if entry else _long_entry(code, bits)


@kernel
def _read_codes(data: Bytes, place: int, end: int, symbols: Ptr[U16], gaps: Ptr[U16]) -> int:
    """Gives the place after them, or -1."""
    bits, lengths = _peek(data, place), view(Bytes, stack(U8, 512))
    first, second, third = 257 + (bits & 31), 1 + (bits >> 5 & 31), 4 + (bits >> 10 & 15)
    fill_bytes(lengths, 0, 19)
    for number in range(third):
        lengths[table(_ORDER, U8)[number]] = _peek(data, place + 14 + 3 * number) & 7
    if first > 286 or second > 30 or not _build(gaps, lengths, 19, False):
        return -1
    place, count = place + 14 + 3 * third, 0
    while count < first + second:
        if place > end:
            return -1
        bits = _peek(data, place)
        entry = _entry(gaps, bits)
        length, repeats, extra, bits = entry >> 4, 1, 0, bits >> (entry & 15)
        if length == 16 and count > 0:
            length, repeats, extra = lengths[count - 1], 3 + (bits & 3), 2
        elif length == 17:
            length, repeats, extra = 0, 3 + (bits & 7), 3
        elif length == 18:
            length, repeats, extra = 0, 11 + (bits & 127), 7
        if length > _LONGEST or count + repeats > first + second:
            return -1
        for _ in range(repeats):
            lengths[count], count = length, count + 1
        place += (entry & 15) + extra
    is_valid = lengths[_END] > 0 and _build(symbols, lengths, first, False)
    return place if is_valid and _build(gaps, lengths + first, second, True) else -1


@intrinsic
def _running_sums(code: Any, data: Any, count: Any, sums: Any) -> None:
    """Of whole vectors of bytes: the sum, and the sum of all the running sums."""
    wide = Kind("u", 32)
    low, high = (code.variable(code.value(0, wide.wide(_LANES))) for _ in range(2))
    with code.loop(count, step=_LANES) as at:
        low.value += code.load(data + at, _LANES).to(wide)
        high.value += low.value
    weighted = high.value * _LANES - low.value * code.lane_numbers(_LANES, wide)
    for place, lanes in enumerate((low.value, weighted)):
        sums[place] = lanes.to(INT).folded(lambda a, b: a + b)


@kernel
def _adler32(data: Bytes, length: int) -> int:
    low, high, sums = 1, 0, stack(int, 2)
    for start in range(0, length & -_LANES, _SUMMED):
        count = min(_SUMMED, (length & -_LANES) - start)
        _running_sums(data + start, count, sums)
        low, high = (low + sums[0]) % 65521, (high + count * low + sums[1]) % 65521
    for place in range(length & -_LANES, length):
        low += data[place]
        high += low
    return high % 65521 << 16 | low % 65521


@inline
def big_endian(data: Bytes) -> int:
    return data[0] << 24 | data[1] << 16 | data[2] << 8 | data[3]


@kernel
def inflate(data: Bytes, length: int, target: Bytes, size: int) -> bool:
    """Whether `data` is one whole stream of exactly `size` bytes."""
    if length < 6 or data[0] & 0x8F != 8 or data[1] & 32 != 0 or (data[0] << 8 | data[1]) % 31 != 0:
        return False
    symbols, gaps = view(Ptr[U16], stack(U16, _CODE_SIZE)), view(Ptr[U16], stack(U16, _CODE_SIZE))
    place, end, done, is_last = 16, 8 * (length - 4), 0, False
    while not is_last:
        if place > end:
            return False
        is_last, kind = _peek(data, place) & 1 == 1, _peek(data, place) >> 1 & 3
        place += 3
        if kind == 0:
            start = (place + 7 >> 3) + 4
            count = view(Ptr[U16], data + start)[-2]
            place = 8 * (start + count)
            if (
                count ^ view(Ptr[U16], data + start)[-1] != 0xFFFF
                or place > end
                or done + count > size
            ):
                return False
            copy_bytes(target + done, data + start, count)
            done += count
            continue
        if kind == 1:
            _build(symbols, table(_FIXED_LENGTHS, U8), 288, False)
            _build(gaps, table(_FIXED_LENGTHS, U8) + 288, 32, False)
        else:
            place = _read_codes(data, place, end, symbols, gaps) if kind == 2 else -1
        while True:
            if place < 0 or place > end or done > size:
                return False
            bits = _peek(data, place)
            entry = _entry(symbols, bits)
            symbol, place, bits = entry >> 4, place + (entry & 15), bits >> (entry & 15)
            if symbol < _END:
                target[done], done = symbol, done + 1
                for _ in (0, 1, 2):  # More literals mostly follow, and their bits are at hand.
                    entry = symbols[bits & _COUNTS - 1]
                    if entry == 0 or entry >= _END << 4:
                        continue
                    target[done], done = entry >> 4, done + 1
                    place, bits = place + (entry & 15), bits >> (entry & 15)
                continue
            if symbol == _END:
                break
            extra = max((symbol - 261) >> 2, 0) if symbol < 285 else 0
            count = 3 + (symbol - 257 - 4 * extra << extra) + (bits & (1 << extra) - 1)
            count, bits = 258 if symbol == 285 else count, bits >> extra
            entry = _entry(gaps, bits)
            if symbol > 285 or entry >> 4 > 29:
                return False
            more = max((entry >> 5) - 1, 0)
            gap = 1 + ((entry >> 4) - 2 * more << more) + (bits >> (entry & 15) & (1 << more) - 1)
            if gap > done or done + count > size:
                return False
            if gap >= 16:
                for at in range(done, done + count, 16):
                    store_lanes(target + at, load_lanes(target + (at - gap), 16))
            else:
                for at in range(done, done + count):
                    target[at] = target[at - gap]
            place, done = place + extra + (entry & 15) + more, done + count
    is_whole = done == size and place + 7 & -8 == end
    return is_whole and big_endian(data + (length - 4)) == _adler32(target, size)
