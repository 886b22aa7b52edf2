"""The bytes of a saved state: a header, an outline in JSON, and the arrays' contents.

The header is `MAGIC`, the version, the CRC-32 of all that follows it, and the outline's length.
Numbers are little-endian. An array of strings is their lengths, as int64, and then their bytes.
"""

from __future__ import annotations

import json
import math
import struct
import zlib
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DataLossError, UnimplementedError

MAGIC, VERSION = b"HRSTATE\0", 2
_HEADER = struct.Struct("<8sIIQ")


def damaged(why: str) -> DataLossError:
    return DataLossError(f"The saved state is damaged: {why}.")


class Packer:
    def __init__(self) -> None:
        self._content = bytearray()

    def add(self, array: np.ndarray, dtype: DType) -> int:
        """Appends an array of numbers or strings, and gives its offset."""
        offset = len(self._content)
        if dtype is dtypes.string:
            self._content += np.array([len(text) for text in array.flat], np.int64).tobytes()
            self._content += b"".join(array.flat)
        else:
            self._content += array.tobytes()
        return offset

    def finish(self, outline: dict[str, Any]) -> bytes:
        text = json.dumps(outline, separators=(",", ":")).encode()
        checksum = zlib.crc32(self._content, zlib.crc32(text))
        return b"".join([_HEADER.pack(MAGIC, VERSION, checksum, len(text)), text, self._content])


class Unpacker:
    def __init__(self, state: bytes) -> None:
        if len(state) < _HEADER.size or not state.startswith(MAGIC):
            raise DataLossError("These bytes are not the saved state of an iterator or dataset.")
        _, version, checksum, length = _HEADER.unpack_from(state)
        if not 1 <= version <= VERSION:
            raise UnimplementedError(
                f"The saved state has version {version}, and this Headrace reads up to {VERSION}."
            )
        body = memoryview(state)[_HEADER.size :]
        if length > len(body) or zlib.crc32(body) != checksum:
            raise damaged("its checksum does not match")
        self.version: int = version
        self.outline = json.loads(bytes(body[:length]))
        self._content = body[length:]
        self._unread = len(self._content)  # So that overlapping arrays cannot fill the memory.

    def _take(self, offset: int, size: int) -> memoryview:
        self._unread -= size
        if offset < 0 or self._unread < 0 or offset + size > len(self._content):
            raise damaged("an array lies outside it")
        return self._content[offset : offset + size]

    def array(self, offset: int, dtype: DType, shape: tuple[int, ...]) -> np.ndarray:
        count = math.prod(shape)
        if dtype is not dtypes.string:
            raw = np.frombuffer(self._take(offset, count * dtype.size), np.uint8)
            return (raw != 0 if dtype is dtypes.bool_ else raw.copy().view(dtype.numpy)).reshape(
                shape
            )
        lengths = np.frombuffer(self._take(offset, 8 * count), np.uint64).tolist()
        offset += 8 * count
        strings = np.empty(count, object)
        for place, length in enumerate(lengths):
            strings[place] = bytes(self._take(offset, length))
            offset += length
        return strings.reshape(shape)
