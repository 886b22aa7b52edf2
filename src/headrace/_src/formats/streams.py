"""The bytes of a file, after inflating and transcoding, read by offset in constant memory."""

from __future__ import annotations

import codecs
from collections.abc import Iterator
from typing import NamedTuple

from headrace._src.core.errors import DataLossError, FailedPreconditionError, OpError
from headrace._src.formats import encodings, files
from headrace._src.formats.compression import compression_of, inflated
from headrace._src.runtime.files.scans import LONGEST_RECORD

# Each read of compiled code takes the GIL, so it should be worth many records.
USUAL_READ = 1 << 20
SMALLEST_READ, LARGEST_READ = encodings.HEAD, 16 << 20
_LARGEST_WINDOW = LONGEST_RECORD + 16


class Stretch(NamedTuple):
    data: bytes
    is_last: bool


class Stream:
    """Offsets only rise. The file closes when this object goes.

    Its errors give only a cause: the caller knows which line or record it was reading.
    """

    def __init__(
        self, path: object, compression: str = "", size: int = 0, encoding: str = encodings.RAW
    ) -> None:
        self.path, self.encoding = files.path_of(path), encoding
        self.compression = compression_of(compression, self.path)
        self._size = min(max(size or USUAL_READ, SMALLEST_READ), LARGEST_READ)
        self._file = file = files.source(self.path)
        self._chunks: Iterator[bytes] | None = None
        self._data, self._base, self._has_ended = b"", 0, False
        self._failure: OpError | OSError | None = None
        self._was_interrupted = False
        if not self._is_direct():
            chunks = file.chunks(self._size)
            if self.compression:
                chunks = inflated(chunks, self.compression, self._size)
            is_raw = encoding == encodings.RAW
            self._chunks = chunks if is_raw else encodings.normalized(chunks, encoding)

    def _is_direct(self) -> bool:
        # The files in /proc claim to be empty.
        if self.compression or not self._file.is_regular or not self._file.size():
            return False
        return self.encoding == encodings.RAW or encodings.is_plain(
            self._file.read(0, encodings.HEAD), self.encoding
        )

    def reaches(self, offset: int) -> bool:
        """Whether `read` can go there. If not, open the file again."""
        return not self._was_interrupted and offset >= self._base

    def require_rewindable(self) -> None:
        if not self._file.is_regular:
            raise FailedPreconditionError("it is a pipe or a device, so reading it cannot resume")

    def text_start(self) -> int:
        """The offset after any byte-order mark."""
        mark, (data, is_last) = codecs.BOM_UTF8, self.read(0, 0, len(codecs.BOM_UTF8))
        while not is_last and len(data) < len(mark) and mark.startswith(data):
            data, is_last = self.read(0, len(data))
        return len(mark) if data.startswith(mark) and self.encoding != encodings.RAW else 0

    def read(self, offset: int, known: int = 0, enough: int = LARGEST_READ) -> Stretch:
        """More than `known` bytes from `offset` on, unless the file ends first.

        The amount doubles for a long record, so memory follows the data and not a length field.
        """
        if known >= _LARGEST_WINDOW:
            raise DataLossError(f"it is longer than the limit of {LONGEST_RECORD:,} bytes")
        if self._chunks is not None:
            return self._read_in_turn(self._chunks, offset, known)
        length = self._file.size()
        if offset > length:
            raise _too_short(length)
        size = min(max(min(self._size, enough), 2 * known), _LARGEST_WINDOW, length - offset)
        data = self._file.read(offset, size)
        return Stretch(data, offset + len(data) >= length or len(data) <= known)

    def _read_in_turn(self, chunks: Iterator[bytes], offset: int, known: int) -> Stretch:
        self._was_interrupted = True  # Until the end: a signal would finish the generators.
        while self._base + len(self._data) < offset and not self._is_spent():
            self._base, self._data = self._base + len(self._data), self._pull(chunks)
        reached = self._base + len(self._data)
        parts = [self._data[offset - self._base :]]
        wanted = min(2 * known, _LARGEST_WINDOW - 1) if self._file.is_regular else known
        total = len(parts[0])
        while total <= wanted and not self._is_spent():
            parts.append(self._pull(chunks))
            total += len(parts[-1])
        self._data, self._base = b"".join(parts), offset
        self._was_interrupted = False
        if self._failure is not None and total <= known:
            raise type(self._failure)(*self._failure.args)
        if reached < offset:
            raise _too_short(reached)
        return Stretch(self._data, self._has_ended)

    def _is_spent(self) -> bool:
        return self._has_ended or self._failure is not None

    def _pull(self, chunks: Iterator[bytes]) -> bytes:
        try:
            return next(chunks)
        except StopIteration:
            self._has_ended = True
        except (OpError, OSError) as error:
            self._failure = type(error)(*error.args)  # Without its frames, which hold this object.
        return b""


def placed(error: OpError, place: str) -> OpError:
    """Says where a stream's error came. Those are causes, with no full stop; others are whole."""
    text = error.message
    return type(error)(text if text.endswith(".") else f"{place}: {text}.")


def _too_short(length: int) -> DataLossError:
    return DataLossError(f"the file ends before that, after {length} bytes")
