"""What is written is read back by real TensorBoard. Expected values are TensorFlow's."""

import io
import subprocess
import sys
import wave

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.util.tensor_util import make_ndarray

import headrace as tf


def values_in(folder):
    (path,) = folder.glob("events.out.tfevents.*")
    first, *events = map(Event.FromString, RawEventFileLoader(str(path)).Load())
    assert first.file_version == "brain.Event:2"
    return [(event.step, value) for event in events for value in event.summary.value]


def read(folder):
    return [(step, x.tag, make_ndarray(x.tensor).tolist()) for step, x in values_in(folder)]


@pytest.fixture
def writer(tmp_path):
    made = tf.summary.create_file_writer(tmp_path)
    yield made
    made.close()
    tf.summary.experimental.set_step(None)


def test_a_loop_writes_in_order_where_its_condition_holds(function, writer, tmp_path):
    @function
    def count(steps):
        for step in tf.range(steps):
            with writer.as_default(step), tf.summary.record_if(step % 2 == 0):
                with tf.name_scope("train"):
                    tf.summary.scalar("square", step * step)
                tf.summary.text("<b>", "a & b", step=9)

    count(tf.constant(3))
    writer.flush()
    text = 9, "<b>", b"a & b"
    assert read(tmp_path) == [(0, "train/square", 0), text, (2, "train/square", 4), text]


def test_the_settings_around_a_call_are_those_of_that_call(function, tmp_path):
    log = function(lambda x: tf.summary.scalar("x", x))
    first, second = (tf.summary.create_file_writer(tmp_path / name) for name in "ab")
    one, step = tf.constant(1.0), tf.Variable(5, dtype=tf.int64)
    assert not log(one)
    with first.as_default(step):
        assert log(one)
        step.assign_add(1)
        with second.as_default():
            log(one + 1)
        with tf.summary.record_if(lambda: step > 6):
            assert not log(one) and not tf.summary.should_record_summaries()
    assert (read(tmp_path / "a"), read(tmp_path / "b")) == ([(5, "x", 1)], [(6, "x", 2)])


def test_a_nested_function_follows_the_blocks_of_each_caller(function, tmp_path):
    log = function(lambda x: tf.summary.scalar("x", x, step=0))
    first, second = (tf.summary.create_file_writer(tmp_path / name) for name in "ab")

    @function
    def both(x):
        log(x)
        for writer in (first, second):
            x += 1
            with writer.as_default():
                log(x)
            writer.flush()

    both(tf.constant(0.0))
    assert (read(tmp_path / "a"), read(tmp_path / "b")) == ([(0, "x", 1)], [(0, "x", 2)])


def test_a_default_step_is_read_in_program_order(function, writer, tmp_path):
    step = tf.Variable(0, dtype=tf.int64)

    @function
    def run(last):
        tf.summary.experimental.set_step(step)
        for _ in tf.range(2):
            step.assign_add(3)
            tf.summary.scalar("x", 1)
        tf.summary.experimental.set_step(last + 1)

    with writer.as_default():
        run(tf.constant(7, tf.int64))
    assert [event[0] for event in read(tmp_path)] == [3, 6]
    assert tf.summary.experimental.get_step() == 8


def test_histograms(function, writer, tmp_path):
    log = function(lambda x: tf.summary.histogram("h", x, step=0, buckets=3))
    with writer.as_default():
        for values in ([1, 2, 2, 7], [2, 2], []):
            log(tf.constant(values, tf.float32))
    assert [event[2] for event in read(tmp_path)] == [
        [[1, 3, 3], [3, 5, 0], [5, 7, 1]],
        [[2, 2, 0], [2, 2, 0], [2, 2, 2]],
        [[0, 0, 0]] * 3,
    ]


def test_images_and_sound(function, writer, tmp_path):
    @function
    def log(pixels, sound):
        tf.summary.image("i", pixels, step=0, max_outputs=2, description="two")
        tf.summary.audio("a", sound, 8000, step=0)

    with writer.as_default():
        log(tf.constant([[[[0.5], [7.0]]]] * 4), tf.fill([1, 2, 1], 0.5))
    (_, _, (width, height, *pictures)), (_, _, [(clip, label)]) = read(tmp_path)
    assert (width, height, len(pictures), label) == (b"2", b"1", 2, b"")
    assert np.array(Image.open(io.BytesIO(pictures[0]))).tolist() == [[127, 255]]
    with wave.open(io.BytesIO(clip)) as sound:
        assert (sound.getframerate(), sound.readframes(9)) == (8000, b"\0@\0@")
    images, audio = (value.metadata for _, value in values_in(tmp_path))
    assert (images.plugin_data.plugin_name, images.summary_description) == ("images", "two")
    assert (audio.plugin_data.plugin_name, audio.plugin_data.content) == ("audio", b"\x10\x0b")


def test_bad_summaries_say_why(function, writer):
    with writer.as_default():
        with pytest.raises(ValueError, match="No step set"):
            function(lambda: tf.summary.scalar("x", 1))()
        with pytest.raises(ValueError, match="scalar shape"):
            function(lambda: tf.summary.scalar("x", [1, 2], step=0))()
        with pytest.raises(TypeError, match="integer"):
            function(lambda: tf.summary.scalar("x", 1, step=0.5))()
    writer.close()
    with pytest.raises(RuntimeError, match="closed"):
        writer.set_as_default()


def test_a_script_that_closes_nothing_loses_nothing(tmp_path):
    script = f"""import headrace as tf
tf.summary.create_file_writer({str(tmp_path)!r}).set_as_default(4)
tf.summary.write("raw", [1, 2])"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert read(tmp_path) == [(4, "raw", [1, 2])]


def test_a_profile_lands_in_its_folder(tmp_path):
    with tf.profiler.experimental.Profile(tmp_path), tf.profiler.experimental.Trace("step"):
        with pytest.raises(tf.errors.AlreadyExistsError):
            tf.profiler.experimental.start(tmp_path)
    assert {path.name for path in tmp_path.glob("plugins/profile/*/*")} == {
        *("profile.html", "trace.json")
    }


def test_a_reader_follows_a_file_that_grows(tmp_path):
    path = tmp_path / "records"
    with tf.io.TFRecordWriter(path) as writer:
        writer.write(b"one")
        writer.write(b"two")
    whole = path.read_bytes()
    path.write_bytes(whole[:-2])
    records = tf.compat.v1.io.tf_record_iterator(path)
    assert next(records) == b"one"
    with pytest.raises(tf.errors.DataLossError, match="truncated"):
        next(records)
    with path.open("ab") as file:
        file.write(whole[-2:])
    assert list(records) == [b"two"]
    path.write_bytes(whole.replace(b"one", b"won"))
    with pytest.raises(tf.errors.DataLossError, match="corrupted"):
        list(tf.compat.v1.io.tf_record_iterator(path))


def test_keras_logs_epochs_batches_and_weights(tmp_path):
    keras = tf.keras
    model = keras.Sequential([keras.Input([1]), keras.layers.Dense(1, name="out")])
    model.compile("sgd", "mse")
    board = keras.callbacks.TensorBoard(tmp_path, histogram_freq=1, update_freq=2, profile_batch=2)
    x = np.linspace(0, 1, 8)[:, None]
    history = model.fit(x, 2 * x, batch_size=2, epochs=2, verbose=0, callbacks=[board]).history
    events = read(tmp_path / "train")
    losses = [value for _, tag, value in events if tag == "epoch_loss"]
    assert losses == pytest.approx(history["loss"])
    assert [step for step, tag, _ in events if tag == "batch_loss"] == [2, 4, 6, 8]
    assert {tag.rpartition("out/")[2] for _, tag, _ in events} >= {"keras", "kernel/histogram"}
    assert list(tmp_path.glob("train/plugins/profile/*/trace.json"))
