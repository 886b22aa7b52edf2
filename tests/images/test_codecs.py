"""Decoding and encoding, on whole and on damaged files."""

import contextlib
import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

import headrace as tf

RNG = np.random.default_rng(0)
PIXELS = RNG.integers(0, 256, (19, 24, 4), np.uint8)


def saved(format, mode="RGB", **options):
    stream = io.BytesIO()
    image = Image.fromarray(PIXELS)
    (image.quantize(9) if mode == "P" else image.convert(mode)).save(stream, format, **options)
    return stream.getvalue()


def by_pillow(data, mode):
    return np.atleast_3d(Image.open(io.BytesIO(data)).convert(mode))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_png_is_lossless(function, dtype):
    there_and_back = function(lambda x: tf.image.decode_png(tf.image.encode_png(x), dtype=x.dtype))
    for channels in range(1, 5):
        pixels = RNG.integers(0, np.iinfo(dtype).max, (5, 7, channels), dtype)
        np.testing.assert_array_equal(there_and_back(tf.constant(pixels)), pixels)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_every_kind_of_png_decodes_as_pillow_does(mode):
    data = saved("PNG", mode)
    for channels, wanted in ((3, "RGB"), (4, "RGBA")):
        np.testing.assert_array_equal(tf.image.decode_png(data, channels), by_pillow(data, wanted))


def test_pillow_reads_our_png():
    encoded = tf.image.encode_png(np.stack([PIXELS, PIXELS[::-1]]), compression=9).numpy()
    np.testing.assert_array_equal(by_pillow(encoded[1], "RGBA"), PIXELS[::-1])


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg_decodes_as_pillow_does(function, mode):
    data = saved("JPEG", mode)
    found = function(lambda x: tf.image.decode_jpeg(x, 3, dct_method="INTEGER_ACCURATE"))(
        tf.constant(data)
    )
    np.testing.assert_allclose(found, by_pillow(data, "RGB").astype(int), atol=mode == "CMYK")


def test_jpeg_options():
    data = saved("JPEG")
    whole = tf.image.decode_jpeg(data)
    assert tf.image.decode_jpeg(data, channels=1, ratio=4).shape == (5, 6, 1)
    assert tf.image.extract_jpeg_shape(data).numpy().tolist() == [19, 24, 3]
    np.testing.assert_array_equal(
        tf.image.decode_and_crop_jpeg(data, [1, 2, 3, 4]), whole[1:4, 2:6]
    )
    recovered = tf.image.decode_jpeg(data[:-30], try_recover_truncated=True)
    np.testing.assert_array_equal(recovered[:8], by_pillow(data, "RGB")[:8])
    encoded = tf.image.encode_jpeg(whole, density_unit="cm", x_density=7, xmp_metadata="<x/>")
    info = Image.open(io.BytesIO(encoded.numpy())).info
    assert (info["jfif_unit"], info["jfif_density"], info["xmp"]) == (2, (7, 300), b"<x/>")


def test_decode_image_knows_each_format(function):
    frames = {"save_all": True, "append_images": [Image.fromarray(PIXELS[::-1])]}
    decode = function(lambda x: tf.image.decode_image(x, channels=3))
    for format in ("PNG", "JPEG", "BMP"):
        data = saved(format)
        wanted = tf.image.decode_jpeg(data) if format == "JPEG" else by_pillow(data, "RGB")
        np.testing.assert_array_equal(decode(tf.constant(data)), wanted)
    animation = saved("GIF", **frames)
    assert decode(tf.constant(animation)).shape == (2, 19, 24, 3)
    assert tf.image.decode_gif(animation).shape == (2, 19, 24, 3)
    assert tf.image.decode_image(animation, expand_animations=False).shape == (19, 24, 3)


def test_what_decode_image_gives_can_be_resized(function):
    load = function(lambda x: tf.image.resize(tf.image.decode_image(x, dtype=tf.float32), [4, 4]))
    expected = tf.image.resize(PIXELS[..., :3], [4, 4]) / 255
    np.testing.assert_allclose(load(tf.constant(saved("PNG"))), expected, atol=1e-6)


@pytest.mark.parametrize("format", ["PNG", "JPEG", "GIF", "BMP", "WEBP"])
def test_damage_gives_pixels_or_an_invalid_argument_error(format):
    data, rng = saved(format), np.random.default_rng(1)
    for end in rng.integers(0, len(data) - 20, 30):
        with pytest.raises(tf.errors.InvalidArgumentError):
            tf.image.decode_image(data[:end])
    for _ in range(200):
        damaged = bytearray(data)
        damaged[rng.integers(min(len(data), 700))] ^= 1 << rng.integers(8)
        with contextlib.suppress(tf.errors.InvalidArgumentError):
            assert tf.image.decode_image(bytes(damaged), 3).shape[-1] == 3


def test_a_huge_size_is_refused_before_it_is_allocated(function):
    png, jpeg = saved("PNG"), saved("JPEG")
    header = b"IHDR" + struct.pack(">II", 60000, 60000) + png[24:29]
    size = jpeg.index(b"\xff\xc0") + 5
    for data in (
        png[:12] + header + zlib.crc32(header).to_bytes(4) + png[33:],
        jpeg[:size] + struct.pack(">HH", 60000, 60000) + jpeg[size + 4 :],
    ):
        with pytest.raises(tf.errors.InvalidArgumentError, match="3600000000 pixels"):
            function(tf.image.decode_jpeg)(tf.constant(data))


def test_without_pillow_the_error_names_the_extra():
    program = (
        "import sys; sys.modules['PIL'] = None; import headrace as tf;"
        "tf.image.decode_png(tf.image.encode_png(tf.zeros([1, 1, 1], tf.uint8)))"
    )
    failure = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install 'headrace[image]'" in failure.stderr
