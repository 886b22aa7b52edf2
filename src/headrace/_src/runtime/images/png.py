"""The usual PNG files: 8 bits a sample, with no palette, interlacing or transparent colour.

It declines all others and all that are damaged, which `prims/codecs/png.py` then reads or refuses.
"""

from __future__ import annotations

import array

from headrace._src.kernel.subset import (
    copy_bytes,
    fill_bytes,
    inline,
    kernel,
    load_lanes,
    store_lanes,
    table,
    view,
)
from headrace._src.kernel.types import U8, U32, Bytes, Ptr
from headrace._src.runtime import blocks
from headrace._src.runtime.files.crc import remainders
from headrace._src.runtime.images.inflate import SLACK, big_endian, inflate
from headrace._src.runtime.structs import Block, Context, length_of, payload

_SIGNATURE = int.from_bytes(b"\x89PNG\r\n\x1a\n", "little")
_IHDR, _PLTE, _TRNS, _IDAT, _IEND = map(
    int.from_bytes, (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
)
_SAMPLES = bytes([1, 0, 3, 0, 2, 0, 4]).ljust(256, b"\0")  # By colour type.
_SHORTEST_FILE, _BEST_DEFLATE_RATIO = 45, 1032


def _crc_tables() -> bytes:
    """What a byte adds to the checksum with 0 to 7 others after it."""
    tables = list(remainders(0xEDB88320))
    for place in range(7 * 256):
        tables.append(tables[place] >> 8 ^ tables[tables[place] & 0xFF])
    return array.array("I", tables).tobytes()


@kernel
def _crc32(data: Bytes, length: int) -> int:
    added, crc = table(_crc_tables(), U32), 0xFFFFFFFF
    for place in range(length >> 3):
        word, crc = view(Ptr[int], data)[place] ^ crc, 0
        for byte in (0, 1, 2, 3, 4, 5, 6, 7):
            crc ^= added[256 * (7 - byte) + (word >> 8 * byte & 0xFF)]
    for place in range(length & -8, length):
        crc = added[(crc ^ data[place]) & 0xFF] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


@kernel
def measure(file: Block, channels: int, most_pixels: int, shape: Ptr[int]) -> bool:
    """Sets the `shape` of the pixels, which are none if it declines. 0 `channels` are its own."""
    shape[0], shape[1], shape[2], data = 0, 0, channels, payload(file)
    if length_of(file) < _SHORTEST_FILE or view(Ptr[int], data)[0] != _SIGNATURE:
        return False
    width, height, own = big_endian(data + 16), big_endian(data + 20), table(_SAMPLES, U8)[data[25]]
    if big_endian(data + 8) != 13 or big_endian(data + 12) != _IHDR or data[24] != 8 or own == 0:
        return False
    if data[26] | data[27] | data[28] != 0 or (own >= 3 and 0 < channels < 3):
        return False
    if width == 0 or height == 0 or height > most_pixels // width:
        return False
    if height * width * own > _BEST_DEFLATE_RATIO * file.length:
        return False
    shape[0], shape[1], shape[2] = height, width, channels if channels else own
    return True


@kernel
def _join_chunks(data: Bytes, length: int, stream: Bytes) -> int:
    """Gives the length of the compressed pixels, or 0."""
    place, count = 8, 0
    while place + 12 <= length:
        size, kind = big_endian(data + place), big_endian(data + place + 4)
        if kind == _IEND:
            return count
        if place + 12 + size > length or kind == _TRNS or (kind == _IHDR and place > 8):
            return 0
        if kind in (_IHDR, _PLTE, _IDAT):
            if _crc32(data + place + 4, size + 4) != big_endian(data + (place + 8 + size)):
                return 0
        if kind == _IDAT:
            copy_bytes(stream + count, data + place + 8, size)
            count += size
        place += 12 + size
    return 0


@inline
def _paeth(left: int, above: int, corner: int) -> int:
    to_left, to_above, to_corner = (
        abs(above - corner),
        abs(left - corner),
        abs(left + above - 2 * corner),
    )
    nearer = (to_above <= to_corner).select(above, corner)  # type: ignore[attr-defined]
    return (to_left <= min(to_above, to_corner)).select(left, nearer)  # type: ignore


@kernel
def _unfilter(row: Bytes, above: Bytes, length: int, step: int, method: int) -> None:
    if method == 1:
        for at in range(step, length):
            row[at] += row[at - step]
    elif method == 2:
        for at in range(0, length & -16, 16):
            store_lanes(row + at, load_lanes(row + at, 16) + load_lanes(above + at, 16))
        for at in range(length & -16, length):
            row[at] += above[at]
    elif method == 3:
        for at in range(step):
            row[at] += above[at] >> 1
        for at in range(step, length):
            row[at] += row[at - step] + above[at] >> 1
    elif method == 4:
        for at in range(step):
            row[at] += above[at]
        for at in range(step, length):
            row[at] += _paeth(row[at - step], above[at], above[at - step])


@kernel
def _copy_row(target: Bytes, row: Bytes, width: int, own: int, channels: int) -> None:
    if own == channels:
        copy_bytes(target, row, width * own)
        return
    colour_step = 1 if own >= 3 else 0
    for _ in range(width):
        target[0] = row[0]
        if channels >= 3:
            target[1], target[2] = row[colour_step], row[2 * colour_step]
        if channels & 1 == 0:
            target[channels - 1] = 255 if own & 1 else row[own - 1]
        target, row = target + channels, row + own


@kernel
def decode(context: Context, file: Block, shape: Ptr[int], pixels: Bytes) -> bool:
    """For a file that `measure` has accepted."""
    own = table(_SAMPLES, U8)[payload(file)[25]]
    line = 1 + shape[1] * own
    room = blocks.allocate(context, file.length + (shape[0] + 1) * line + 2 * SLACK, 0)
    if not room:
        return False
    stream, rows = payload(room), payload(room) + (file.length + SLACK + line)
    count = _join_chunks(payload(file), file.length, stream)
    fill_bytes(stream + count, 0, SLACK)
    fill_bytes(rows - line, 0, line)
    is_valid = inflate(stream, count, rows, shape[0] * line)
    for number in range(shape[0] if is_valid else 0):
        row = rows + number * line
        is_valid = is_valid and row[0] <= 4
        _unfilter(row + 1, row + (1 - line), line - 1, own, row[0])
        _copy_row(pixels + number * shape[1] * shape[2], row + 1, shape[1], own, shape[2])
    blocks.release(context, room)
    return is_valid
