"""Writes small image and sound files byte by byte, with no codec."""

import struct
import zlib

import numpy as np


def png(width, colour_type, row, **chunks):
    """One row of 8-bit samples. `chunks` go between the header and the pixels."""

    def chunk(kind, body):
        body = kind.encode() + body
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", width, 1, 8, colour_type, 0, 0, 0)
    parts = {"IHDR": header, **chunks, "IDAT": zlib.compress(bytes([0, *row])), "IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*part) for part in parts.items())


def gif(colours, frames, transparent):
    """Frames of one short row each. With codes of 8 bits, a pixel is stored as it is."""
    width = len(frames[0])
    content = b"GIF89a" + struct.pack("<HHBBB", width, 1, 0xF6, 0, 0)
    content += bytes(sum(colours, [])).ljust(384, b"\0")
    for row in frames:
        content += b"\x21\xf9\x04" + struct.pack("<BHBB", 0b101, 10, transparent, 0)
        content += b"," + struct.pack("<HHHHB", 0, 0, width, 1, 0)
        content += bytes([7, width + 2, 128, *row, 129, 0])
    return content + b";"


def bmp(width, bits, row, palette=b""):
    start, row = 54 + len(palette), bytes(row) + bytes(-len(row) % 4)
    header = struct.pack("<IiiHHIIiiII", 40, width, 1, 1, bits, 0, 0, 0, 0, len(palette) // 4, 0)
    return b"BM" + struct.pack("<III", start + len(row), 0, start) + header + palette + row


def wav(rate, channels, samples):
    layout = struct.pack("<IHHIIHH", 16, 1, channels, rate, 2 * channels * rate, 2 * channels, 16)
    sound = np.array(samples, "<i2").tobytes()
    body = b"WAVEfmt " + layout + b"data" + struct.pack("<I", len(sound)) + sound
    return b"RIFF" + struct.pack("<I", len(body)) + body
