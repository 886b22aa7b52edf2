"""What the string kernels share: their statuses, and ways to make a string."""

from __future__ import annotations

from headrace._src.kernel.subset import copy_bytes, fill_bytes, inline, kernel, null, view
from headrace._src.kernel.types import Bytes, Ptr, Struct
from headrace._src.runtime import blocks
from headrace._src.runtime.structs import Block, Context, length_of, payload

DONE = -1
NO_MEMORY = -2

Strings = Ptr[Block]


@inline
def put_piece(context: Context, place: Strings, source: Block, start: int, end: int) -> bool:
    """Stores `source[start:end]` at a place that is null. False if memory ran out."""
    if start >= end:
        return True
    if end - start == source.length:
        blocks.retain(source)
        place[0] = source
    else:
        place[0] = blocks.new_string(context, payload(source) + start, end - start)
    return bool(place[0])


_MANY_PIECES = 1 << 16


@kernel
def new_memory(context: Context, pieces: int) -> Block:
    """Room for `share` to remember pieces in, or null if there will be too few to pay."""
    if pieces < _MANY_PIECES:
        return null(Block)
    memory = blocks.allocate(context, 8 * _MANY_PIECES, 0)
    if memory:
        fill_bytes(payload(memory), 0, 8 * _MANY_PIECES)
    return memory


@kernel
def share(context: Context, memory: Block, place: Strings) -> None:
    """Replaces a new string by an equal one that was stored lately, as words come again and again.

    `memory` holds no references, so every string given must outlive it.
    """
    data, code = payload(place[0]), 0
    for at in range(place[0].length):
        code = (code * 1021 + data[at]) & 0xFFFFFFFF
    seen = view(Strings, payload(memory)) + ((code * 40503 >> 8) & (_MANY_PIECES - 1))
    if seen[0] and blocks.strings_equal(seen[0], place[0]):
        blocks.replace(context, place, seen[0])
    else:
        seen[0] = place[0]


@inline
def write(target: Bytes, string: Block) -> Bytes:
    """Copies a string, and returns the address after it."""
    if string:
        copy_bytes(target, payload(string), string.length)
    return target + length_of(string)


class Buffer(Struct):
    """Bytes that grow at their end. It starts as zeros. Its block's length is its room."""

    block: Block
    used: int
    has_failed: int


@kernel
def grow(context: Context, buffer: Buffer, more: int) -> bool:
    larger = blocks.allocate(context, 2 * (buffer.used + more) + 192, 0)
    if not larger:
        buffer.has_failed = True
        return False
    if buffer.block:
        copy_bytes(payload(larger), payload(buffer.block), buffer.used)
        blocks.release(context, buffer.block)
    buffer.block = larger
    return True


@inline
def extend(context: Context, buffer: Buffer, more: int) -> Bytes:
    """The address of `more` new bytes at the end, or null if memory ran out."""
    if buffer.used + more >= length_of(buffer.block) and not grow(context, buffer, more):
        return null(Bytes)
    buffer.used += more
    return payload(buffer.block) + (buffer.used - more)


@kernel
def append(context: Context, buffer: Buffer, data: Bytes, length: int) -> None:
    target = extend(context, buffer, length)
    if target:
        copy_bytes(target, data, length)
