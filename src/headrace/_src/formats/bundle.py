"""TensorFlow's tensor bundle: named arrays in `PREFIX.data-*` files, listed in `PREFIX.index`."""

from __future__ import annotations

import contextlib
import math
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import (
    DataLossError,
    NotFoundError,
    OpError,
    UnavailableError,
    UnimplementedError,
)
from headrace._src.formats import checksums, files, protos, sorted_table
from headrace._src.formats.cursor import Cursor, fixed32, varint
from headrace._src.formats.storage.interface import TEMPORARY, Source

VERSION = 1
_HEADER_KEY = b""
_SLICE_MARK = b"\0"  # Starts the key of a piece of a tensor that was saved in slices.
_DTYPES = {dtype.as_datatype_enum: dtype for dtype in dtypes.ALL}


def _index_path(prefix: str) -> str:
    return f"{prefix}.index"


def _data_path(prefix: str, shard: int, shards: int) -> str:
    return f"{prefix}.data-{shard:05d}-of-{shards:05d}"


def exists(prefix: str) -> bool:
    return files.is_file(_index_path(prefix))


def remove(prefix: str) -> None:
    """Deletes a bundle, the index first, so that no index outlives its data."""
    files.discard(_index_path(prefix))
    _remove_files(prefix, keep=())


def _remove_files(prefix: str, keep: tuple[str, ...]) -> None:
    directory, name = os.path.split(prefix)
    pattern = rf"{re.escape(name)}\.(index|data-\d+-of-\d+)({re.escape(TEMPORARY)}\w+)?"
    kept = set(map(os.path.basename, keep))
    with contextlib.suppress(OSError):
        for file in files.system_of(directory).names(directory):
            if file not in kept and re.fullmatch(pattern, file):
                files.discard(os.path.join(directory, file))


def write(prefix: str, arrays: Mapping[str, np.ndarray]) -> None:
    """Writes a bundle. Whenever this stops, `prefix` is wholly the old bundle or the new one.

    Replacing the index is the one step that commits. The data must by then be in a file that the
    old index does not use, and its name depends on nothing but the count of shards. So a bundle
    that replaces one of a single shard first claims two, and then takes the usual name.
    """
    shards = 2 if _count_of_shards(prefix) == 1 else 1
    data_path = _data_path(prefix, 0, shards)
    with files.op_errors(f"Cannot write checkpoint {prefix}"):
        files.make_folders(os.path.dirname(prefix))
        try:
            with files.replacing(data_path) as file:
                entries = {key.encode(): _append(file, arrays[key]) for key in sorted(arrays)}
            _write_index(prefix, entries, shards)
        except OSError:
            # A store may have taken the index, and only its answer have been lost.
            if not files.is_url(prefix):
                files.discard(data_path)
            raise
    kept = [_index_path(prefix), data_path]
    if shards != 1:
        kept.append(_data_path(prefix, 0, 1))
        with contextlib.suppress(OSError):  # The bundle is just as good under the other name.
            files.system_of(prefix).duplicate(data_path, kept[-1])
            _write_index(prefix, entries, 1)
            kept.remove(data_path)
    _remove_files(prefix, keep=tuple(kept))


def _count_of_shards(prefix: str) -> int:
    try:
        return BundleReader(prefix).shards
    except (NotFoundError, DataLossError):
        return 0
    except UnavailableError:
        raise
    except OpError:  # It cannot be read now, but may be whole.
        return int(files.is_file(_data_path(prefix, 0, 1)))


def _write_index(prefix: str, entries: dict[bytes, bytes], shards: int) -> None:
    header = protos.BundleHeaderProto(num_shards=shards, version={"producer": VERSION})
    with files.replacing(_index_path(prefix)) as file:
        file.write(sorted_table.encode({_HEADER_KEY: header.SerializeToString(), **entries}))


def _append(file: BinaryIO, array: np.ndarray) -> bytes:
    """Writes an array, and returns its entry for the index."""
    offset, dtype = file.tell(), dtypes.as_dtype(array.dtype)
    checksum = 0
    if dtype is dtypes.string:
        lengths = [len(item) for item in array.flat]
        file.write(b"".join(map(varint, lengths)))
        checksum = _checksum_of_lengths(lengths)
        body = memoryview(b"".join([fixed32(checksums.masked(checksum)), *array.flat]))
    else:
        body = array.ravel().view(np.uint8).data
    file.write(body)
    entry = protos.BundleEntryProto(
        dtype=dtype.as_datatype_enum,
        shape={"dim": [{"size": size} for size in array.shape]},
        offset=offset,
        size=file.tell() - offset,
        crc32c=checksums.masked(checksums.crc32c(body, checksum)),
    )
    return entry.SerializeToString()


def _checksum_of_lengths(lengths: list[int]) -> int:
    widened = (length.to_bytes(4 if length < 2**32 else 8, "little") for length in lengths)
    return checksums.crc32c(b"".join(widened))


class BundleReader:
    """A bundle's index, from which arrays are read and checked on demand."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self._sources: dict[int, Source] = {}
        with self._reading("its index"):
            index, before = self._index(), None
            # A writer may replace the data between the two. Once it is open, it is ours.
            while index != before:
                self._parse(index)
                self._sources.clear()
                with contextlib.suppress(FileNotFoundError):
                    self._source(0)
                index, before = self._index(), index

    def _index(self) -> bytes:
        with files.opened(_index_path(self.prefix)) as file:
            return file.read()

    def _source(self, shard: int) -> Source:
        if shard not in self._sources:
            source = files.source(_data_path(self.prefix, shard, self.shards))
            self._sources = {n: x for n, x in self._sources.items() if n == 0} | {shard: source}
        return self._sources[shard]

    def _parse(self, index: bytes) -> None:
        table = sorted_table.decode(index)
        header = protos.BundleHeaderProto.FromString(table.pop(_HEADER_KEY, b""))
        if header.num_shards < 1:
            raise DataLossError("it has no header")
        self._entries: dict[str, Any] = {
            key.decode(): protos.BundleEntryProto.FromString(entry)
            for key, entry in table.items()
            if not key.startswith(_SLICE_MARK)
        }
        self.shards: int = header.num_shards
        if header.version.min_consumer > VERSION:
            raise self._unsupported(f"needs version {header.version.min_consumer} of the format")
        if header.endianness:
            raise self._unsupported("is big-endian")

    @contextlib.contextmanager
    def _reading(self, part: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise files.op_error(error, f"Cannot read checkpoint {self.prefix}") from None
        except (DataLossError, DecodeError, ValueError) as error:
            message = f"Checkpoint {self.prefix} is damaged in {part}: {error}."
            raise DataLossError(message) from None

    def _unsupported(self, fact: str) -> OpError:
        return UnimplementedError(f"Checkpoint {self.prefix} {fact}, which Headrace cannot read.")

    def __contains__(self, key: str) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def _entry(self, key: str) -> Any:
        if key not in self._entries:
            raise NotFoundError(f"Key {key} not found in checkpoint {self.prefix}.")
        return self._entries[key]

    def shape(self, key: str) -> list[int]:
        return [dim.size for dim in self._entry(key).shape.dim]

    def dtype(self, key: str) -> DType | None:
        """None for a dtype that only TensorFlow has, such as that of its iterators' state."""
        return _DTYPES.get(self._entry(key).dtype)

    def read(self, key: str) -> np.ndarray:
        """A fresh array."""
        entry, dtype, shape = self._entry(key), self.dtype(key), self.shape(key)
        if dtype is None:
            raise self._unsupported(f"holds {key} with dtype number {entry.dtype}")
        if entry.slices:
            raise self._unsupported(f"holds {key} in slices")
        with self._reading(key):
            if min([entry.offset, entry.size, *shape]) < 0:
                raise DataLossError("a size is negative")
            raw = self._read_bytes(entry)
            if dtype is dtypes.string:
                flat, checksum = _decode_strings(raw.tobytes(), math.prod(shape))
            else:
                flat, checksum = raw.view(dtype.numpy), checksums.crc32c(raw.data)
            if checksums.masked(checksum) != entry.crc32c:
                raise DataLossError("it does not match its checksum")
            if dtype is dtypes.bool_:
                flat = raw != 0  # Machine code relies on a bool being 0 or 1.
            return flat.reshape(shape)

    def _read_bytes(self, entry: Any) -> np.ndarray:
        source = self._source(entry.shard_id)
        if entry.offset + entry.size > source.size():
            raise DataLossError("the data file is cut short")
        raw = np.empty(entry.size, np.uint8)
        source.read_into(entry.offset, raw.data)
        return raw


def _decode_strings(data: bytes, count: int) -> tuple[np.ndarray, int]:
    """The strings and their checksum. Their lengths come first, with a checksum of their own."""
    cursor = Cursor(data)
    lengths = [cursor.varint() for _ in range(count)]
    body_start = cursor.place
    if sum(lengths) != len(data) - body_start - 4:
        raise DataLossError("its strings have the wrong lengths")
    cursor.take(4)
    strings = np.empty(count, object)
    strings[:] = [cursor.take(length) for length in lengths]
    return strings, checksums.crc32c(data[body_start:], _checksum_of_lengths(lengths))
