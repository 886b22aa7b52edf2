"""Reading and writing the small integers of binary formats, with every read checked."""

from __future__ import annotations

from headrace._src.core.errors import DataLossError


def varint(number: int) -> bytes:
    """A non-negative integer in seven bits a byte, lowest first."""
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def fixed32(number: int) -> bytes:
    return number.to_bytes(4, "little")


class Cursor:
    """A place in some bytes. Reading past their end raises DataLossError."""

    def __init__(self, data: bytes, place: int = 0) -> None:
        self._data = data
        self.place = place

    @property
    def at_end(self) -> bool:
        return self.place >= len(self._data)

    def take(self, count: int) -> bytes:
        start, self.place = self.place, self.place + count
        if self.place > len(self._data):
            raise DataLossError("it ends too early")
        return self._data[start : self.place]

    def fixed(self, width: int) -> int:
        return int.from_bytes(self.take(width), "little")

    def varint(self) -> int:
        number = 0
        for shift in range(0, 64, 7):
            byte = self.fixed(1)
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
        raise DataLossError("an integer in it is too long")
