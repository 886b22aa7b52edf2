"""The JPEG decoder in machine code, against Pillow's. The op rows hold TensorFlow's defaults."""

import io

import numpy as np
import pytest
from PIL import Image

import headrace as tf
from headrace._src.prims.codecs import jpeg


def random_file(rng, longest):
    shape = (*rng.integers(1, rng.choice([6, longest]), 2), 3)
    pixels = 128 + rng.normal(0, rng.choice([1, 8, 20]), shape).cumsum(1).clip(-100, 100)
    image, stream = Image.fromarray(pixels.astype(np.uint8)), io.BytesIO()
    image.convert(rng.choice(["L", "RGB", "RGB"])).save(
        stream,
        "JPEG",
        quality=int(rng.choice([30, 75, 100])),
        subsampling=int(rng.integers(3)),
        progressive=rng.random() < 0.4,
        optimize=rng.random() < 0.5,
        restart_marker_blocks=int(rng.choice([0, 0, 1, 3])),
    )
    return stream.getvalue()


def by_pillow(data, mode, is_fast=False):
    image = Image.new(mode, Image.open(io.BytesIO(data)).size)
    image.frombytes(data, "jpeg", mode, "", 1, is_fast)
    return np.atleast_3d(image)


@pytest.mark.parametrize(("channels", "is_fast"), [(3, False), (1, False), (3, True)])
def test_usual_files_need_no_pillow(function, channels, is_fast, monkeypatch):
    monkeypatch.delattr(jpeg, "decode")
    how = {"fancy_upscaling": False} if is_fast else {"dct_method": "INTEGER_ACCURATE"}
    rng, decode = (
        np.random.default_rng(0),
        function(lambda x: tf.io.decode_jpeg(x, channels, **how)),
    )
    for _ in range(100):
        data = random_file(rng, 70)
        wanted = by_pillow(data, "L" if channels == 1 else "RGB", is_fast)
        np.testing.assert_array_equal(decode(tf.constant(data)), wanted)


@pytest.mark.parametrize(("sampling", "size"), [(0x12, (37, 21)), (0x41, (23, 93))])
def test_rarer_ways_to_sample_colour(sampling, size, monkeypatch):
    """Pillow cannot write them, so a file with as many blocks in a unit gets another header."""
    monkeypatch.delattr(jpeg, "decode")
    pixels, stream = np.random.default_rng(0).integers(99, 200, (48, 48, 3), np.uint8), io.BytesIO()
    is_tall = sampling == 0x12
    Image.fromarray(pixels[:24] if is_tall else pixels).save(
        stream, "JPEG", subsampling=2 - is_tall
    )
    data = bytearray(stream.getvalue())
    frame = data.index(b"\xff\xc0")
    data[frame + 6], data[frame + 8], data[frame + 11] = *size, sampling
    found = tf.io.decode_jpeg(bytes(data), dct_method="INTEGER_ACCURATE")
    np.testing.assert_array_equal(found, by_pillow(bytes(data), "RGB"))


def test_damaged_files_are_refused_as_pillow_refuses_them():
    rng, refused = np.random.default_rng(0), 0
    for _ in range(1500):
        data = bytearray(random_file(rng, 30))
        for place in rng.integers(3, len(data), rng.integers(1, 4)):
            data[place] = rng.choice([0, 0xFF, data[place] ^ 1 << rng.integers(8)])
        data = bytes(data[: place if rng.random() < 0.1 else None])
        try:
            shape = jpeg.decode(data, 3, jpeg.Options()).shape
        except tf.errors.InvalidArgumentError:
            refused += 1
            with pytest.raises(tf.errors.InvalidArgumentError):
                tf.io.decode_jpeg(data, 3)
        else:
            assert tf.io.decode_jpeg(data, 3).shape == shape
    assert 100 < refused < 1400
