"""What the string kernels share: their statuses, and ways to make a string."""

from __future__ import annotations

from headrace._src.kernel.subset import copy_bytes, inline, kernel, null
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
