"""Splits strings into tokens, and joins tokens into n-grams. A first pass counts the results."""

from __future__ import annotations

from headrace._src.kernel.subset import address, fill_bytes, inline, kernel, null, stack
from headrace._src.kernel.types import Ptr
from headrace._src.runtime import blocks, system
from headrace._src.runtime.numbers import is_space, skip_spaces
from headrace._src.runtime.structs import Block, Context, length_of, payload
from headrace._src.runtime.text.pieces import (
    DONE,
    NO_MEMORY,
    Strings,
    new_memory,
    put_piece,
    share,
    write,
)


@inline
def _find(string: Block, start: int, wanted: Block) -> int:
    """The place of `wanted`, which is not empty, or else the string's length."""
    data, last = payload(string), length_of(string) - wanted.length
    while start <= last:
        found = system.memchr(data + start, payload(wanted)[0], last + 1 - start)
        if not found:
            break
        start = address(found) - address(data)
        if wanted.length == 1 or system.memcmp(found, payload(wanted), wanted.length) == 0:
            return start
        start += 1
    return length_of(string)


@inline
def _split(
    context: Context, out: Strings, string: Block, separator: Block, most: int, memory: Block
) -> int:
    """Returns the number of tokens, or NO_MEMORY. With a null `out` it only counts."""
    data, length = payload(string), length_of(string)
    by_space = length_of(separator) == 0 and most != 0
    found, start = 0, skip_spaces(data, 0, length) if by_space else 0
    while start < length + int(not by_space):
        end = start
        if found == most:
            end = length
        elif by_space:
            while end < length and not is_space(data[end]):
                end += 1
        else:
            end = _find(string, start, separator)
        if out and not put_piece(context, out + found, string, start, end):
            return NO_MEMORY
        if memory and out[found]:
            share(context, memory, out + found)
        found += 1
        start = skip_spaces(data, end, length) if by_space else end + max(length_of(separator), 1)
    return found


@kernel
def count_tokens(
    context: Context, out: Ptr[int], strings: Strings, count: int, separator: Block, most: int
) -> int:
    """An empty separator means runs of white space. A negative `most` allows any number of cuts."""
    for i in range(count):
        out[i] = _split(context, null(Strings), strings[i], separator, most, null(Block))
    return DONE


@inline
def _total_length(strings: Strings, count: int) -> int:
    total = 0
    for i in range(count):
        total += length_of(strings[i])
    return total


@kernel
def cut_tokens(
    context: Context, out: Strings, strings: Strings, count: int, separator: Block, most: int
) -> int:
    memory, status = new_memory(context, _total_length(strings, count) // 4), DONE
    for i in range(count):
        found = _split(context, out, strings[i], separator, most, memory)
        if found < 0:
            status = NO_MEMORY
            break
        out += found
    blocks.release(context, memory)
    return status


@kernel
def cut_bytes(context: Context, out: Strings, strings: Strings, count: int) -> int:
    seen: Strings = stack(Block, 256)  # One string serves all bytes of a value.
    fill_bytes(seen, 0, 8 * 256)
    for i in range(count):
        for at in range(length_of(strings[i])):
            first = seen + int(payload(strings[i])[at])
            if first[0]:
                blocks.replace(context, out + at, first[0])
            elif put_piece(context, out + at, strings[i], at, at + 1):
                first[0] = out[at]
            else:
                return NO_MEMORY
        out += length_of(strings[i])
    return DONE


@inline
def _token(tokens: Strings, size: int, place: int, left: Block, right: Block) -> Block:
    return left if place < 0 else right if place >= size else tokens[place]


@kernel
def join_windows(
    context: Context,
    out: Strings,
    starts: Ptr[int],
    sizes: Ptr[int],
    widths: Ptr[int],
    pads: Ptr[int],
    count: int,
    tokens: Strings,
    token_count: int,
    separator: Block,
    left: Block,
    right: Block,
) -> int:
    """Joins each window of `widths[i]` in a run of tokens with `pads[i]` more at each end."""
    for i in range(count):
        run, size, width = tokens + starts[i], sizes[i], widths[i]
        if not 0 <= starts[i] <= starts[i] + size <= token_count:
            return i
        for first in range(-pads[i], size + pads[i] - width + 1):
            length = (width - 1) * length_of(separator)
            for place in range(first, first + width):
                length += length_of(_token(run, size, place, left, right))
            out[0] = blocks.allocate(context, length, 0)
            if not out[0]:
                return NO_MEMORY
            target = payload(out[0])
            for place in range(first, first + width):
                if place > first:
                    target = write(target, separator)
                target = write(target, _token(run, size, place, left, right))
            out += 1
    return DONE
