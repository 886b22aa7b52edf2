"""CRC-32C, the checksum of TFRecord files and checkpoints."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable

import numpy as np

from headrace._src.runtime.files import crc

_ALL_ONES = 0xFFFFFFFF
# Python needs less time for this many bytes than loading LLVM does.
_FEW_BYTES = 1 << 16

_remainders = functools.cache(crc.remainders)


@functools.cache
def native_crc32c() -> Callable[[bytes | int, int, int], int]:
    """The kernel, which takes bytes or their address, their number, and `start`."""
    from headrace._src.kernel import jit

    number = ctypes.c_int64
    return ctypes.PYFUNCTYPE(number, ctypes.c_void_p, number, number)(jit.address_of(crc.crc32c))


def crc32c(data: bytes | bytearray | memoryview, start: int = 0) -> int:
    """The checksum of `data`. To go on from earlier bytes, pass their checksum as `start`."""
    if len(data) > _FEW_BYTES:
        array = np.frombuffer(data, np.uint8)
        return native_crc32c()(array.ctypes.data, array.size, start)
    table, value = _remainders(), start ^ _ALL_ONES
    for byte in data:
        value = table[(value ^ byte) & 0xFF] ^ (value >> 8)
    return value ^ _ALL_ONES


def masked(value: int) -> int:
    """A checksum as files hold it, scrambled so that data which contains checksums hashes well."""
    return ((value >> 15 | value << 17) + crc.MASK_DELTA) & _ALL_ONES
