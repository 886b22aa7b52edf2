"""Writes TFRecord files."""

from __future__ import annotations

import dataclasses
import os
import struct
import threading
import zlib
from typing import Any, Self

from headrace._src.core.errors import FailedPreconditionError, InvalidArgumentError
from headrace._src.core.sites import public
from headrace._src.formats.checksums import masked, native_crc32c
from headrace._src.formats.files import op_error, op_errors, opened, path_of
from headrace._src.runtime.files.scans import LONGEST_RECORD

_COMPRESSIONS = {None: "", "": "", "ZLIB": "ZLIB", "GZIP": "GZIP", 0: "", 1: "ZLIB", 2: "GZIP"}
_BUFFER = 1 << 16


def framed(record: bytes) -> bytes:
    """A record between its length and its checksum."""
    if len(record) > LONGEST_RECORD:
        raise InvalidArgumentError(
            f"A record can hold {LONGEST_RECORD:,} bytes, and this one has {len(record):,}."
        )
    crc32c, length = native_crc32c(), struct.pack("<Q", len(record))
    of_length, of_record = masked(crc32c(length, 8, 0)), masked(crc32c(record, len(record), 0))
    return b"".join((length, struct.pack("<I", of_length), record, struct.pack("<I", of_record)))


@dataclasses.dataclass
class TFRecordOptions:
    """How a TFRecord file is compressed. The numbers are those of `zlib.compressobj`."""

    compression_type: Any = None
    flush_mode: int | None = None
    input_buffer_size: int | None = None
    output_buffer_size: int | None = None
    window_bits: int | None = None
    compression_level: int | None = None
    compression_method: int | None = None
    mem_level: int | None = None
    compression_strategy: int | None = None

    def __post_init__(self) -> None:
        self.get_compression_type_string(self.compression_type)

    @classmethod
    def get_compression_type_string(cls, options: Any) -> str:
        """Gives "GZIP", "ZLIB" or "" for options or a compression type."""
        name = options.compression_type if isinstance(options, TFRecordOptions) else options
        if name not in _COMPRESSIONS:
            raise ValueError(f'Not a valid compression_type: "{name}". Use "GZIP" or "ZLIB".')
        return _COMPRESSIONS[name]

    def _deflater(self) -> Any:
        compression = self.get_compression_type_string(self)
        if not compression:
            return None
        bits = self.window_bits or zlib.MAX_WBITS
        try:
            return zlib.compressobj(
                -1 if self.compression_level is None else self.compression_level,
                self.compression_method or zlib.DEFLATED,
                bits + 16 if compression == "GZIP" and bits <= zlib.MAX_WBITS else bits,
                self.mem_level or 9,
                self.compression_strategy or zlib.Z_DEFAULT_STRATEGY,
            )
        except (ValueError, zlib.error) as error:
            raise InvalidArgumentError(f"zlib refuses {self}: {error}.") from None


class TFRecordWriter:
    """Writes records to a new file. Close it, or use it in a `with` statement."""

    _file: Any = None

    @public
    def __init__(self, path: Any, options: TFRecordOptions | str | None = None) -> None:
        options = options if isinstance(options, TFRecordOptions) else TFRecordOptions(options)
        self._path, self._deflater = path_of(path), options._deflater()
        self._flush_mode = options.flush_mode or zlib.Z_NO_FLUSH
        if self._flush_mode == zlib.Z_FINISH:  # The stream must go on after each record.
            self._flush_mode = zlib.Z_FULL_FLUSH
        self._lock, self._process = threading.Lock(), os.getpid()
        self._waiting = bytearray()
        with op_errors(self._path):
            self._file = opened(self._path, "wb", buffering=0)

    @public
    def write(self, record: bytes | str) -> None:
        """Adds one record."""
        if not isinstance(record, bytes | bytearray | memoryview | str):
            raise TypeError(
                f"A record is bytes, not {type(record).__name__}. Use a message's "
                "`SerializeToString()`, or a tensor's `numpy()`."
            )
        data = framed(record.encode() if isinstance(record, str) else bytes(record))
        with self._lock:
            self._require_open()
            if self._deflater is not None:
                data = self._deflater.compress(data) + self._deflater.flush(self._flush_mode)
            self._waiting += data
            if len(self._waiting) >= _BUFFER:
                self._drain(zlib.Z_NO_FLUSH)

    @public
    def flush(self) -> None:
        """Hands all records so far to the system, so that a reader sees them."""
        with self._lock:
            self._require_open()
            self._drain(zlib.Z_SYNC_FLUSH)
            with op_errors(self._path):
                self._file.flush()

    @public
    def close(self) -> None:
        """Finishes the file."""
        with self._lock:
            if self._file is not None:
                try:
                    self._drain(zlib.Z_FINISH)
                finally:
                    file, self._file = self._file, None
                    with op_errors(self._path):
                        file.close()

    def _require_open(self) -> None:
        if self._file is None:
            raise FailedPreconditionError(f"Writer is closed: {self._path}.")

    def _drain(self, flush_mode: int) -> None:
        if self._deflater is not None:
            self._waiting += self._deflater.flush(flush_mode)
        try:
            while self._waiting:
                del self._waiting[: self._file.write(self._waiting)]
        except OSError as error:
            raise op_error(error, self._path) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self, getpid: Any = os.getpid) -> None:
        # A forked child would write the parent's waiting records a second time.
        if self._file is not None and self._process == getpid():
            self.close()
