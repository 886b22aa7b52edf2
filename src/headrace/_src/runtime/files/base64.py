"""Base64 in its web-safe alphabet. These kernels are called as those of `runtime.text` are."""

from __future__ import annotations

from headrace._src.kernel.subset import fill_bytes, kernel, table
from headrace._src.kernel.types import I8, U8
from headrace._src.runtime import blocks
from headrace._src.runtime.structs import Context, length_of, payload
from headrace._src.runtime.text.pieces import DONE, NO_MEMORY, Strings

_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
_DIGITS = bytes(_ALPHABET.find(byte) % 256 for byte in range(256))
_PAD = ord("=")


@kernel
def to_base64(context: Context, out: Strings, strings: Strings, count: int, pads: bool) -> int:
    alphabet = table(_ALPHABET, U8)
    for i in range(count):
        data, length = payload(strings[i]), length_of(strings[i])
        digits = (4 * length + 2) // 3
        text = out[i] = blocks.allocate(context, (digits + 3) & -4 if pads else digits, 0)
        if not text:
            return NO_MEMORY
        for place in range(digits):
            at = (6 * place) >> 3
            pair = data[at] << 8 | (data[at + 1] if at + 1 < length else 0)
            payload(text)[place] = alphabet[(pair >> (10 - (6 * place & 7))) & 63]
        fill_bytes(payload(text) + digits, _PAD, text.length - digits)
    return DONE


@kernel
def from_base64(context: Context, out: Strings, strings: Strings, count: int) -> int:
    digits = table(_DIGITS, I8)
    for i in range(count):
        text, length = payload(strings[i]), length_of(strings[i])
        if length and length & 3 == 0 and text[length - 1] == _PAD:
            length -= 2 if text[length - 2] == _PAD else 1
        if length & 3 == 1:
            return i
        data = out[i] = blocks.allocate(context, 3 * length >> 2, 0)
        if not data:
            return NO_MEMORY
        bits = 0
        for place in range(length):
            if digits[text[place]] < 0:
                return i
            bits = bits << 6 | digits[text[place]]
            if place & 3:
                payload(data)[(3 * place - 1) >> 2] = bits >> (6 - 2 * (place & 3))
    return DONE
