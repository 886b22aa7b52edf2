"""How pipelines are split. The shards run in this process, so no cluster is needed."""

import random
import subprocess
import sys

import numpy as np
import pytest

import headrace as tf
from headrace._src.data.ray.shares import Share

Dataset = tf.data.Dataset


def shards_of(dataset, count=3, **options):
    job = dataset.apply(tf.ray.distribute(count, **options))._stage.job
    return [Dataset(job.shard(shard, job.splitter(cuts_arrays=True))) for shard in range(count)]


def listed(dataset):
    return [np.asarray(x).tolist() for x in dataset.as_numpy_iterator()]


def in_turn(shards):
    lists = [listed(shard) for shard in shards]
    return [own[n] for n in range(max(map(len, lists))) for own in lists if n < len(own)]


@pytest.mark.parametrize(
    "build",
    [
        lambda: Dataset.range(3, 100, 3).map(lambda x: x * x).batch(4).prefetch(2),
        lambda: Dataset.from_tensor_slices(np.arange(50)).skip(7).batch(3, True).take(11),
        lambda: Dataset.range(60).batch(2).skip(4).shard(3, 1).cache(),
        lambda: Dataset.range(10, 30).enumerate(5),
        lambda: Dataset.range(4).repeat().take(11),
        lambda: Dataset.range(2),
    ],
)
def test_shards_of_a_pipeline_that_keeps_places_give_its_order(build):
    whole = listed(build())
    assert in_turn(shards_of(build())) == whole
    assert len(build().apply(tf.ray.distribute(3))) == len(whole)


@pytest.mark.parametrize(
    "build",
    [
        lambda: Dataset.range(20).filter(lambda x: x % 3 > 0).shuffle(5).repeat(2),
        lambda: Dataset.range(7).flat_map(Dataset.range).concatenate(Dataset.range(50, 55)),
        lambda: Dataset.sample_from_datasets([Dataset.range(9), Dataset.range(20, 24)]),
        lambda: Dataset.range(9).window(3, 1, drop_remainder=True).flat_map(lambda w: w.batch(3)),
    ],
)
def test_each_element_is_in_one_shard(build):
    assert sorted(in_turn(shards_of(build()))) == sorted(listed(build()))


def test_a_share_counts_and_finds_its_places():
    rng = random.Random(0)
    for _ in range(300):
        shards, count = rng.randint(1, 5), rng.randint(0, 60)
        share = Share(shards, rng.randrange(shards), rng.randint(1, 4))
        share = share.with_more_before(rng.randint(0, 30)).times(rng.randint(1, 3))
        places = [share.place_of(share.passed + rank) for rank in range(share.among(count))]
        assert places == [place for place in range(count) if share.has(place)]


def write_files(folder, count):
    paths = [folder / f"{number}.txt" for number in range(count)]
    for number, path in enumerate(paths):
        path.write_text("".join(f"{number}-{line}\n" for line in range(4)))
    return paths


def test_a_shard_opens_only_its_own_files(tmp_path):
    paths = write_files(tmp_path, 3)
    listing = Dataset.list_files(str(tmp_path / "*.txt"))
    datasets = tf.data.TextLineDataset(paths), listing.interleave(tf.data.TextLineDataset)
    shards = [shards_of(dataset)[1] for dataset in datasets]
    paths[0].unlink()
    paths[2].unlink()
    assert [listed(shard) for shard in shards] == [[b"1-0", b"1-1", b"1-2", b"1-3"]] * 2


def test_too_few_files_are_split_by_record(tmp_path):
    lines = tf.data.TextLineDataset(write_files(tmp_path, 1))
    assert [listed(shard) for shard in shards_of(lines)] == [[b"0-0", b"0-3"], [b"0-1"], [b"0-2"]]


def test_a_saved_dataset_is_split(tmp_path):
    Dataset.range(10).save(tmp_path)
    assert sorted(in_turn(shards_of(Dataset.load(tmp_path)))) == list(range(10))


def test_repeated_work_is_warned_of_and_its_error_belongs_to_one_shard():
    checked = Dataset.range(6).map(lambda x: 60 // (x - 1)).filter(lambda x: x != 0)
    with pytest.warns(tf.ray.SplitWarning, match=r"checked\.take"):
        shards = shards_of(checked.take(5))
    assert [listed(shards[0]), listed(shards[2])] == [[-60, 20], [30]]
    with pytest.raises(tf.errors.InvalidArgumentError):
        listed(shards[1])


def test_a_dataset_from_a_compiled_function_is_sifted_unless_it_has_state():
    evens = tf.function(lambda: Dataset.range(5).map(lambda x: 2 * x))
    with pytest.warns(tf.ray.SplitWarning):
        assert in_turn(shards_of(evens())) == [0, 2, 4, 6, 8]
    with pytest.raises(ValueError, match="hidden"):
        shards_of(tf.function(lambda: Dataset.range(5).shuffle(5))())


def in_python(x):
    return tf.numpy_function(lambda value: value, [x], tf.int64)


def test_a_pipeline_that_cannot_be_split_says_why_with_its_line(tmp_path):
    numbers, count = Dataset.range(9), tf.Variable(0, dtype=tf.int64)
    cases = {
        "from_generator": Dataset.from_generator(list, tf.int64),
        "scan": numbers.scan(np.int64(0), lambda total, x: (total + x, total)),
        "unique": numbers.unique(),
        "take_while": numbers.take_while(lambda x: x < 3),
        "cache": numbers.cache(tmp_path / "cache"),
        "assign_add": numbers.map(lambda x: count.assign_add(x)),
        "window": numbers.window(2),
        "skip": numbers.map(in_python).shuffle(3).skip(1),
        "distribute": numbers.apply(tf.ray.distribute(2)),
    }
    for name, dataset in cases.items():
        with pytest.raises(ValueError, match=rf"cannot be split.*\n  test_splitting.py.*{name}\("):
            dataset.apply(tf.ray.distribute(2))


def test_consumers_must_agree_on_a_shuffle_that_decides_their_shares():
    share = tf.ray.distribute(1, num_consumers=2, consumer_index=0)
    with pytest.raises(ValueError, match="would not agree"):
        Dataset.range(9).shuffle(9).take(4).apply(share)
    assert len(Dataset.range(9).shuffle(9, 1, False).take(4).apply(share)) == 2


def test_a_pipeline_of_staged_values_is_refused():
    @tf.function
    def build(count):
        return Dataset.range(count).apply(tf.ray.distribute(2))

    with pytest.raises(ValueError, match="outside the compiled function"):
        build(tf.constant(3, tf.int64))


@pytest.mark.parametrize(
    "arguments",
    [
        {"workers": 0},
        {"workers": 2.0},
        {"workers": 3, "shards": 2},
        {"num_consumers": 2},
        {"num_consumers": 2, "consumer_index": 2},
        {"address": 6379},
        {"actor_options": {"max_restarts": 1}},
    ],
)
def test_bad_arguments_are_named(arguments):
    with pytest.raises((TypeError, ValueError), match=list(arguments)[-1]):
        tf.ray.distribute(**arguments)


def test_ray_is_needed_only_by_its_extra():
    program = """
import sys
sys.modules["ray"] = None
import headrace as tf
from headrace import *
tf.data.Dataset.range(3)
tf.ray.distribute
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "line 7" in run.stderr
    assert "pip install 'headrace[ray]'" in run.stderr
