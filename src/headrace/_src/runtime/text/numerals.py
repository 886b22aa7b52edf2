"""Converts between strings and numbers."""

from __future__ import annotations

from headrace._src.kernel.subset import copy_bytes, fill_bytes, inline, kernel, stack, unsigned
from headrace._src.kernel.types import F32, U8, U64, Bytes, Ptr
from headrace._src.runtime import blocks, numbers
from headrace._src.runtime.structs import Block, Context, length_of, payload
from headrace._src.runtime.text.pieces import DONE, NO_MEMORY, Strings

_ROOM = 24  # For a sign and the digits of any 64-bit integer.


@kernel
def parse_float32(context: Context, out: Ptr[F32], strings: Strings, count: int) -> int:
    for i in range(count):
        if not numbers.scan_float32(payload(strings[i]), length_of(strings[i]), out + i):
            return i
    return DONE


@kernel
def parse_float64(context: Context, out: Ptr[float], strings: Strings, count: int) -> int:
    for i in range(count):
        if not numbers.scan_float64(payload(strings[i]), length_of(strings[i]), out + i):
            return i
    return DONE


@kernel
def parse_signed(context: Context, out: Ptr[int], strings: Strings, count: int, most: int) -> int:
    for i in range(count):
        if not numbers.scan_integer(payload(strings[i]), length_of(strings[i]), most, out + i):
            return i
    return DONE


@kernel
def parse_unsigned(context: Context, out: Ptr[int], strings: Strings, count: int, most: U64) -> int:
    for i in range(count):
        if not numbers.scan_unsigned(payload(strings[i]), length_of(strings[i]), most, out + i):
            return i
    return DONE


@inline
def padded(context: Context, text: Bytes, length: int, width: int, fill: int) -> Block:
    """Pads as `printf` does with the flag `fill`."""
    gap = max(width - length, 0)
    string = blocks.allocate(context, length + gap, 0)
    if string:
        target = payload(string)
        fill_bytes(target, fill if fill == ord("0") else ord(" "), length + gap)
        copy_bytes(target if fill == ord("-") else target + gap, text, length)
        if fill == ord("0") and text[0] == ord("-"):
            target[gap] = ord("0")
            target[0] = ord("-")
    return string


@kernel
def format_integers(
    context: Context,
    out: Strings,
    values: Ptr[int],
    count: int,
    is_signed: bool,
    width: int,
    fill: int,
) -> int:
    text: Bytes = stack(U8, _ROOM)
    for i in range(count):
        is_negative = is_signed and values[i] < 0
        rest, start = unsigned(-values[i] if is_negative else values[i]), _ROOM
        while rest or start == _ROOM:
            start -= 1
            text[start] = ord("0") + rest % 10
            rest //= 10
        if is_negative or (is_signed and fill in (ord("+"), ord(" "))):
            start -= 1
            text[start] = ord("-") if is_negative else fill
        out[i] = padded(context, text + start, _ROOM - start, width, fill)
        if not out[i]:
            return NO_MEMORY
    return DONE
