"""Arithmetic flushes subnormal numbers, as TensorFlow's does. Other libraries' does not."""

import subprocess
import sys

import numpy as np
import pytest

import headrace as tf

FIRST_USE = """
import sys, numpy as np, headrace as tf
assert tf.constant(1e-20) * 1e-20 == 0 and (tf.constant(1e-39) + 0).numpy().tobytes() == bytes(4)
assert np.float32(1e-20) * np.float32(1e-20) > 0 and "llvmlite" not in sys.modules
"""


def numpy_flushes():
    return bool(np.float32(1e-20) * np.float32(1e-20) == 0)


@pytest.mark.parametrize("size", [1, 100, 1_000_000])  # The last is shared among threads.
@pytest.mark.parametrize(("dtype", "small"), [("float32", 1e-20), ("float64", 1e-160)])
def test_results_and_operands_are_flushed(function, dtype, small, size):
    x = np.full(size, small, dtype)
    product, scaled, is_zero = function(lambda x, y: (x * x, y * 1e20, y == 0))(
        tf.constant(x), tf.constant(x * x)
    )
    assert not product.numpy().any() and not scaled.numpy().any() and is_zero.numpy().all()
    assert not numpy_flushes()


@pytest.mark.parametrize("dtype", [tf.bfloat16, tf.float32, tf.float64])
def test_functions_that_read_bits_take_a_subnormal_for_zero(function, dtype):
    def results(x):
        half = tf.constant(0.5, dtype)
        numbers = [x % x, (-x) ** half, tf.pow(0 * x, x), tf.math.log(x), tf.math.lgamma(x)]
        return [*numbers, tf.atan2(x, x), x == 0, x > 0, tf.cast(x, tf.bool)]

    x = tf.constant(np.array(1e-310 if dtype is tf.float64 else 3e-39).astype(dtype.as_numpy_dtype))
    run = function(results)
    for _ in range(2):  # A call that was seen before takes another way.
        found = [float(result) for result in run(x)]
        np.testing.assert_equal(np.add(found, 0), [np.nan, 0, 1, -np.inf, np.inf, 0, 1, 0, 0])


def test_a_stored_subnormal_and_those_of_float16_stay(function):
    assert function(tf.identity)(tf.constant(1e-39)).numpy() == np.float32(1e-39)
    assert function(tf.square)(tf.constant(1e-3, tf.float16)).numpy() == np.float16(1e-6)


def test_callbacks_and_failures_leave_the_callers_mode(function):
    seen = []

    @function
    def run(x):
        tf.py_function(lambda: seen.append(numpy_flushes()), [], [])
        tf.debugging.assert_equal(x * x, 0.0)
        tf.debugging.assert_negative(x, message="the end")

    with pytest.raises(tf.errors.InvalidArgumentError, match="the end"):
        run(tf.constant(1e-20))
    assert seen == [False] and not numpy_flushes()


def test_pipelines_flush_on_their_workers():
    rows = tf.data.Dataset.from_tensor_slices([1e-20] * 4)
    squares = rows.map(tf.square, num_parallel_calls=2).prefetch(2)
    assert list(squares.as_numpy_iterator()) == [0] * 4


def test_before_anything_is_compiled():
    subprocess.run([sys.executable, "-c", FIRST_USE], check=True)
