import collections
import gc
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
from elements import fails_at, plain

import headrace as tf
from headrace._src.data.disk import stages

Dataset, R = tf.data.Dataset, tf.data.Dataset.range
SAMPLES = Path(__file__).parent / "samples"
Pair = collections.namedtuple("Pair", "left right")


def every_kind():
    """What `samples/saved` holds, as version 1 wrote it."""
    dense = {"half": tf.constant([1.5, 2, 3], tf.bfloat16), "flag": [True, False, True], "no": None}
    words = tf.ragged.constant([[["a", ""], []], [], [["é"]]])
    return Dataset.from_tensor_slices(
        Pair(dense, (words, tf.sparse.from_dense([[0, 1], [0, 0], [2, 3]])))
    )


def large(count):
    """Three elements fill a chunk."""
    return R(count).map(lambda x: tf.fill([50_000], x))


def firsts(rows):
    return [int(row[0]) for row in rows]


@pytest.fixture
def chunk_reads(monkeypatch):
    reads, vectors = [], stages.ChunkReader.vectors
    monkeypatch.setattr(stages.ChunkReader, "vectors", lambda *a: reads.append(1) or vectors(*a))
    return reads


def test_every_kind_of_element_comes_back_and_so_does_the_first_version(tmp_path):
    original = every_kind()
    original.save(tmp_path / "new", compression="GZIP")
    for folder in (tmp_path / "new", SAMPLES / "saved"):
        loaded = Dataset.load(folder)
        assert (plain(loaded), len(loaded)) == (plain(original), 3)
        assert loaded.element_spec.left == original.element_spec.left
    assert type(Dataset.load(tmp_path / "new", original.element_spec).element_spec) is Pair
    with pytest.raises(tf.errors.InvalidArgumentError, match="has elements of"):
        Dataset.load(tmp_path / "new", tf.TensorSpec([]))


def test_save_and_load_in_one_function_call_python_once_a_chunk(function, tmp_path, chunk_reads):
    @function
    def total(path, count):
        R(count).save(path)
        loaded = Dataset.load(path, tf.TensorSpec([], tf.int64))
        return loaded.reduce(np.int64(0), tf.add), loaded.cardinality()

    for count in (100_000, 0):
        result = total(tf.constant(str(tmp_path)), tf.constant(count))
        assert plain(result) == (sum(range(count)), count)
    assert len(chunk_reads) == 3


def test_shards_and_unknown_ranks(tmp_path):
    R(7).save(tmp_path, shard_func=lambda x: x % 2)
    assert plain(Dataset.load(tmp_path)) == list(range(7))
    in_turn = Dataset.load(tmp_path, reader_func=lambda shards: shards.flat_map(lambda x: x))
    assert plain(in_turn) == [0, 2, 4, 6, 1, 3, 5]
    Dataset.from_generator(lambda: [1, [[2, 3]]], tf.int32).save(tmp_path)
    assert plain(Dataset.load(tmp_path)) == [1, [[2, 3]]]
    with pytest.raises(tf.errors.FailedPreconditionError, match="written again"):
        plain(in_turn)


def test_failed_save_leaves_the_earlier_one(tmp_path):
    R(2).save(tmp_path)
    with pytest.raises(tf.errors.InvalidArgumentError):
        R(9).map(fails_at(5)).save(tmp_path)
    gc.collect()
    assert plain(Dataset.load(tmp_path)) == [0, 1]
    assert os.listdir(tmp_path) == ["dataset.hrdata"]
    with pytest.raises(tf.errors.NotFoundError):
        Dataset.load(tmp_path / "nothing")


def test_any_cut_or_changed_byte_is_noticed(tmp_path):
    R(3).save(tmp_path)
    file = tmp_path / "dataset.hrdata"
    whole = file.read_bytes()
    for place in range(0, len(whole), 3):
        for damaged in (
            whole[:place],
            whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :],
        ):
            file.write_bytes(damaged)
            with pytest.raises(
                (tf.errors.DataLossError, tf.errors.UnimplementedError), match="hrdata"
            ):
                plain(Dataset.load(tmp_path))


def test_file_cache_is_read_by_the_same_pipeline_only(function, tmp_path):
    loads = tf.Variable(0)

    @function
    def total(values, factor, prefix):
        rows = Dataset.from_tensor_slices(values).map(
            lambda x: (loads.assign_add(1), x * factor)[1]
        )
        return rows.cache(prefix).repeat(2).reduce(0, tf.add)

    prefix, values = tf.constant(str(tmp_path / "cache")), tf.constant([1, 2])
    with warnings.catch_warnings(action="error"):
        assert [int(total(values, 3, prefix)) for _ in range(2)] == [18, 18]
        assert loads.numpy() == 2
        assert int(total(values, 3, tf.constant(""))) == 18
    with pytest.warns(tf.data.StaleCacheWarning, match="another pipeline"):
        assert int(total(values + 1, 3, prefix)) == 30
    with pytest.warns(tf.data.StaleCacheWarning, match="another pipeline"):
        assert int(total(values + 1, 4, prefix)) == 40


def test_fingerprint_sees_python_code_and_seeds_but_not_counters():
    calls = []

    def generated(values):
        def generate():
            calls.append(1)
            yield from values

        return Dataset.from_generator(generate, tf.int32)

    def scaled(factor):
        return R(3).map(lambda x: tf.numpy_function(lambda y: y * factor, [x], tf.int64))

    def marks():
        datasets = [generated([1]), generated([2]), scaled(2), scaled(3), R(3), R(4)]
        datasets += [R(3).shuffle(3, seed) for seed in (None, 1, 2)]
        datasets += [R(3).flat_map(lambda x, n=n: R(n)) for n in (1, 2)]
        return [int(dataset.fingerprint()) for dataset in datasets]

    before = marks()
    calls.append(1)
    assert marks() == before
    assert len(set(before)) == len(before)


def test_killed_writer_leaves_no_cache_and_another_process_reads_a_whole_one(tmp_path):
    program = f"""
import os, sys
import headrace as tf
def note(x):
    print("made", flush=True)
    return x
rows = tf.data.Dataset.range(3).flat_map(lambda x: tf.data.Dataset.range(x, 3)).shuffle(2)
rows = rows.map(lambda x: tf.numpy_function(note, [x], tf.int64)).cache({str(tmp_path / "c")!r})
for row in rows:
    if sys.argv[1] == "die":
        os._exit(0)
"""

    def run(mode):
        command = [sys.executable, "-W", "error::UserWarning", "-c", program, mode]
        return subprocess.run(command, capture_output=True, check=True).stdout.count(b"made")

    assert [run("die"), run("all"), run("all")] == [1, 6, 0]
    assert os.listdir(tmp_path) == ["c.hrdata"]


def test_two_writers_and_a_damaged_cache(tmp_path):
    cached = large(7).cache(tmp_path / "c")
    assert [(int(a[0]), int(b[0])) for a, b in zip(cached, cached, strict=True)] == [
        (n, n) for n in range(7)
    ]
    assert os.listdir(tmp_path) == ["c.hrdata"]
    os.truncate(tmp_path / "c.hrdata", 2_000_000)
    with pytest.warns(tf.data.StaleCacheWarning, match="damaged"):
        assert firsts(cached) == list(range(7))
    with pytest.raises(tf.errors.NotFoundError):
        firsts(large(1).cache(tmp_path / "no" / "c"))


def test_file_cache_resumes_while_writing_and_while_reading(tmp_path, chunk_reads):
    for expected_reads in (0, 5):
        first, resumed = (iter(large(8).cache(tmp_path / "c")) for _ in range(2))
        assert firsts([next(first), next(first)]) == [0, 1]
        resumed.set_state(first.get_state())
        assert firsts(resumed) == firsts(first) == list(range(2, 8))
        assert len(chunk_reads) == expected_reads


def test_snapshots_of_different_pipelines_live_side_by_side(tmp_path, chunk_reads):
    for _ in range(2):
        assert [plain(R(n).snapshot(tmp_path / "s")) for n in (2, 3)] == [[0, 1], [0, 1, 2]]
    assert len(chunk_reads) == len(os.listdir(tmp_path / "s")) == 2
    sharded = R(4).snapshot(tmp_path, None, lambda s: s.flat_map(lambda x: x), lambda x: x % 2)
    assert plain(sharded) == [0, 2, 1, 3]


def test_a_cache_of_a_file_that_has_changed_is_read_with_a_warning(tmp_path):
    source = tmp_path / "lines.txt"

    def lines():
        cached = tf.data.TextLineDataset(source).cache(str(tmp_path / "cache"))
        return list(cached.as_numpy_iterator())

    source.write_text("mill")
    assert lines() == lines() == [b"mill"]
    source.write_text("sluice")
    with pytest.warns(tf.data.StaleCacheWarning, match=r"lines\.txt has changed"):
        assert lines() == [b"mill"]
    source.unlink()
    assert lines() == [b"mill"]
