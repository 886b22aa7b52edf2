"""Scanners of numbers in text. Each takes `length` bytes, which need no terminator, allows white
space around the number, and returns whether they held one. Floats are correctly rounded."""

from __future__ import annotations

import math
import struct

from headrace._src.kernel.subset import (
    bitcast,
    extern,
    inline,
    kernel,
    stack,
    table,
    unsigned,
    view,
)
from headrace._src.kernel.types import F32, U8, U64, Bytes, Ptr

_EXACT_POWERS = struct.pack("23d", *(float(10**power) for power in range(23)))
# More digits than this cannot change how a float64 rounds, except by not all being zero.
_MOST_DIGITS = 780
_HUGE_EXPONENT = 1 << 50


@extern
def strtod(text: Bytes, end: Ptr[Bytes]) -> float: ...
@extern
def strtof(text: Bytes, end: Ptr[Bytes]) -> F32: ...


@inline
def is_space(byte: int) -> bool:
    return (byte == 32) | (9 <= byte <= 13)


@inline
def _is_digit(byte: int) -> bool:
    return ord("0") <= byte <= ord("9")


@inline
def skip_spaces(data: Bytes, start: int, end: int) -> int:
    """The place of the first byte that is not white space, or `end`."""
    while start < end and is_space(data[start]):
        start += 1
    return start


@inline
def trim_spaces(data: Bytes, start: int, end: int) -> int:
    """The place after the last byte that is not white space, or `start`."""
    while start < end and is_space(data[end - 1]):
        end -= 1
    return end


@inline
def _scan_magnitude(data: Bytes, length: int, above: U64, below: U64, result: Ptr[int]) -> bool:
    """An integer from `-below` to `above`."""
    at = skip_spaces(data, 0, length)
    end = trim_spaces(data, at, length)
    is_negative = at < end and data[at] == ord("-")
    if is_negative or (at < end and data[at] == ord("+")):
        at += 1
    if at == end or (is_negative and below == 0):
        return False
    value = unsigned(0)
    for place in range(at, end):
        shifted = value * 10
        if not _is_digit(data[place]) or value > (2**64 - 1) // 10:
            return False
        value = shifted + (data[place] - ord("0"))
        if value < shifted:
            return False
    result[0] = -value if is_negative else value
    return value <= (below if is_negative else above)


@kernel
def scan_integer(data: Bytes, length: int, largest: int, result: Ptr[int]) -> bool:
    """A decimal integer from `-largest - 1` to `largest`."""
    return _scan_magnitude(data, length, largest, unsigned(largest) + 1, result)


@kernel
def scan_unsigned(data: Bytes, length: int, largest: U64, result: Ptr[int]) -> bool:
    """A decimal integer from 0 to `largest`."""
    return _scan_magnitude(data, length, largest, 0, result)


@kernel
def _spells(data: Bytes, length: int, word: Bytes) -> bool:
    """Whether the text is `word`, in either case."""
    for place in range(length):
        if data[place] | 32 != word[place]:
            return False
    return word[length] == 0


@kernel
def _convert(text: Bytes, length: int, is_single: bool, result: Ptr[float]) -> bool:
    """Asks the C library. `text` has room for a terminator."""
    end: Ptr[Bytes] = stack(Bytes, 1)
    text[length] = 0
    result[0] = float(strtof(text, end)) if is_single else strtod(text, end)
    return end[0] == text + length


@kernel
def _scan_unusual(data: Bytes, length: int, is_single: bool, result: Ptr[float]) -> bool:
    """Infinity, NaN, or a hexadecimal float."""
    if _spells(data, length, view(Bytes, b"inf")) or _spells(
        data, length, view(Bytes, b"infinity")
    ):
        result[0] = math.inf
        return True
    if _spells(data, length, view(Bytes, b"nan")):
        result[0] = math.nan
        return True
    if not 2 < length < _MOST_DIGITS or data[0] != ord("0") or data[1] | 32 != ord("x"):
        return False
    text: Bytes = stack(U8, _MOST_DIGITS)
    for place in range(length):
        text[place] = data[place]
    return _convert(text, length, is_single, result)


@kernel
def _round_slowly(
    digits: Bytes, length: int, exponent: int, is_single: bool, result: Ptr[float]
) -> bool:
    """The digits, as an integer, times a power of ten. With no point, no locale can matter."""
    text: Bytes = stack(U8, _MOST_DIGITS + 16)
    count, is_inexact = 1, False
    text[0] = ord("0")
    for place in range(length):
        digit = digits[place]
        if digit == ord(".") or (count == 1 and digit == ord("0")):
            continue
        if count < _MOST_DIGITS:
            text[count] = digit
            count += 1
        else:
            exponent += 1
            is_inexact |= digit != ord("0")
    text[count] = ord("0") + is_inexact
    text[count + 1] = ord("e")
    text[count + 2] = ord("-") if exponent < 1 else ord("+")
    exponent = min(abs(exponent - 1), 9999)
    for place in range(4):
        text[count + 6 - place] = ord("0") + exponent % 10
        exponent //= 10
    return _convert(text, count + 7, is_single, result)


@inline
def _scan_exponent(data: Bytes, at: int, end: int) -> int:
    """What follows an `e`, or more than `_HUGE_EXPONENT` if that is no integer."""
    is_negative = at < end and data[at] == ord("-")
    if is_negative or (at < end and data[at] == ord("+")):
        at += 1
    value = 0 if at < end else _HUGE_EXPONENT + 1
    for place in range(at, end):
        if not _is_digit(data[place]):
            return _HUGE_EXPONENT + 1
        value = min(value * 10 + data[place] - ord("0"), _HUGE_EXPONENT)
    return -value if is_negative and at < end else value


@inline
def _scan_positive(data: Bytes, length: int, is_single: bool, result: Ptr[float]) -> bool:
    at, point, mantissa = 0, -1, 0
    while at < length:
        if _is_digit(data[at]):
            mantissa = min(mantissa * 10 + data[at] - ord("0"), 1 << 54)
        elif data[at] == ord(".") and point < 0:
            point = at
        else:
            break
        at += 1
    if at == int(point >= 0) or (at < length and data[at] | 32 != ord("e")):
        return _scan_unusual(data, length, is_single, result)
    exponent = _scan_exponent(data, at + 1, length) if at < length else 0
    if exponent > _HUGE_EXPONENT:
        return False
    if point >= 0:
        exponent -= at - point - 1
    if mantissa <= 1 << 53 and abs(exponent) <= 22:
        # Both operands are exact, so one operation rounds correctly.
        power = table(_EXACT_POWERS, float)[abs(exponent)]
        result[0] = mantissa / power if exponent < 0 else mantissa * power
        # Rounding again is right too, unless this fell halfway between two float32s.
        if not is_single or bitcast(int, result[0]) & (2**29 - 1) != 2**28:
            return True
    return _round_slowly(data, at, exponent, is_single, result)


@inline
def _scan_float(data: Bytes, length: int, is_single: bool, result: Ptr[float]) -> bool:
    at = skip_spaces(data, 0, length)
    end = trim_spaces(data, at, length)
    is_negative = at < end and data[at] == ord("-")
    if is_negative or (at < end and data[at] == ord("+")):
        at += 1
    if not _scan_positive(data + at, end - at, is_single, result):
        return False
    if is_negative:
        result[0] = -result[0]
    return True


@kernel
def scan_float64(data: Bytes, length: int, result: Ptr[float]) -> bool:
    return _scan_float(data, length, False, result)


@kernel
def scan_float32(data: Bytes, length: int, result: Ptr[F32]) -> bool:
    wide: Ptr[float] = stack(float, 1)
    if not _scan_float(data, length, True, wide):
        return False
    result[0] = wide[0]
    return True
