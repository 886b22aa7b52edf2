"""The scanner of lines of text."""

from __future__ import annotations

from headrace._src.kernel.subset import address, kernel, view
from headrace._src.kernel.types import Bytes, Ptr
from headrace._src.runtime import blocks, system
from headrace._src.runtime.files import scans
from headrace._src.runtime.files.scans import Scan
from headrace._src.runtime.structs import Context, payload
from headrace._src.runtime.text.pieces import NO_MEMORY, Strings
from headrace._src.runtime.text.utf8 import read_character

LF, CR = b"\n\r"
_HIGH_BITS = 0x8080808080808080


@kernel
def is_utf8(data: Bytes, length: int) -> bool:
    at = 0
    while at < length:
        if at + 8 <= length and not view(Ptr[int], data + at)[0] & _HIGH_BITS:
            at += 8
            continue
        read = read_character(data, at, length)
        if read < 0:
            return False
        at += read & 7
    return True


@kernel
def scan_line(context: Context, scan: Scan, out: Strings, checks_text: bool) -> int:
    """Drops every carriage return, as TensorFlow does."""
    data, length = scan.data, scan.length
    newline = system.memchr(data, LF, length)
    if not newline and not scan.is_last:
        return scans.MORE
    scan.used, scan.lines = length, 1
    if newline:
        length = address(newline) - address(data)
        scan.used = length + 1
    while length and data[length - 1] == CR:
        length -= 1
    if not newline and not length:
        return scans.END
    if checks_text and not is_utf8(data, length):
        return scans.NOT_UTF8
    line = out[0] = blocks.new_string(context, data, length)
    if not line:
        return NO_MEMORY
    if system.memchr(data, CR, length):
        line.length = 0
        for place in range(length):
            payload(line)[line.length] = data[place]
            line.length += data[place] != CR
    return scans.FOUND
