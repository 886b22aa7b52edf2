"""The file of a stored dataset: a header, chunks of elements, an outline in JSON, and a trailer.

The header is `MAGIC` and the version. The trailer is the outline's length and CRC-32, and `MAGIC`.
The outline lists each chunk's size, CRC-32, number of elements and shard. A chunk is some vectors,
each its length as an int64 and then its content. That of strings is their lengths and their bytes.
Numbers are little-endian.
"""

from __future__ import annotations

import contextlib
import fcntl
import glob
import itertools
import json
import os
import struct
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DataLossError, OpError, UnimplementedError
from headrace._src.formats import files
from headrace._src.formats.storage.interface import TEMPORARY

MAGIC, VERSION = b"HRDATA\r\n", 1
SUFFIX = ".hrdata"
_HEADER, _TRAILER, _LENGTH = struct.Struct("<8sI"), struct.Struct("<QI8s"), struct.Struct("<q")


class Chunk(NamedTuple):
    size: int
    checksum: int
    elements: int
    shard: int


def _encoded(vectors: Sequence[np.ndarray]) -> bytes:
    pieces: list[Any] = []
    for vector in vectors:
        pieces.append(_LENGTH.pack(len(vector)))
        if vector.dtype.hasobject:
            strings = vector.tolist()
            pieces += [np.fromiter(map(len, strings), np.int64, len(strings)), b"".join(strings)]
        else:
            pieces.append(np.ascontiguousarray(vector).view(np.uint8))
    return b"".join(pieces)


def _decoded(content: bytes, kinds: Sequence[DType]) -> list[np.ndarray]:
    vectors, place = [], 0
    for dtype in kinds:
        (count,) = _LENGTH.unpack_from(content, place)
        stored = np.int64 if dtype is dtypes.string else dtype.numpy
        if count < 0:
            raise ValueError("a negative length")
        vector = np.frombuffer(content, stored, count, place + _LENGTH.size)
        place += _LENGTH.size + vector.nbytes
        if dtype is dtypes.string:
            bounds = [place, *(place + vector.cumsum()).tolist()]
            strings = map(content.__getitem__, map(slice, bounds, bounds[1:]))
            vector, place = np.fromiter(strings, object, count), bounds[-1]
        vectors.append(vector.view(np.uint8) != 0 if dtype is dtypes.bool_ else vector)
    if place != len(content):
        raise ValueError("its vectors do not fill it")
    return vectors


def _remove_abandoned(path: str) -> None:
    """Those that a killed process left. A live writer locks its file before it writes anything."""
    for name in glob.glob(glob.escape(path + TEMPORARY) + "*"):
        with contextlib.suppress(OSError), open(name, "rb") as file:
            if os.fstat(file.fileno()).st_size:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                os.remove(name)


class Writer:
    """The file appears, whole, at `finish`. A writer that fails or is dropped leaves nothing.

    It belongs to the process that made it: in a forked child, it writes nothing.
    """

    failure: OpError | None = None

    def __init__(self, path: str, facts: Callable[[], dict[str, Any]], level: int) -> None:
        """`facts` gives entries for the outline, at the end."""
        self._path, self._facts, self._level = path, facts, level
        self._chunks: list[Chunk] = []
        self._closing, self._process = contextlib.ExitStack(), os.getpid()
        if not files.is_url(path):
            _remove_abandoned(path)
        with files.op_errors(f"Could not write {path}"):
            self._file = self._closing.enter_context(files.replacing(path))
        with contextlib.suppress(OSError):  # Not every file system has locks.
            fcntl.flock(self._file, fcntl.LOCK_EX)
        self._write(_HEADER.pack(MAGIC, VERSION))

    def _write(self, content: bytes) -> None:
        if self._file.closed or self._process != os.getpid():
            return
        with files.op_errors(f"Could not write {self._path}"), self._closing as closing:
            self._file.write(content)
            self._file.flush()  # Or a forked child would write it again.
            self._closing = closing.pop_all()

    def add(self, vectors: Sequence[np.ndarray], elements: int, shard: int) -> None:
        content = _encoded(vectors)
        content = zlib.compress(content, self._level) if self._level else content
        self._chunks.append(Chunk(len(content), zlib.crc32(content), elements, shard))
        self._write(content)

    def finish(self) -> None:
        if self._process != os.getpid():
            return
        outline = self._facts() | {"compressed": bool(self._level), "chunks": self._chunks}
        text = json.dumps(outline, separators=(",", ":")).encode()
        self._write(text + _TRAILER.pack(len(text), zlib.crc32(text), MAGIC))
        with files.op_errors(f"Could not write {self._path}"):
            self._closing.close()


class ChunkReader:
    """Keeps the file open, so that another may take its name meanwhile.

    `identity` is the outline's checksum, which depends on every chunk.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        with files.op_errors(f"Could not read {path}"):
            self._source = files.source(path)
            size = self._source.size()
        if size < _HEADER.size + _TRAILER.size:
            raise self.damaged("it is too short", size)
        magic, version = _HEADER.unpack(self._read(0, _HEADER.size))
        if magic != MAGIC:
            raise self.damaged("it does not start as a stored dataset does", 0)
        if version != VERSION:
            raise UnimplementedError(
                f"{path} has version {version}; this Headrace reads {VERSION}."
            )
        end = size - _TRAILER.size
        length, self.identity, magic = _TRAILER.unpack(self._read(end, _TRAILER.size))
        if magic != MAGIC or length > end - _HEADER.size:
            raise self.damaged("its end is missing", end)
        self._read_outline(end - length, length)

    def _read_outline(self, offset: int, length: int) -> None:
        text = self._read(offset, length, self.identity)
        try:
            self.outline: dict[str, Any] = json.loads(text)
            self.chunks = [Chunk(*map(int, chunk)) for chunk in self.outline["chunks"]]
            sizes = [chunk.size for chunk in self.chunks]
            self._offsets = list(itertools.accumulate(sizes, initial=_HEADER.size))
            is_valid = self._offsets[-1] == offset and min(sizes, default=0) >= 0
        except (LookupError, RecursionError, TypeError, ValueError):
            is_valid = False
        if not is_valid:
            raise self.damaged("its outline is not valid", offset)

    def damaged(self, why: str, offset: int) -> DataLossError:
        return DataLossError(
            f"{self.path} is damaged at offset {offset}: {why}. Delete it, and write it again."
        )

    def _read(self, offset: int, size: int, checksum: int | None = None) -> bytes:
        with files.op_errors(f"Could not read {self.path}"):
            content = self._source.read(offset, size)
        if len(content) < size:
            raise self.damaged("it ends too soon", offset)
        if checksum not in (None, zlib.crc32(content)):
            raise self.damaged("a checksum does not match", offset)
        return content

    def vectors(self, number: int, kinds: Sequence[DType]) -> list[np.ndarray]:
        chunk, offset = self.chunks[number], self._offsets[number]
        content = self._read(offset, chunk.size, chunk.checksum)
        try:
            is_compressed = self.outline.get("compressed")
            return _decoded(zlib.decompress(content) if is_compressed else content, kinds)
        except (ValueError, struct.error, zlib.error):
            raise self.damaged("a chunk is not valid", offset) from None
