"""The usual JPEG files: grey or YCbCr, with 8 bits a sample and Huffman codes (ITU-T T.81).

It declines all others and all that are damaged, which `prims/codecs/jpeg.py` then reads or refuses.
"""

from __future__ import annotations

from headrace._src.kernel.subset import fill_bytes, inline, kernel, null, stack, view
from headrace._src.kernel.types import I16, I32, U8, U16, Bytes, Ptr, Struct
from headrace._src.runtime import blocks, system
from headrace._src.runtime.images import jpeg_blocks, jpeg_pixels, jpeg_scans
from headrace._src.runtime.images.jpeg_frames import BLOCK, SIDE, SLACK, Component, Frame
from headrace._src.runtime.images.jpeg_scans import CODE_SIZE, LONGEST, Scan
from headrace._src.runtime.structs import Block, Context, length_of, payload
from headrace._src.runtime.tiles import ceiling, local

_BASELINE, _PROGRESSIVE, _CODES, _START, _END, _SCAN = 0xC0, 0xC2, 0xC4, 0xD8, 0xD9, 0xDA
_QUANTISERS, _INTERVAL, _FIRST_NOTE, _ADOBE, _LAST_NOTE, _COMMENT = (
    0xDB,
    0xDD,
    0xE0,
    0xEE,
    0xEF,
    0xFE,
)
_TABLES, _MOST_COMPONENTS, _MOST_BLOCKS_IN_A_UNIT = 4, 3, 10
_LONGEST_SIDE, _MOST_SCANS, _LONGEST_SHIFT = 65500, 100, 13
_UNSEEN = 0xFF  # In `missing`.


class _Reader(Struct):
    file: Bytes
    length: int
    place: Ptr[int]
    segment: Bytes  # The content of the last one.
    size: int
    quantisers: Ptr[Bytes]
    codes: Ptr[U16]  # Those for DC, then those for AC.
    known_codes: int  # A bit for each.


@inline
def _pair(data: Bytes) -> int:
    return data[0] << 8 | data[1]


@inline
def _new_reader(file: Block) -> _Reader:
    reader = local(_Reader)
    reader.file, reader.length, reader.place = payload(file), length_of(file), stack(int, 1)
    reader.place[0] = 2
    return reader


@inline
def _new_frame() -> Frame:
    frame = local(Frame)
    frame.components = local(Component, _MOST_COMPONENTS)
    return frame


@kernel
def _next_segment(reader: _Reader) -> int:
    """Gives its marker, or 0."""
    data, left = reader.file + reader.place[0], reader.length - reader.place[0]
    if left < 2 or data[0] != 0xFF:
        return 0
    if data[1] == _END:
        return _END
    if left < 4 or not 2 <= _pair(data + 2) <= left - 2:
        return 0
    reader.segment, reader.size = data + 4, _pair(data + 2) - 2
    reader.place[0] += reader.size + 4
    return data[1]


@inline
def _is_note(marker: int) -> bool:
    return _FIRST_NOTE <= marker <= _LAST_NOTE or marker == _COMMENT


@kernel
def _read_frame(frame: Frame, data: Bytes, size: int) -> bool:
    if size < 6 or data[0] != 8 or data[5] not in (1, 3) or size != 6 + 3 * data[5]:
        return False
    frame.height, frame.width, frame.count = _pair(data + 1), _pair(data + 3), data[5]
    frame.across = frame.down = 1
    unit = 0
    for number in range(frame.count):
        part, facts = frame.components + number, data + (6 + 3 * number)
        part.name, part.quantiser = facts[0], facts[2]
        part.across, part.down = facts[1] >> 4, facts[1] & 15
        if not (0 < part.across <= 4 and 0 < part.down <= 4) or part.quantiser >= _TABLES:
            return False
        frame.across, frame.down = max(frame.across, part.across), max(frame.down, part.down)
        unit += part.across * part.down
    for number in range(frame.count):
        part = frame.components + number
        if frame.across % part.across or frame.down % part.down:
            return False
        part.width = ceiling(frame.width * part.across, frame.across)
        part.height = ceiling(frame.height * part.down, frame.down)
        part.stride = ceiling(frame.width, SIDE * frame.across) * part.across * SIDE
    is_rgb = frame.count == 3 and frame.components.name == ord("R")
    fits = min(frame.height, frame.width) > 0 and max(frame.height, frame.width) <= _LONGEST_SIDE
    return fits and not is_rgb and unit <= _MOST_BLOCKS_IN_A_UNIT


@kernel
def _read_header(file: Block, frame: Frame) -> bool:
    """Up to the first scan."""
    reader, has_frame, is_converted = _new_reader(file), False, True
    if reader.length < 2 or _pair(reader.file) != 0xFF00 | _START:
        return False
    while True:
        marker = _next_segment(reader)
        if _BASELINE <= marker <= _PROGRESSIVE:
            if has_frame or not _read_frame(frame, reader.segment, reader.size):
                return False
            has_frame, frame.is_progressive = True, marker == _PROGRESSIVE
        elif marker == _ADOBE and reader.size >= 12:
            if system.memcmp(reader.segment, view(Bytes, b"Adobe"), 5) == 0:
                is_converted = reader.segment[11] == 1
        elif not _is_note(marker) and marker not in (_CODES, _QUANTISERS, _INTERVAL):
            return marker == _SCAN and has_frame and (is_converted or frame.count == 1)


@kernel
def measure(file: Block, channels: int, most_pixels: int, shape: Ptr[int]) -> bool:
    """Sets the `shape` of the pixels, unless it declines. 0 `channels` are the file's own."""
    frame = _new_frame()
    if channels not in (0, 1, 3) or not _read_header(file, frame):
        return False
    # Every block takes a bit at least.
    if frame.height * frame.width > min(most_pixels, 8 * BLOCK * file.length):
        return False
    shape[0], shape[1], shape[2] = frame.height, frame.width, channels if channels else frame.count
    return True


@kernel
def _read_quantisers(reader: _Reader) -> bool:
    for place in range(0, reader.size, 1 + BLOCK):
        if reader.segment[place] >= _TABLES or place + 1 + BLOCK > reader.size:
            return False
        reader.quantisers[reader.segment[place]] = reader.segment + (place + 1)
    return True


@kernel
def _read_codes(reader: _Reader) -> bool:
    data, left = reader.segment, reader.size
    while left > LONGEST:
        size, number = 1 + LONGEST, (data[0] >> 4) * _TABLES + (data[0] & 15)
        for length in range(1, LONGEST + 1):
            size += data[length]
        if data[0] & ~0x13 or size > left:
            return False
        if not jpeg_scans.build_code(reader.codes + number * CODE_SIZE, data + 1, number < _TABLES):
            return False
        reader.known_codes |= 1 << number
        data, left = data + size, left - size
    return left == 0


@kernel
def _join_scan(reader: _Reader, scan: Scan, part: Component, tables: int) -> bool:
    """False unless the component has its tables, and the scan has its next bits."""
    dc, ac = tables >> 4, _TABLES + (tables & 15)
    needed = int(scan.first == 0 and not scan.refines) << dc | int(scan.last > 0) << ac
    if tables & ~0x33 or needed & ~reader.known_codes or not reader.quantisers[part.quantiser]:
        return False
    part.dc_code, part.ac_code = reader.codes + dc * CODE_SIZE, reader.codes + ac * CODE_SIZE
    if part.missing[0] == _UNSEEN:
        quantiser = reader.quantisers[part.quantiser]
        jpeg_blocks.set_factors(part.factors, quantiser, scan.frame.is_accurate != 0)
    for at in range(scan.first, scan.last + 1):
        if part.missing[at] != (scan.shift + 1 if scan.refines else _UNSEEN):
            return False
        part.missing[at] = scan.shift
    return part.missing[0] != _UNSEEN


@kernel
def _read_scan(reader: _Reader, scan: Scan) -> bool:
    data, frame = reader.segment, scan.frame
    if reader.size < 6 or data[0] > frame.count or reader.size != 4 + 2 * data[0]:
        return False
    scan.count, band = data[0], data + (1 + 2 * data[0])
    scan.first, scan.last, scan.refines, scan.shift = band[0], band[1], band[2] >> 4, band[2] & 15
    is_valid = scan.first == 0 and scan.last == BLOCK - 1 and band[2] == 0
    if frame.is_progressive:
        is_valid = scan.first <= scan.last < (BLOCK if scan.first and scan.count == 1 else 1)
        is_valid = is_valid and scan.refines in (0, scan.shift + 1) and scan.shift <= _LONGEST_SHIFT
    number = 0
    for member in range(scan.count):
        while number < frame.count and (frame.components + number).name != data[1 + 2 * member]:
            number += 1
        if not is_valid or number == frame.count:
            return False
        is_valid = _join_scan(reader, scan, frame.components + number, data[2 + 2 * member])
        scan.members[member], number = number, number + 1
    return is_valid and jpeg_scans.read(scan, reader.file, reader.place, reader.length)


@kernel
def _read_samples(file: Block, frame: Frame, room: Bytes) -> bool:
    reader, scan, scans, is_valid = _new_reader(file), local(Scan), 0, True
    reader.quantisers, reader.codes = stack(Bytes, _TABLES), stack(U16, 2 * _TABLES * CODE_SIZE)
    for number in range(_TABLES):
        reader.quantisers[number] = null(Bytes)
    scan.frame, scan.members, scan.data = frame, stack(int, _MOST_COMPONENTS), room
    reader.known_codes = scan.interval = 0
    marker = _next_segment(reader)
    while is_valid and marker != _END:
        if marker == _SCAN:
            is_valid, scans = scans < _MOST_SCANS and _read_scan(reader, scan), scans + 1
        elif marker == _CODES:
            is_valid = _read_codes(reader)
        elif marker == _QUANTISERS:
            is_valid = _read_quantisers(reader)
        elif marker == _INTERVAL and reader.size == 2:
            scan.interval = _pair(reader.segment)
        else:
            is_valid = _is_note(marker) or (scans == 0 and _BASELINE <= marker <= _PROGRESSIVE)
        marker = _next_segment(reader)
    for number in range(frame.count):
        for at in range(BLOCK):
            is_valid = is_valid and (frame.components + number).missing[at] == 0
        if is_valid and frame.is_progressive:
            jpeg_scans.transform_all(frame, frame.components + number)
    return is_valid


@inline
def _size_of_plane(frame: Frame, part: Component) -> int:
    return ceiling(frame.height, SIDE * frame.down) * part.down * SIDE * part.stride


@kernel
def decode(
    context: Context, file: Block, channels: int, is_accurate: bool, is_smooth: bool, pixels: Bytes
) -> bool:
    """For a file that `measure` has accepted."""
    frame, samples = _new_frame(), 0
    _read_header(file, frame)
    for number in range(frame.count):
        samples += _size_of_plane(frame, frame.components + number)
    frame.is_accurate, planes = is_accurate, samples * (3 if frame.is_progressive else 1)
    rest = max(file.length, frame.count * jpeg_pixels.room_for_a_row(frame)) + SLACK
    room = blocks.allocate(context, planes + rest, 0)
    if not room:
        return False
    fill_bytes(payload(room) + samples, 0, planes - samples)
    factors, missing = stack(I32, _MOST_COMPONENTS * BLOCK), stack(U8, _MOST_COMPONENTS * BLOCK)
    fill_bytes(missing, _UNSEEN, _MOST_COMPONENTS * BLOCK)
    start = 0
    for number in range(frame.count):
        part = frame.components + number
        part.samples = payload(room) + start
        part.coefficients = view(Ptr[I16], payload(room) + samples) + start
        part.factors, part.missing = factors + number * BLOCK, missing + number * BLOCK
        part.is_wanted, start = number < channels, start + _size_of_plane(frame, part)
    is_valid = _read_samples(file, frame, payload(room) + planes)
    if is_valid:
        jpeg_pixels.write(frame, pixels, channels, is_smooth, payload(room) + planes)
    blocks.release(context, room)
    return is_valid
