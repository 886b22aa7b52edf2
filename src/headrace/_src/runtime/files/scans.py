"""What the scanners of files share.

A scanner is handed the bytes from a record's start to the end of what has been read. It returns
one of these statuses, `NO_MEMORY`, or a fault of its format.
"""

from __future__ import annotations

from headrace._src.core import dtypes
from headrace._src.ir import types
from headrace._src.ir.types import INDEX, TensorType
from headrace._src.kernel.subset import inline
from headrace._src.kernel.types import Bytes, Struct
from headrace._src.runtime.structs import Block

FOUND = 0
SKIPPED = 1  # The `used` bytes hold no record.
END = 2
MORE = 3  # The record does not end within these bytes.
# Faults. After those from BAD_CHECKSUM on, `used` says where the next record starts.
TRUNCATED, BAD_LENGTH, TOO_LONG = 4, 5, 6
BAD_CHECKSUM, NOT_UTF8, BAD_QUOTE, UNCLOSED, BAD_WIDTH, MISSING, BAD_NUMBER = range(7, 14)
SUSPECT = -1  # The `detail` of a record that was found, and deserves a warning.

LONGEST_RECORD = 1 << 30
ABANDONED = -1  # The offset in a file that cannot be read any further.

# A resource: saving an iterator leaves it out.
WINDOW = types.handle(
    "window", [TensorType(types.PYTHON), TensorType(dtypes.uint8, (None,)), INDEX, INDEX, INDEX]
)


class Window(Struct):
    """The payload of a WINDOW, as `records` lays it out: a stretch of a file that never changes."""

    source: Block
    owner: Block
    data: Bytes
    length: int
    base: int  # The offset of `data` in the file.
    is_last: int
    width: int  # How many fields a row has, or 0 if that is not known.


class Scan(Struct):
    data: Bytes
    length: int
    is_last: int
    width: int
    used: int
    lines: int  # How many lines, or binary records, the `used` bytes hold.
    detail: int  # A number for a fault's message.


@inline
def aim(scan: Scan, window: Window, offset: int) -> bool:
    """Points a scan at an offset of the file. False if that is outside the window."""
    start = offset - window.base
    scan.data, scan.length = window.data + start, window.length - start
    scan.is_last, scan.width = window.is_last, window.width
    return 0 <= start <= window.length


@inline
def ran_out(scan: Scan) -> int:
    """The status of a binary record that does not fit."""
    if not scan.is_last:
        return MORE
    return TRUNCATED if scan.length else END
