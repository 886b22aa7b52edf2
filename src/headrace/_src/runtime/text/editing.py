"""Measures, trims, cuts and joins strings, and changes their case."""

from __future__ import annotations

from headrace._src.kernel.subset import inline, kernel
from headrace._src.kernel.types import I32, Bytes, Ptr
from headrace._src.runtime import blocks
from headrace._src.runtime.numbers import skip_spaces, trim_spaces
from headrace._src.runtime.structs import Block, Context, length_of, payload
from headrace._src.runtime.text.pieces import DONE, NO_MEMORY, Strings, put_piece, write


@inline
def _continues(byte: int) -> bool:
    """Whether a byte of UTF-8 is inside a character."""
    return byte & 0xC0 == 0x80


@inline
def _characters_in(string: Block) -> int:
    found, data = 0, payload(string)
    for at in range(length_of(string)):
        found += not _continues(data[at])
    return found


@kernel
def count_bytes(context: Context, out: Ptr[I32], strings: Strings, count: int) -> int:
    for i in range(count):
        out[i] = length_of(strings[i])
    return DONE


@kernel
def count_characters(context: Context, out: Ptr[I32], strings: Strings, count: int) -> int:
    for i in range(count):
        out[i] = _characters_in(strings[i])
    return DONE


@kernel
def flip_case(context: Context, out: Strings, strings: Strings, count: int, first: int) -> int:
    """Changes the case of the 26 letters from `first` on."""
    for i in range(count):
        length = length_of(strings[i])
        out[i] = blocks.allocate(context, length, 0)
        if not out[i]:
            return NO_MEMORY
        source, target = payload(strings[i]), payload(out[i])
        for at in range(length):
            target[at] = source[at] ^ (int((source[at] - first) & 255 < 26) << 5)
    return DONE


@kernel
def strip(context: Context, out: Strings, strings: Strings, count: int) -> int:
    for i in range(count):
        data, length = payload(strings[i]), length_of(strings[i])
        start = skip_spaces(data, 0, length)
        if not put_piece(context, out + i, strings[i], start, trim_spaces(data, start, length)):
            return NO_MEMORY
    return DONE


@inline
def _skip_characters(data: Bytes, at: int, end: int, characters: int) -> int:
    while characters > 0 and at < end:
        at += 1
        while at < end and _continues(data[at]):
            at += 1
        characters -= 1
    return at


@kernel
def substring(
    context: Context,
    out: Strings,
    strings: Strings,
    starts: Ptr[int],
    sizes: Ptr[int],
    count: int,
    in_characters: bool,
) -> int:
    """A negative start counts from the end. A negative size takes all bytes, or no characters."""
    for i in range(count):
        data, length = payload(strings[i]), length_of(strings[i])
        units = _characters_in(strings[i]) if in_characters else length
        start = starts[i] + units if starts[i] < 0 else starts[i]
        if not 0 <= start <= units:
            return i
        end = length if sizes[i] < 0 else start + min(sizes[i], length - start)
        if in_characters:
            start = _skip_characters(data, 0, length, start)
            end = _skip_characters(data, start, length, sizes[i])
        if not put_piece(context, out + i, strings[i], start, end):
            return NO_MEMORY
    return DONE


@kernel
def append_strings(
    context: Context, out: Strings, heads: Strings, tails: Strings, count: int
) -> int:
    for i in range(count):
        out[i] = blocks.allocate(context, length_of(heads[i]) + length_of(tails[i]), 0)
        if not out[i]:
            return NO_MEMORY
        write(write(payload(out[i]), heads[i]), tails[i])
    return DONE


@kernel
def join_runs(
    context: Context,
    out: Strings,
    starts: Ptr[int],
    sizes: Ptr[int],
    count: int,
    parts: Strings,
    part_count: int,
    separator: Block,
) -> int:
    """Joins `sizes[i]` parts from `starts[i]` on."""
    for i in range(count):
        start, end = starts[i], starts[i] + sizes[i]
        if not 0 <= start <= end <= part_count:
            return i
        length = max(sizes[i] - 1, 0) * length_of(separator)
        for part in range(start, end):
            length += length_of(parts[part])
        out[i] = blocks.allocate(context, length, 0)
        if not out[i]:
            return NO_MEMORY
        target = payload(out[i])
        for part in range(start, end):
            if part > start:
                target = write(target, separator)
            target = write(target, parts[part])
    return DONE
