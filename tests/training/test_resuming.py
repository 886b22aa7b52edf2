"""Checkpoints of a whole run, of one that is still going, and of TensorFlow's dense tables."""

import functools
import gc
import itertools
import os
import weakref
from pathlib import Path

import pytest

import headrace as tf


@pytest.mark.parametrize("held", ["dataset", "iterator"])
def test_a_resumed_run_draws_what_one_that_never_stopped_does(function, tmp_path, held):
    def start(seed):
        tf.random.set_seed(seed)
        rows = tf.data.Dataset.range(4).shuffle(4)
        rows = rows.map(lambda x: (x, tf.random.uniform([]), tf.random.uniform([], seed=3)))
        source = rows if held == "dataset" else iter(rows.repeat())

        @function
        def step(x, plain, seeded):
            dropped = [tf.nn.dropout(tf.ones([16]), 0.5, seed=seed) for seed in (None, 5)]
            return tf.concat([[tf.cast(x, tf.float32), plain, seeded], *dropped], 0)

        def epoch():
            return [step(*row).numpy().tolist() for _, row in zip(range(4), source, strict=False)]

        return tf.train.Checkpoint(source=source), epoch

    checkpoint, epoch = start(1)
    first, path, rest = epoch(), checkpoint.save(tmp_path / "run"), [epoch(), epoch()]
    checkpoint, epoch = start(2)
    checkpoint.restore(path)
    assert [epoch(), epoch()] == rest and first not in rest


@pytest.mark.parametrize("held", ["dataset", "iterator"])
@pytest.mark.parametrize("kind", ["generator", "layer"])
def test_a_resumed_map_draws_on_from_what_only_it_holds(tmp_path, kind, held):
    def start():
        if kind == "layer":
            noise = functools.partial(tf.keras.layers.GaussianNoise(1.0, seed=4), training=True)
        else:
            generator = tf.random.Generator.from_seed(3)
            noise = lambda x: generator.normal(x.shape)  # noqa: E731
        rows = tf.data.Dataset.from_tensor_slices(tf.zeros([2, 3])).map(lambda x: noise(x))
        source = rows if held == "dataset" else iter(rows.repeat())
        return tf.train.Checkpoint(source=source), source

    def epoch(source):
        gc.collect()
        return [row.numpy().tolist() for row in itertools.islice(source, 2)]

    checkpoint, source = start()
    first, path, second = epoch(source), checkpoint.save(tmp_path / "run"), epoch(source)
    checkpoint, source = start()
    checkpoint.restore(path)
    assert epoch(source) == second != first


def test_only_a_checkpoint_with_a_pipeline_rewinds_random_draws(tmp_path):
    checkpoint, iterator = tf.train.Checkpoint(x=tf.Variable(1)), iter(tf.data.Dataset.range(2))
    path, state, draws = checkpoint.save(tmp_path / "run"), iterator.get_state(), set()
    for _ in range(3):
        checkpoint.restore(path)
        iterator.set_state(state)
        draws.add(float(tf.random.uniform([], dtype=tf.float64)))
    assert len(draws) == 3


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_checkpoint_is_read_while_another_process_overwrites_it(tmp_path):
    path, weights = str(tmp_path / "best"), [tf.Variable(tf.zeros([500])) for _ in range(4)]
    checkpoint = tf.train.Checkpoint(weights=weights)
    checkpoint.write(path)
    if not (child := os.fork()):
        try:
            for step in range(60):
                for weight in weights:
                    weight.assign(tf.fill([500], float(step)))
                checkpoint.write(path)
        finally:
            os._exit(0)
    while not os.waitpid(child, os.WNOHANG)[0]:
        checkpoint.read(path)
        assert len({float(weight[0]) for weight in weights}) == 1


def test_a_dense_table_that_tensorflow_saved():
    table = tf.lookup.experimental.DenseHashTable(tf.int64, tf.int64, -1, 0, -2)
    tf.train.Checkpoint(table=table).read(Path(__file__).parent / "data" / "dense_table")
    assert table.lookup(tf.constant([5, 9, 7], tf.int64)).numpy().tolist() == [50, 90, -1]
    assert table.size() == 2


def test_a_restore_waits_on_a_container_whose_owner_has_gone(tmp_path):
    path = tf.train.Checkpoint(heads={"a": [tf.Variable(5.0)]}).save(str(tmp_path / "c"))
    checkpoint = tf.train.Checkpoint(heads={})
    checkpoint.restore(path)
    heads = checkpoint.heads
    del checkpoint
    gc.collect()
    heads["a"], late = [], tf.Variable(0.0)
    late.assign(1.0)  # It is used before it is listed.
    heads["a"].append(late)
    assert late == 5.0
    late.assign(2.0)
    assert late == 2.0


def test_a_waiting_restore_keeps_no_model_alive(tmp_path):
    path = tf.train.Checkpoint(layers=[tf.Variable(1.0), tf.Variable(2.0)]).save(tmp_path / "c")
    checkpoint = tf.train.Checkpoint(layers=[tf.Variable(0.0)])
    checkpoint.restore(path)
    first = weakref.ref(checkpoint.layers[0])
    del checkpoint
    gc.collect()
    assert first() is None
