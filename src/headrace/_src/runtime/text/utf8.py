"""Decodes and encodes UTF-8. Where a `replacement` is wanted, it may be `IGNORE` or `STRICT`."""

from __future__ import annotations

from headrace._src.kernel.subset import inline, kernel, null
from headrace._src.kernel.types import I32, Bytes, Ptr
from headrace._src.runtime import blocks
from headrace._src.runtime.structs import Block, Context, length_of, payload
from headrace._src.runtime.text.pieces import DONE, NO_MEMORY, Strings

IGNORE = -1
STRICT = -2


@inline
def read_character(data: Bytes, at: int, end: int) -> int:
    """`code << 3 | bytes`. The code is -1 for the longest run that only starts a character."""
    lead = data[at]
    if lead < 0x80:
        return lead << 3 | 1
    if not 0xC2 <= lead <= 0xF4:
        return -1 << 3 | 1
    size = 2 + int(lead >= 0xE0) + int(lead >= 0xF0)
    # The second byte rules out overlong forms, surrogates and codes past the last.
    low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
    high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
    code = lead & (0x7F >> size)
    for step in range(1, size):
        if at + step >= end or not low <= data[at + step] <= high:
            return -1 << 3 | step
        code, low, high = code << 6 | data[at + step] & 0x3F, 0x80, 0xBF
    return code << 3 | size


@inline
def _decode(
    codes: Ptr[I32], offsets: Ptr[int], string: Block, replacement: int, lowest: int
) -> int:
    """Returns the number of characters, or STRICT. With null results it only counts."""
    at, found = 0, 0
    while at < length_of(string):
        read = read_character(payload(string), at, string.length)
        if read < 0 and replacement == STRICT:
            return STRICT
        code = read >> 3 if read >> 3 >= lowest else replacement
        if code >= 0:
            if codes:
                codes[found], offsets[found] = code, at
            found += 1
        at += read & 7
    return found


@kernel
def count_decoded(
    context: Context, out: Ptr[int], strings: Strings, count: int, replacement: int, lowest: int
) -> int:
    """Codes under `lowest` are replaced too."""
    for i in range(count):
        out[i] = _decode(null(Ptr[I32]), null(Ptr[int]), strings[i], replacement, lowest)
        if out[i] < 0:
            return i
    return DONE


@kernel
def decode_utf8(
    context: Context,
    codes: Ptr[I32],
    offsets: Ptr[int],
    strings: Strings,
    count: int,
    replacement: int,
    lowest: int,
) -> int:
    done = 0
    for i in range(count):
        done += _decode(codes + done, offsets + done, strings[i], replacement, lowest)
    return DONE


@inline
def _valid(code: int, replacement: int) -> int:
    return replacement if not 0 <= code <= 0x10FFFF or 0xD800 <= code <= 0xDFFF else code


@inline
def _size_of(code: int) -> int:
    return int(code >= 0) + int(code >= 0x80) + int(code >= 0x800) + int(code >= 0x10000)


@kernel
def encode_utf8(
    context: Context,
    out: Strings,
    starts: Ptr[int],
    sizes: Ptr[int],
    count: int,
    codes: Ptr[I32],
    code_count: int,
    replacement: int,
) -> int:
    """Makes a string of `sizes[i]` codes from `starts[i]` on."""
    for i in range(count):
        start, end, length = starts[i], starts[i] + sizes[i], 0
        if not 0 <= start <= end <= code_count:
            return i
        for place in range(start, end):
            if _valid(codes[place], replacement) == STRICT:
                return i
            length += _size_of(_valid(codes[place], replacement))
        out[i] = blocks.allocate(context, length, 0)
        if not out[i]:
            return NO_MEMORY
        target = payload(out[i])
        for place in range(start, end):
            code = _valid(codes[place], replacement)
            size = _size_of(code)
            for step in range(size - 1, 0, -1):
                target[step], code = 0x80 | code & 0x3F, code >> 6
            if size:
                target[0] = code if size == 1 else code | 0xFF00 >> size
            target += size
    return DONE
