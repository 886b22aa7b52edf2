"""Files that other programs write. The expected pixels are those that TensorFlow gives."""

import pytest
from media_files import bmp, gif, png

import headrace as tf


def flat(image):
    return image.numpy().ravel().tolist()


COLOURS = [255, 0, 0, 0, 255, 0, 0, 0, 255, 200, 100, 50, 9, 9, 9, 3, 40, 7]


@pytest.mark.parametrize(
    ("chunks", "grey"),
    [
        ({"sRGB": b"\0", "gAMA": (100_000).to_bytes(4)}, [147, 200, 95, 137, 9, 28]),
        ({"gAMA": (70_000).to_bytes(4)}, [109, 176, 56, 129, 9, 28]),
        ({"gAMA": (220_000).to_bytes(4)}, [18, 79, 2, 119, 9, 20]),
        ({"gAMA": (97_000).to_bytes(4)}, [76, 149, 29, 124, 9, 25]),
        ({"gAMA": bytes(4)}, [76, 149, 29, 124, 9, 25]),
    ],
)
def test_grey_is_mixed_in_linear_light(chunks, grey):
    for content in (
        png(6, 2, COLOURS, **chunks),
        png(6, 3, range(6), **chunks, PLTE=bytes(COLOURS)),
    ):
        assert flat(tf.io.decode_png(content, channels=1)) == grey
        assert flat(tf.io.decode_png(content, channels=3)) == COLOURS


def test_a_damaged_optional_chunk_is_passed_over():
    content = png(1, 3, [0], PLTE=bytes([7, 8, 9]), tRNS=b"\0").replace(b"tRNS\0", b"tRNS\1")
    assert flat(tf.io.decode_png(content)) == [7, 8, 9]


def test_a_transparent_pixel_shows_the_last_frame_or_black():
    content = gif([[255, 255, 255], [200, 0, 0], [0, 9, 0]], [[0, 1, 2], [1, 1, 0]], transparent=1)
    assert flat(tf.io.decode_gif(content)[..., 1]) == [255, 0, 9, 255, 0, 255]


def test_a_bmp_of_32_bits_has_four_channels():
    content = bmp(2, 32, [30, 20, 10, 128, 3, 2, 1, 255])
    assert flat(tf.io.decode_bmp(content)) == [10, 20, 30, 128, 1, 2, 3, 255]
    assert flat(tf.io.decode_bmp(content, channels=3)) == [10, 20, 30, 1, 2, 3]


def test_a_jpeg_with_a_comment_of_length_zero():
    data = tf.io.encode_jpeg(tf.zeros([8, 8, 3], tf.uint8)).numpy()
    assert tf.io.decode_jpeg(data[:20] + b"\xff\xfe\0\0" + data[20:]).shape == [8, 8, 3]


@pytest.mark.parametrize(
    "decode", ["io.decode_png", "image.extract_jpeg_shape", "audio.decode_wav"]
)
def test_a_failed_decode_names_its_file(tmp_path, decode):
    namespace, name = decode.split(".")
    decode = getattr(getattr(tf, namespace), name)
    for stem in "ab":
        (tmp_path / f"{stem}.bin").write_text(f"not {stem}")
    names = tf.data.Dataset.list_files(str(tmp_path / "*.bin"), shuffle=False)
    with pytest.raises(tf.errors.InvalidArgumentError, match="a.bin: "):
        list(names.map(tf.io.read_file).batch(2).unbatch().map(decode))
    with pytest.raises(tf.errors.InvalidArgumentError, match="b.bin: "):
        decode(tf.io.read_file(tmp_path / "b.bin"))
    with pytest.raises(tf.errors.InvalidArgumentError) as raised:
        decode(b"from no file")
    assert ".bin" not in str(raised.value)


@pytest.mark.parametrize(
    "decode",
    [lambda x: tf.io.parse_tensor(x, tf.float32), lambda x: tf.io.decode_compressed(x, "GZIP")],
)
def test_a_failed_decode_of_other_data_names_its_file(tmp_path, decode):
    (tmp_path / "odd.bin").write_bytes(b"\xff\xff not that")
    names = tf.data.Dataset.list_files(str(tmp_path / "*.bin"))
    with pytest.raises(tf.errors.OpError, match="odd.bin: "):
        list(names.map(tf.io.read_file).map(decode))
