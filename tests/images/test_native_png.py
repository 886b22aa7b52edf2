"""The PNG decoder in machine code: on files made here, and against Pillow's on damaged ones."""

import struct
import zlib

import numpy as np
import pytest

import headrace as tf
from headrace._src.prims.codecs import png


def chunk(kind, content):
    checksum = struct.pack(">I", zlib.crc32(kind + content))
    return struct.pack(">I", len(content)) + kind + content + checksum


def filtered(pixels, methods):
    wide = np.pad(pixels.astype(int), [(1, 0), (1, 0), (0, 0)])
    left, above, corner = wide[1:, :-1], wide[:-1, 1:], wide[:-1, :-1]
    neighbours = np.stack([left, above, corner])
    nearest = np.abs(left + above - corner - neighbours).argmin(0)
    guesses = [0 * left, left, above, (left + above) // 2, np.choose(nearest, neighbours)]
    rows = ((pixels[n] - guesses[m][n]).astype(np.uint8) for n, m in enumerate(methods))
    return b"".join(bytes([m]) + row.tobytes() for m, row in zip(methods, rows, strict=True))


def random_image(rng, longest):
    """Pixels, and their compressed stream."""
    shape = (*rng.integers(1, longest, 2), rng.integers(1, 5))
    pixels = (rng.geometric(rng.choice([0.02, 0.4, 0.97]), shape) % 256).astype(np.uint8)
    strategy = rng.choice([zlib.Z_DEFAULT_STRATEGY, zlib.Z_FIXED, zlib.Z_HUFFMAN_ONLY, zlib.Z_RLE])
    squeezer = zlib.compressobj(
        rng.choice([0, 1, 6, 9]), memLevel=rng.integers(1, 10), strategy=strategy
    )
    rows = filtered(pixels, rng.integers(0, 5, len(pixels)).tolist())
    return pixels, squeezer.compress(rows) + squeezer.flush()


def file_of(shape, stream):
    header = struct.pack(">IIBBBBB", shape[1], shape[0], 8, (0, 4, 2, 6)[shape[2] - 1], 0, 0, 0)
    parts = [(b"IHDR", header), (b"tEXt", b"a\0b"), (b"IDAT", stream[:5]), (b"IDAT", stream[5:])]
    return png.SIGNATURE + b"".join(chunk(*part) for part in [*parts, (b"IEND", b"")])


def decoder(channels):
    specs = [tf.TensorSpec([], tf.string)]
    return tf.function(lambda data: tf.io.decode_png(data, channels), input_signature=specs)


@pytest.mark.parametrize("channels", [0, 3, 4])
def test_usual_files_need_no_python(channels, monkeypatch):
    rng, decode = np.random.default_rng(channels), decoder(channels)
    monkeypatch.delattr(png, "decode")
    for _ in range(60):
        pixels, stream = random_image(rng, 150)
        own = pixels.shape[-1]
        colours = pixels[..., [0, 1, 2] if own > 2 else [0, 0, 0]]
        alpha = np.full_like(pixels[..., :1], 255) if own % 2 else pixels[..., -1:]
        wanted = np.concatenate([colours, alpha], -1)[..., :channels] if channels else pixels
        np.testing.assert_array_equal(decode(file_of(pixels.shape, stream)), wanted)


def test_missing_rows_are_an_error():
    rows = filtered(np.ones((3, 5, 3), np.uint8), [0, 0])
    for decode in (tf.io.decode_png, decoder(0)):
        with pytest.raises(tf.errors.InvalidArgumentError, match="its pixels are damaged"):
            decode(file_of((3, 5, 3), zlib.compress(rows)))


@pytest.mark.parametrize("shape", [(1, 1), (2, 5), (5, 2), (11, 9)], ids=str)
def test_an_interlaced_file_needs_all_its_passes(shape):
    def decoded(rows):
        header = struct.pack(">IIBBBBB", *shape[::-1], 8, 0, 0, 0, 1)
        parts = [(b"IHDR", header), (b"IDAT", zlib.compress(b"".join(rows))), (b"IEND", b"")]
        return tf.io.decode_png(png.SIGNATURE + b"".join(chunk(*part) for part in parts))

    x = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    passes = [x[::8, ::8], x[::8, 4::8], x[4::8, ::4], x[::4, 2::4], x[2::4, ::2], x[::2, 1::2]]
    rows = [b"\0" + row.tobytes() for each in [*passes, x[1::2]] for row in each if row.size]
    np.testing.assert_array_equal(decoded(rows)[..., 0], x)
    with pytest.raises(tf.errors.InvalidArgumentError):
        decoded(rows[:-1])


def test_damaged_files_fare_as_eagerly():
    def outcome(decode, data):
        try:
            return decode(data).numpy().tolist()
        except tf.errors.InvalidArgumentError as error:
            return str(error).splitlines()[0]

    def damaged(data):
        data, place = bytearray(data), min(rng.geometric(0.02), len(data)) - 1
        data[place] ^= 1 << rng.integers(8)
        return bytes(data[: place if rng.random() < 0.1 else None])

    rng, decode = np.random.default_rng(0), decoder(0)
    for number in range(1500):
        pixels, stream = random_image(rng, 20)
        data = (
            damaged(file_of(pixels.shape, stream))
            if number % 4 == 0
            else file_of(pixels.shape, damaged(stream))
        )
        assert outcome(decode, data) == outcome(tf.io.decode_png, data)
