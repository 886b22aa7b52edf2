"""The sorted table of byte strings, as in LevelDB, that is a checkpoint's index.

A file is data blocks, an unused block of metadata, a block that lists the data blocks, and a footer
that points to those two. In a block, each key gives only what it adds to the key before it.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping

from headrace._src.core.errors import DataLossError
from headrace._src.formats import checksums, snappy
from headrace._src.formats.cursor import Cursor, fixed32, varint

_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER_SIZE = 48
_PLAIN, _SNAPPY = b"\0", b"\1"
_KEYS_PER_RESTART = 16  # A restart is a whole key, from which a search can begin.
_KEYS_PER_BLOCK = 1024

_Pairs = list[tuple[bytes, bytes]]


def encode(table: Mapping[bytes, bytes]) -> bytes:
    """A table's file."""
    file = bytearray()

    def append(pairs: _Pairs) -> bytes:
        block = _encode_block(pairs)
        location = varint(len(file)) + varint(len(block))
        file.extend(block + _PLAIN + fixed32(checksums.masked(checksums.crc32c(block + _PLAIN))))
        return location

    pairs = sorted(table.items())
    blocks = [pairs[at : at + _KEYS_PER_BLOCK] for at in range(0, len(pairs), _KEYS_PER_BLOCK)]
    by_last_key = [(block[-1][0], append(block)) for block in blocks]
    footer = append([]) + append(by_last_key)
    return bytes(file) + footer.ljust(_FOOTER_SIZE - len(_MAGIC), b"\0") + _MAGIC


def _encode_block(pairs: _Pairs) -> bytes:
    block = bytearray()
    restarts = [0]
    previous = b""
    for count, (key, value) in enumerate(pairs):
        if count and count % _KEYS_PER_RESTART == 0:
            restarts.append(len(block))
            previous = b""
        shared = len(os.path.commonprefix([previous, key]))
        block += varint(shared) + varint(len(key) - shared) + varint(len(value))
        block += key[shared:] + value
        previous = key
    return bytes(block) + b"".join(map(fixed32, [*restarts, len(restarts)]))


def decode(file: bytes) -> dict[bytes, bytes]:
    """The table in a file. Raises DataLossError, with the reason as a clause, if it is damaged."""
    if len(file) < _FOOTER_SIZE or not file.endswith(_MAGIC):
        raise DataLossError("it is cut short, or is not an index")
    footer = Cursor(file[-_FOOTER_SIZE:])
    _read_block(file, footer)  # The metadata is only checked.
    table: dict[bytes, bytes] = {}
    for _, location in _decode_block(_read_block(file, footer)):
        table.update(_decode_block(_read_block(file, Cursor(location))))
    return table


def _read_block(file: bytes, location: Cursor) -> bytes:
    cursor = Cursor(file, location.varint())
    block, compression = cursor.take(location.varint()), cursor.take(1)
    if cursor.fixed(4) != checksums.masked(checksums.crc32c(block + compression)):
        raise DataLossError("a block does not match its checksum")
    if compression not in (_PLAIN, _SNAPPY):
        raise DataLossError("a block is compressed in an unknown way")
    return snappy.decompress(block) if compression == _SNAPPY else block


def _decode_block(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    restarts = int.from_bytes(block[-4:], "little")
    end = len(block) - 4 * (restarts + 1)
    if end < 0:
        raise DataLossError("a block is too short")
    cursor = Cursor(block[:end])
    key = b""
    while not cursor.at_end:
        shared, added, size = cursor.varint(), cursor.varint(), cursor.varint()
        if shared > len(key):
            raise DataLossError("a key in it is malformed")
        key = key[:shared] + cursor.take(added)
        yield key, cursor.take(size)
