"""Finds features in `Example` and `SequenceExample` messages, and decodes their values.

A *span* is three ints: the number of a record, and where a message starts and ends in it. That of
a feature which the record lacks is empty, and starts at ABSENT. These kernels are called as
`prims.parsing` describes.
"""

from __future__ import annotations

from headrace._src.kernel.subset import copy_bytes, inline, kernel, stack, view
from headrace._src.kernel.types import Bytes, Ptr
from headrace._src.runtime import blocks, system
from headrace._src.runtime.files import wire
from headrace._src.runtime.files.wire import BROKEN, read_field, tag_of
from headrace._src.runtime.structs import Block, Context, length_of, payload
from headrace._src.runtime.text.pieces import DONE, NO_MEMORY, Strings

SPAN = 3
ABSENT = -1
BYTES, FLOATS, INTEGERS = 1, 2, 3  # The fields of a Feature.
MALFORMED, WRONG_TYPE, WRONG_COUNT, MISSING = -3, -4, -5, -6
_SPREAD = 0x9E3779B97F4A7C15


def key_index(keys: list[bytes]) -> list[int]:
    """A hash table for `locate_features`. A slot is a key's hash, and its number plus one."""
    size = 4 << len(keys).bit_length()
    slots = [0] * (2 * size)
    for number, key in enumerate(keys):
        mixed = len(key) << 56
        for start in range(0, len(key), 8):
            mixed = (mixed ^ int.from_bytes(key[start : start + 8], "little")) * _SPREAD % 2**64
        probe = mixed >> 40
        while slots[2 * (probe % size) + 1]:
            probe += 1
        slots[2 * (probe % size)] = mixed - (mixed >> 63 << 64)
        slots[2 * (probe % size) + 1] = number + 1
    return slots


@inline
def _hash(key: Bytes, length: int, readable: int) -> int:
    """No two keys of under 8 bytes have the same hash."""
    mixed = length << 56
    for start in range(0, length, 8):
        word, count = 0, min(length - start, 8)
        if start + 8 <= readable:
            word = view(Ptr[int], key + start)[0] & ~(-256 << (8 * count - 8))
        else:
            for place in range(count):
                word |= key[start + place] << (8 * place)
        mixed = (mixed ^ word) * _SPREAD
    return mixed


@inline
def _number_of(
    key: Bytes, length: int, readable: int, keys: Strings, index: Ptr[int], index_size: int
) -> int:
    mixed = _hash(key, length, readable)
    probe = mixed >> 40
    while True:
        slot = index + ((2 * probe) & (index_size - 1))
        if not slot[1]:
            return ABSENT
        if slot[0] == mixed:
            known = keys[slot[1] - 1]
            if length_of(known) == length:
                if length < 8 or system.memcmp(key, payload(known), length) == 0:
                    return slot[1] - 1
        probe += 1


@inline
def _read_entry(data: Bytes, at: int, end: int, entry: Ptr[int]) -> bool:
    """`entry` gets the two ends of a map entry's key, then those of its value."""
    span: Ptr[int] = stack(int, 2)
    entry[0] = entry[1] = entry[2] = entry[3] = 0
    while at < end:
        tag = read_field(data, at, end, span)
        if tag == tag_of(1):
            entry[0], entry[1] = span[0], span[1]
        elif tag == tag_of(2):
            entry[2], entry[3] = span[0], span[1]
        elif tag == BROKEN:
            return False
        at = span[1]
    return True


@kernel
def locate_features(
    context: Context,
    spans: Ptr[int],
    fault: Ptr[int],
    records: Strings,
    count: int,
    keys: Strings,
    key_count: int,
    index: Ptr[int],
    index_size: int,
    map_tag: int,
) -> int:
    """The spans of each key, in each record's map of `map_tag`. A key's last entry counts."""
    span: Ptr[int] = stack(int, 2)
    entry: Ptr[int] = stack(int, 4)
    for row in range(count):
        fault[0] = row
        for number in range(key_count):
            found = spans + SPAN * (number * count + row)
            found[0], found[1], found[2] = row, ABSENT, ABSENT
        data, length, at = payload(records[row]), length_of(records[row]), 0
        while at < length:
            tag = read_field(data, at, length, span)
            if tag == BROKEN:
                return MALFORMED
            inside, at = span[0], span[1]
            while tag == map_tag and inside < at:
                inner = read_field(data, inside, at, span)
                inside = span[1]
                if inner != tag_of(1):
                    if inner == BROKEN:
                        return MALFORMED
                    continue
                if not _read_entry(data, span[0], inside, entry):
                    return MALFORMED
                key, size = data + entry[0], entry[1] - entry[0]
                number = _number_of(key, size, length - entry[0], keys, index, index_size)
                if number != ABSENT:
                    found = spans + SPAN * (number * count + row)
                    found[1], found[2] = entry[2], entry[3]
    return DONE


@inline
def _read_run(
    context: Context, kind: int, record: Block, at: int, end: int, out: Bytes, count: int, room: int
) -> int:
    """Adds the values of one field to the `count` so far."""
    data = payload(record)
    if kind == FLOATS:
        if (end - at) & 3:
            return MALFORMED
        if count + ((end - at) >> 2) <= room:
            copy_bytes(out + 4 * count, data + at, end - at)
        return count + ((end - at) >> 2)
    if kind == BYTES:
        if count < room:
            view(Strings, out)[count] = blocks.new_string(context, data + at, end - at)
            if not view(Strings, out)[count]:
                return NO_MEMORY
        return count + 1
    value: Ptr[int] = stack(int, 1)
    while at < end:
        at = wire.read_varint_quickly(data, at, end, record.length, value)
        if at == BROKEN:
            return MALFORMED
        if count < room:
            view(Ptr[int], out)[count] = value[0]
        count += 1
    return count


@kernel
def read_values(
    context: Context, kind: int, record: Block, at: int, end: int, out: Bytes, room: int
) -> int:
    """Writes up to `room` values of a Feature. Gives how many it has, MISSING, or a fault."""
    span: Ptr[int] = stack(int, 2)
    data, count = payload(record), MISSING
    unpacked = tag_of(1, wire.FIXED32) if kind == FLOATS else tag_of(1, wire.VARINT)
    while at < end:
        tag = read_field(data, at, end, span)
        if tag == BROKEN:
            return MALFORMED
        inside, at = span[0], span[1]
        if tag != tag_of(kind):
            if tag in (tag_of(BYTES), tag_of(FLOATS), tag_of(INTEGERS)):
                return WRONG_TYPE
            continue
        count = max(count, 0)
        while inside < at:
            tag = read_field(data, inside, at, span)
            if tag == BROKEN:
                return MALFORMED
            inside = span[1]
            if tag == tag_of(1) or (tag == unpacked and kind != BYTES):
                count = _read_run(context, kind, record, span[0], inside, out, count, room)
                if count < 0:
                    return count
    return count


@inline
def value_size(kind: int) -> int:
    return 4 if kind == FLOATS else 8


@kernel
def decode_fixed(
    context: Context,
    out: Bytes,
    fault: Ptr[int],
    records: Strings,
    record_count: int,
    spans: Ptr[int],
    span_words: int,
    kind: int,
    size: int,
    run: int,
    default: Bytes,
    default_size: int,
) -> int:
    """`size` values for each span, of features that have a `run` of spans each.

    `default` has `size` values for each feature. If it is empty, they are required.
    """
    for start in range(0, span_words, SPAN):
        span = spans + start
        found = read_values(context, kind, records[span[0]], span[1], span[2], out, size)
        if found == MISSING and (default_size or not size):
            own = default + start // (SPAN * run) * size * value_size(kind)
            copy_bytes(out, own, size * value_size(kind))
            for place in range(size if kind == BYTES else 0):
                blocks.retain(view(Strings, out)[place])
        elif found != size:
            fault[0], fault[1], fault[2] = span[0], max(found, 0), start // (SPAN * run)
            is_there = found >= 0 or (found == MISSING and span[1] != ABSENT)
            return WRONG_COUNT if is_there else found
        out += size * value_size(kind)
    return DONE
