"""Scanners of binary records."""

from __future__ import annotations

from headrace._src.kernel.subset import inline, kernel, unsigned, view
from headrace._src.kernel.types import U32, Bytes, Ptr
from headrace._src.runtime import blocks
from headrace._src.runtime.files import scans
from headrace._src.runtime.files.crc import masked_crc
from headrace._src.runtime.files.scans import Scan
from headrace._src.runtime.structs import Context
from headrace._src.runtime.text.pieces import NO_MEMORY, Strings

# A TFRecord is its length in 8 bytes, their checksum in 4, its payload, and that one's checksum.
_HEAD = 12
_FRAME = 16


@inline
def _is_intact(data: Bytes, length: int) -> bool:
    return masked_crc(data, length) == view(Ptr[U32], data + length)[0]


@inline
def _give(context: Context, out: Strings, data: Bytes, length: int) -> int:
    out[0] = blocks.new_string(context, data, length)
    return scans.FOUND if out[0] else NO_MEMORY


@kernel
def scan_tfrecord(context: Context, scan: Scan, out: Strings) -> int:
    if scan.length < _HEAD:
        return scans.ran_out(scan)
    if not _is_intact(scan.data, 8):
        return scans.BAD_LENGTH
    length = scan.detail = view(Ptr[int], scan.data)[0]
    if unsigned(length) > scans.LONGEST_RECORD:
        return scans.TOO_LONG
    if scan.length < length + _FRAME:
        return scans.ran_out(scan)
    scan.used, scan.lines = length + _FRAME, 1
    if not _is_intact(scan.data + _HEAD, length):
        return scans.BAD_CHECKSUM
    return _give(context, out, scan.data + _HEAD, length)


@kernel
def scan_fixed(context: Context, scan: Scan, out: Strings, size: int, footer: int) -> int:
    """Bytes count as a record only once the footer is known to come after them."""
    if size <= 0 or footer < 0:
        return scans.BAD_LENGTH
    if scan.length - footer < size:
        if not scan.is_last:
            return scans.MORE
        scan.detail = scan.length - footer
        return scans.TRUNCATED if scan.detail else scans.END
    scan.used, scan.lines = size, 1
    return _give(context, out, scan.data, size)
