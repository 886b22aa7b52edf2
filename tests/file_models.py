"""Slow and plain readers of the file formats, for the native ones to agree with."""

import os
import re
import struct

import numpy as np

import headrace as tf

# The property tests run this many times their usual number of cases.
ROUNDS = int(os.environ.get("HEADRACE_FUZZ_ROUNDS", "1"))


def damaged(rng, data, alphabet=bytes(range(256))):
    """`data` with a few bytes changed, dropped, added or cut off."""
    data = bytearray(data)
    for _ in range(rng.randrange(3)):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 1, 1, 1, 3, len(data)])] = rng.choices(
            alphabet, k=rng.choice([0, 1, 1, 2])
        )
    return bytes(data)


def outcomes(dataset):
    """Every element, with each error in its place."""
    iterator, found = dataset.as_numpy_iterator(), []
    while True:
        try:
            found.append(next(iterator))
        except StopIteration:
            return found
        except tf.errors.OpError as error:
            found.append(error)


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def frame(record, length=None):
    head = struct.pack("<Q", len(record) if length is None else length)
    return head + masked_crc(head) + record + masked_crc(record)


def tfrecords(data):
    """Each record, or the offset of a damaged one."""
    at = 0
    while at < len(data):
        end = at + 16 + int.from_bytes(data[at : at + 8], "little")
        if masked_crc(data[at : at + 8]) != data[at + 8 : at + 12] or end > len(data):
            yield at
            return
        record = data[at + 12 : end - 4]
        yield record if masked_crc(record) == data[end - 4 : end] else at
        at = end


def csv_rows(data):
    """Each row's line and fields. The fields are None if its quotes are wrong."""
    line = start = 1
    fields, state, is_sound, raw = [b""], "start", True, b""
    for piece in re.findall(rb"\r\n|.", data, re.DOTALL):
        if state == "quoted":
            line += piece.endswith(b"\n")
            state = "closed" if piece == b'"' else state
            fields[-1] += b"" if piece == b'"' else piece
        elif piece in (b"\n", b"\r", b"\r\n"):
            if raw.strip(b" \t"):
                yield start, fields if is_sound else None
            line = start = line + 1
            fields, state, is_sound, raw = [b""], "start", True, b""
            continue
        elif piece == b",":
            fields, state = [*fields, b""], "start"
        elif piece == b'"' and state != "plain":
            fields[-1] += piece if state == "closed" else b""
            state = "quoted"
        else:
            is_sound &= piece != b'"' and state != "closed"
            fields[-1] += piece
            state = "plain"
        raw += piece
    if raw.strip(b" \t"):
        yield start, fields if is_sound and state != "quoted" else None


def _varint(data, at):
    for size in range(1, min(10, len(data) - at) + 1):
        if data[at + size - 1] < 0x80:
            digits = enumerate(data[at : at + size])
            number = sum((byte & 0x7F) << 7 * place for place, byte in digits)
            return (number + 2**63) % 2**64 - 2**63, at + size
    raise ValueError("varint")


def _fields(data):
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        size = {1: 8, 5: 4}.get(tag & 7, -1)
        if tag & 7 == 0:
            size = _varint(data, at)[1] - at
        elif tag & 7 == 2:
            size, at = _varint(data, at)
        if not 8 <= tag < 2**32 or not 0 <= size <= len(data) - at:
            raise ValueError("field")
        yield tag >> 3, tag & 7, data[at : at + size]
        at += size


def messages(data, number):
    return [value for found, wire, value in _fields(data) if (found, wire) == (number, 2)]


def feature_map(record, number=1):
    entries = [entry for each in messages(record, number) for entry in messages(each, 1)]
    return {[b"", *messages(x, 1)][-1]: [b"", *messages(x, 2)][-1] for x in entries}


def feature_values(feature, dtype):
    """The values of a Feature, or None if it has no list. Raises ValueError for damage."""
    kind, unpacked = {tf.string: (1, 2), tf.float32: (2, 5), tf.int64: (3, 0)}[dtype]
    if any(messages(feature, other) for other in {1, 2, 3} - {kind}):
        raise ValueError("dtype")
    lists, values = messages(feature, kind), []
    for number, wire, run in (field for each in lists for field in _fields(each)):
        if number != 1 or wire not in (2, unpacked):
            continue
        at = 0
        while dtype is tf.int64 and at < len(run):
            value, at = _varint(run, at)
            values.append(value)
        if dtype is not tf.int64:
            values += [run] if dtype is tf.string else np.frombuffer(run, "<u4").tolist()
    return values if lists else None
