"""CRC-32C, by the CPU's own instruction where it has one."""

from __future__ import annotations

import array
from typing import Any

from headrace._src.kernel.subset import inline, intrinsic, kernel, table, view
from headrace._src.kernel.types import U8, U32, Bytes, Ptr, kind_of

_POLYNOMIAL = 0x82F63B78
_ALL_ONES = 0xFFFFFFFF
MASK_DELTA = 0xA282EAD8


def remainders(polynomial: int = _POLYNOMIAL) -> array.array[int]:
    """What each byte adds to a checksum."""
    crcs = list(range(256))
    for _ in range(8):
        crcs = [(crc >> 1) ^ (polynomial if crc & 1 else 0) for crc in crcs]
    return array.array("I", crcs)


@intrinsic
def _has_instruction(code: Any) -> bool:
    return bool(code.target.has("sse4.2") or code.target.has("crc"))


@intrinsic
def _step(code: Any, crc: Any, bits: Any, is_word: bool) -> Any:
    if code.target.has("sse4.2"):
        name = "x86.sse42.crc32." + ("64.64" if is_word else "32.8")
        kinds = (int, int) if is_word else (U32, U8)
    else:
        name = "aarch64.crc32c" + ("x" if is_word else "b")
        kinds = (U32, int if is_word else U32)
    operands = [crc.to(kinds[0]), bits.to(kinds[1])]
    return code.call_intrinsic(name, kind_of(kinds[0]), operands, []).to(int)


@kernel
def crc32c(data: Bytes, length: int, start: int) -> int:
    """To go on from earlier bytes, pass their checksum as `start`."""
    crc = start ^ _ALL_ONES
    if _has_instruction():
        for place in range(length >> 3):
            crc = _step(crc, view(Ptr[int], data)[place], True)
        for place in range(length & -8, length):
            crc = _step(crc, data[place], False)
    else:
        added = table(remainders().tobytes(), U32)
        for place in range(length):
            crc = added[(crc ^ data[place]) & 0xFF] ^ (crc >> 8)
    return crc ^ _ALL_ONES


@inline
def masked_crc(data: Bytes, length: int) -> int:
    """The checksum as files hold it."""
    crc = crc32c(data, length, 0)
    return ((crc >> 15 | crc << 17) + MASK_DELTA) & _ALL_ONES
