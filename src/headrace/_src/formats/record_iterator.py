"""Reads a TFRecord file that may still be growing, as TensorBoard does."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any

from headrace._src.core.errors import DataLossError
from headrace._src.formats.checksums import crc32c, masked
from headrace._src.formats.files import op_errors
from headrace._src.formats.streams import Stream
from headrace._src.formats.tfrecord import TFRecordOptions

_HEADER, _CHECKSUM = struct.Struct("<QI"), struct.Struct("<I")


class RecordIterator(Iterator[bytes]):
    """The records of a TFRecord file. After its end, or a cut record, it can be asked again."""

    def __init__(self, path: Any, options: TFRecordOptions | str | None = None) -> None:
        self._path, self._offset = path, 0
        self._compression = TFRecordOptions.get_compression_type_string(options)
        self.reopen()

    def reopen(self) -> None:
        """Goes on from the same place in whatever file now has this name."""
        with op_errors(str(self._path)):
            self._stream = Stream(self._path, self._compression)
        self._ahead = memoryview(b"")

    def close(self) -> None:
        """Lets go of what it has read ahead. The file closes when this object goes."""
        self._ahead = memoryview(b"")

    def _holds(self, count: int) -> bool:
        is_last = False
        while len(self._ahead) < count and not is_last:
            data, is_last = self._stream.read(self._offset, len(self._ahead))
            self._ahead = memoryview(data)
        return len(self._ahead) >= count

    def _lost(self, how: str) -> DataLossError:
        return DataLossError(f"{self._path}: {how} record at {self._offset}.")

    def __next__(self) -> bytes:
        if not self._holds(_HEADER.size):
            raise self._lost("truncated") if self._ahead else StopIteration
        length, checksum = _HEADER.unpack_from(self._ahead)
        if masked(crc32c(self._ahead[:8])) != checksum:
            raise self._lost("corrupted")
        end = _HEADER.size + length
        if not self._holds(end + _CHECKSUM.size):
            raise self._lost("truncated")
        record = bytes(self._ahead[_HEADER.size : end])
        if (masked(crc32c(record)),) != _CHECKSUM.unpack_from(self._ahead, end):
            raise self._lost("corrupted")
        self._ahead = self._ahead[end + _CHECKSUM.size :]
        self._offset += end + _CHECKSUM.size
        return record
