"""CRC-32C, the checksum of TFRecord files and checkpoints."""

from __future__ import annotations

import functools

_POLYNOMIAL = 0x82F63B78
_ALL_ONES = 0xFFFFFFFF
_MASK_DELTA = 0xA282EAD8


@functools.cache
def _table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [(crc >> 1) ^ (_POLYNOMIAL if crc & 1 else 0) for crc in table]
    return table


def crc32c(data: bytes | bytearray | memoryview, start: int = 0) -> int:
    """The checksum of `data`. To go on from earlier bytes, pass their checksum as `start`."""
    table, crc = _table(), start ^ _ALL_ONES
    for byte in data:
        crc = table[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    return crc ^ _ALL_ONES


def masked(crc: int) -> int:
    """A checksum as files hold it, scrambled so that data which contains checksums hashes well."""
    return ((crc >> 15 | crc << 17) + _MASK_DELTA) & _ALL_ONES
