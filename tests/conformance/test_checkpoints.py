"""Variables and iterators are saved together, and a restored run goes on as if never stopped."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import headrace as tf

Dataset = tf.data.Dataset
INTEROP = Path(__file__).resolve().parent.parent / "interop"


def take(function, iterator, count):
    @function
    def pull(source):
        return next(source)

    return [pull(iterator).numpy().tolist() for _ in range(count)]


class Stage(tf.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.weight = tf.Variable(tf.zeros([inputs, outputs]))
        self.bias = tf.Variable(tf.zeros([outputs], tf.float64))


class Mill(tf.Module):
    """The shape of the checkpoint in INTEROP, all zero."""

    def __init__(self, outputs=1):
        super().__init__()
        self.stages = [Stage(2, 3), Stage(3, outputs)]
        self.counts = {"turns": tf.Variable(0, dtype=tf.int64), "stops": tf.Variable([0, 0])}
        self.labels = tf.Variable(["", "", ""])
        self.gain = tf.Variable(tf.zeros([3], tf.bfloat16))
        self.running = tf.Variable(False)


def test_restores_a_module_saved_by_tensorflow(function):
    mill, step = Mill(), tf.Variable(0)

    @function
    def forward(row):
        return tf.matmul(tf.matmul(row, mill.stages[0].weight), mill.stages[1].weight)

    assert forward(tf.ones([1, 2])).numpy().tolist() == [[0.0]]
    path = tf.train.latest_checkpoint(str(INTEROP / "checkpoint"))
    tf.train.Checkpoint(mill=mill, step=step).restore(path).assert_consumed()

    assert forward(tf.ones([1, 2])).numpy().tolist() == [[18.75]]
    assert step.numpy() == 12
    assert [stage.bias.numpy().tolist() for stage in mill.stages] == [[0.1, 0.2, 0.3], [-7.0]]
    assert mill.counts["turns"].numpy() == 2**40 + 1
    assert mill.counts["stops"].numpy().tolist() == [3, -1]
    assert mill.labels.numpy().tolist() == [b"oats", b"", "blé".encode()]
    assert tf.cast(mill.gain, tf.float32).numpy().tolist() == [1.5, -0.0078125, 256.0]
    assert mill.running.numpy()


@pytest.mark.beyond
@pytest.mark.parametrize("fault", ["other_shape", "flipped_bit"])
def test_refused_checkpoint_is_named_and_changes_no_variable(tmp_path, fault):
    for file in (INTEROP / "checkpoint").iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    mill, step = Mill(outputs=2 if fault == "other_shape" else 1), tf.Variable(0)
    if fault == "flipped_bit":
        data = tmp_path / "ckpt-1.data-00000-of-00001"
        content = bytearray(data.read_bytes())
        content[content.index(np.float64(-7).tobytes())] ^= 1
        data.write_bytes(content)

    with pytest.raises((ValueError, tf.errors.OpError)) as caught:
        tf.train.Checkpoint(mill=mill, step=step).restore(str(tmp_path / "ckpt-1"))
    assert step.numpy() == 0
    assert not mill.running.numpy()
    assert not any(stage.weight.numpy().any() for stage in mill.stages)
    assert "ckpt-1" in str(caught.value)


def test_manager_keeps_the_newest_and_numbers_on_after_a_restart(tmp_path):
    def start():
        step = tf.Variable(0)
        checkpoint = tf.train.Checkpoint(step=step)
        manager = tf.train.CheckpointManager(checkpoint, str(tmp_path), max_to_keep=2)
        checkpoint.restore(manager.latest_checkpoint)
        return step, manager

    for expected in (0, 20):
        step, manager = start()
        assert step.numpy() == expected
        for _ in range(2):
            step.assign_add(10)
            manager.save()
    assert [Path(path).name for path in manager.checkpoints] == ["ckpt-3", "ckpt-4"]
    assert sorted(path.stem for path in tmp_path.glob("*.index")) == ["ckpt-3", "ckpt-4"]


PIPELINES = {
    "shuffle": lambda: Dataset.range(30).shuffle(8, seed=1),
    "unseeded_shuffle": lambda: Dataset.range(30).shuffle(30),
    "prefetch": lambda: Dataset.range(60).map(lambda x: x * x, 3).batch(2).prefetch(4),
    "interleave": lambda: Dataset.range(1, 9).interleave(Dataset.range, 3, 2),
    "scan": lambda: Dataset.range(30).scan(np.int64(0), lambda total, x: (total + x, total)),
    "records": lambda: tf.data.TFRecordDataset([str(INTEROP / "examples.tfrecord")] * 5).map(
        tf.strings.length
    ),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_new_iterator_carries_on_from_the_saved_place(function, tmp_path, name):
    iterator = iter(PIPELINES[name]())
    take(function, iterator, 7)
    path = tf.train.Checkpoint(data=iterator).save(str(tmp_path / "run"))
    expected = take(function, iterator, 15)

    fresh = iter(PIPELINES[name]())
    tf.train.Checkpoint(data=fresh).restore(path).assert_consumed()
    assert take(function, fresh, 15) == expected


@pytest.mark.beyond
def test_random_augmentation_carries_on_from_the_saved_place(function, tmp_path):
    def start():
        return iter(Dataset.range(30).map(lambda _: tf.random.uniform([]), 2).prefetch(3))

    iterator = start()
    before = take(function, iterator, 7)
    path = tf.train.Checkpoint(data=iterator).save(str(tmp_path / "run"))
    expected = take(function, iterator, 15)
    assert expected[:7] != before

    fresh = start()
    tf.train.Checkpoint(data=fresh).restore(path)
    assert take(function, fresh, 15) == expected


def test_iterator_over_a_generator_refuses_to_be_saved(tmp_path):
    rows = Dataset.from_generator(lambda: range(5), output_signature=tf.TensorSpec([], tf.int32))
    iterator = iter(rows)
    assert next(iterator).numpy() == 0
    with pytest.raises(tf.errors.OpError, match="(?i)generator|stateful"):
        tf.train.Checkpoint(data=iterator).save(str(tmp_path / "run"))
    assert tf.train.latest_checkpoint(str(tmp_path)) is None
    assert next(iterator).numpy() == 1


def test_resumed_training_gives_identical_weights(function, tmp_path):
    angles = np.arange(24, dtype=np.float32)
    inputs = np.stack([np.sin(angles), np.cos(angles)], axis=1)
    targets = inputs @ np.array([2.0, -3.0], np.float32)

    def start():
        weights, velocity = tf.Variable([0.0, 0.0]), tf.Variable([0.0, 0.0])
        rows = Dataset.from_tensor_slices((inputs, targets)).shuffle(24, seed=5).repeat()
        iterator = iter(rows.batch(5).prefetch(2))

        @function
        def train(steps):
            for _ in tf.range(steps):
                x, y = next(iterator)
                with tf.GradientTape() as tape:
                    loss = tf.reduce_mean((tf.reduce_sum(x * weights, axis=1) - y) ** 2)
                velocity.assign(0.5 * velocity + tape.gradient(loss, weights))
                weights.assign_sub(0.1 * velocity)

        return tf.train.Checkpoint(weights=weights, velocity=velocity, data=iterator), train

    unbroken, train = start()
    train(tf.constant(20))
    np.testing.assert_allclose(unbroken.weights.numpy(), [2.0, -3.0], atol=0.3)

    stopped, train = start()
    train(tf.constant(7))
    path = stopped.save(str(tmp_path / "run"))
    resumed, train = start()
    resumed.restore(path).assert_consumed()
    train(tf.constant(13))
    assert resumed.weights.numpy().tobytes() == unbroken.weights.numpy().tobytes()
