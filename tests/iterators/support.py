"""What the tests of iterators share."""

import threading
import time

import numpy as np

import headrace as tf


def through_python(function):
    """A function for `map` that calls `function` on an int64 for its effect."""

    def call(x):
        function(int(x))
        return x

    return lambda x: tf.ensure_shape(tf.numpy_function(call, [x], tf.int64), [])


def heavy_noise(x):
    """Native work of about a millisecond, with random draws."""
    return tf.cast(x, tf.float32) + tf.sort(tf.random.uniform([20_000]))[7]


def rest(iterator):
    return [tf.nest.map_structure(lambda x: np.asarray(x).tolist(), item) for item in iterator]


def workers():
    return [thread for thread in threading.enumerate() if thread.name == "headrace-data"]


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)
