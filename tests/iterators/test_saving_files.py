"""Stages that read files open them again at the saved place."""

import gzip
import itertools

import pytest
from iterators.support import heavy_noise, rest

import headrace as tf

LINES = [f"{number},{'x' * (number % 700)}" for number in range(3000)]


def text(folder):
    (folder / "rows.gz").write_bytes(gzip.compress("\n".join(LINES).encode()))
    return lambda: tf.data.TextLineDataset(str(folder / "rows.gz"), "GZIP")


def shards(folder):
    for shard in range(3):
        with tf.io.TFRecordWriter(str(folder / f"{shard}.tfrecord")) as writer:
            for line in LINES[shard::3]:
                writer.write(line.encode())
    pattern = str(folder / "*.tfrecord")
    return lambda: tf.data.Dataset.list_files(pattern).interleave(tf.data.TFRecordDataset, 2, 7)


def saved(folder):
    tf.data.Dataset.from_tensor_slices(LINES).save(str(folder / "saved"))
    return lambda: tf.data.Dataset.load(str(folder / "saved"))


@pytest.mark.parametrize("write", [text, shards, saved])
def test_a_reader_behind_workers_goes_on_from_the_saved_place(write, tmp_path):
    def start():
        batches = lines().repeat(2).batch(400)
        return iter(batches.map(lambda batch: (batch, heavy_noise(0)), 2).prefetch(1))

    lines = write(tmp_path)
    original, other = start(), start()
    rest(itertools.islice(original, 2))
    other.set_state(original.get_state())
    expected = rest(original)
    assert len(expected) == 13
    assert rest(other) == expected
