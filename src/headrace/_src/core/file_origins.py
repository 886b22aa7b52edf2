"""Which file some bytes were read from, so that a failed decode can name it.

Bytes pass through compiled code and buffers as copies, so they are known by their content.
"""

from __future__ import annotations

import collections
import contextlib
import zlib
from collections.abc import Iterator

from headrace._src.core.errors import OpError

_MOST_FILES, _SAMPLE = 1 << 14, 1 << 12
_recent: collections.deque[tuple[int, int, str]] = collections.deque(maxlen=_MOST_FILES)


def _mark(data: bytes) -> tuple[int, int]:
    return len(data), zlib.crc32(data[-_SAMPLE:], zlib.crc32(data[:_SAMPLE]))


def note(data: bytes, path: str) -> None:
    _recent.append((*_mark(data), path))


@contextlib.contextmanager
def naming_the_file(data: bytes) -> Iterator[None]:
    """Adds the file that `data` was last read from, if any, to the error of decoding it."""
    try:
        yield
    except OpError as error:
        mark = _mark(data)
        if path := next((entry[2] for entry in reversed(_recent.copy()) if entry[:2] == mark), ""):
            error.args = (f"{path}: {error.message}",)
        raise
