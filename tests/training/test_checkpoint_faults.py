"""Damaged checkpoints are refused, and interrupted saves do no harm."""

import errno
import itertools
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import headrace as tf
from headrace._src.formats import bundle, protos, snappy, sorted_table

MILL = Path(__file__).parent / "data" / "mill"


def state(value):
    return tf.train.Checkpoint(numbers=tf.Variable([value] * 3), text=tf.Variable(str(value)))


def value_of(checkpoint):
    value = int(checkpoint.text.numpy())
    assert checkpoint.numbers.numpy().tolist() == [value] * 3
    return value


def restored(path):
    checkpoint = state(0)
    checkpoint.restore(path).assert_existing_objects_matched()
    return value_of(checkpoint)


def damaged(content, rng):
    place = rng.randrange(len(content))
    patch = rng.choice([bytes([content[place] ^ 1 << rng.randrange(8)]), b"\xff" * 9, b""])
    return rng.choice([content[:place], content[:place] + patch + content[place + 1 :]])


def assert_whole_or_refused(path):
    checkpoint = state(0)
    try:
        checkpoint.restore(path)
    except tf.errors.OpError as error:
        assert path in str(error)
        assert value_of(checkpoint) == 0
        return False
    return checkpoint


@pytest.mark.parametrize("suffix", [".index", ".data-00000-of-00001"])
def test_damaged_file_is_refused_by_name(tmp_path, suffix):
    path, rng = state(7).save(tmp_path / "run"), random.Random(0)
    file = Path(path + suffix)
    content = file.read_bytes()
    for _ in range(300):
        file.write_bytes(damaged(content, rng))
        checkpoint = assert_whole_or_refused(path)
        assert not checkpoint or value_of(checkpoint) == 7  # The footer has unused padding.


def test_nonsense_under_good_checksums_is_refused_by_name(tmp_path):
    path, rng = state(7).save(tmp_path / "run"), random.Random(1)
    index = Path(path + ".index")
    table = sorted_table.decode(index.read_bytes())
    reader = bundle.BundleReader(path)
    arrays = {key: reader.read(key) for key in reader}
    refusals = 0
    for _ in range(200):
        key = rng.choice(list(table))
        index.write_bytes(sorted_table.encode(table | {key: damaged(table[key], rng)}))
        refusals += not assert_whole_or_refused(path)
    for _ in range(60):
        graph = damaged(arrays["_CHECKPOINTABLE_OBJECT_GRAPH"][()], rng)
        bundle.write(path, arrays | {"_CHECKPOINTABLE_OBJECT_GRAPH": np.array(graph, object)})
        refusals += not assert_whole_or_refused(path)
    assert refusals > 200


def test_later_version_is_refused(tmp_path):
    path = state(7).save(tmp_path / "run")
    header = protos.BundleHeaderProto(num_shards=1, version={"min_consumer": 2})
    Path(path + ".index").write_bytes(sorted_table.encode({b"": header.SerializeToString()}))
    with pytest.raises(tf.errors.UnimplementedError, match="version 2"):
        restored(path)


def test_damaged_list_of_checkpoints_is_not_taken_for_none(tmp_path):
    shutil.copytree(MILL, tmp_path, dirs_exist_ok=True)
    (tmp_path / "checkpoint").write_bytes(b'model_checkpoint_path: "ck')
    with pytest.raises(tf.errors.DataLossError, match="list of checkpoints"):
        tf.train.latest_checkpoint(tmp_path)


def test_snappy_copies_may_overlap_and_are_checked():
    assert snappy.decompress(b"\x0c\x04ab\x0d\x02\x0a\x09\x00") == b"ababababaaba"
    for block in (b"\x09\x04ab\x0d\x03", b"\x03\x04ab", b"\x02\xf4\xff\xff"):
        with pytest.raises(tf.errors.DataLossError):
            snappy.decompress(block)


def before_each_step(monkeypatch, action):
    """Calls `action` before everything that changes, or commits, what is on the disk."""

    def wrapped(original):
        def call(*arguments):
            action(original.__name__)
            return original(*arguments)

        return call

    for name in ("fsync", "replace", "link", "remove"):
        monkeypatch.setattr(os, name, wrapped(getattr(os, name)))


def saver(directory, number):
    checkpoint = state(1)
    manager = tf.train.CheckpointManager(checkpoint, directory, max_to_keep=1)
    manager.save(1)
    checkpoint.numbers.assign([2] * 3)
    checkpoint.text.assign("2")
    return lambda: manager.save(number)


@pytest.mark.parametrize("number", [1, 2], ids=["same_prefix", "new_prefix"])
def test_kill_at_any_point_leaves_a_whole_checkpoint(tmp_path, monkeypatch, number):
    live, copies = tmp_path / "live", []
    save = saver(live, number)
    with monkeypatch.context() as patch:
        before_each_step(
            patch, lambda _: copies.append(shutil.copytree(live, tmp_path / str(len(copies))))
        )
        save()
    values = [restored(tf.train.latest_checkpoint(copy)) for copy in copies]
    assert values == sorted(values) and set(values) == {1, 2}
    for copy in copies:  # Saving again clears away what the killed save left.
        assert restored(state(3).write(copy / "ckpt-1")) == 3
        left = sorted(file.suffix for file in copy.glob("ckpt-1*"))
        assert left == [".data-00000-of-00001", ".index"]


@pytest.mark.parametrize("number", [1, 2], ids=["same_prefix", "new_prefix"])
def test_full_disk_at_any_point_leaves_a_whole_checkpoint(tmp_path, monkeypatch, number):
    for room in itertools.count():
        directory, steps = tmp_path / str(room), []
        save = saver(directory, number)

        def fill(name, steps=steps, room=room):
            steps.append(name)
            if len(steps) > room and name != "remove":
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch:
            before_each_step(patch, fill)
            try:
                save()
                break
            except tf.errors.ResourceExhaustedError as error:
                assert str(directory) in str(error)
        assert restored(tf.train.latest_checkpoint(directory)) in (1, 2)
        assert not list(directory.glob("*.tmp-*"))
    assert room > 3 and restored(tf.train.latest_checkpoint(directory)) == 2
