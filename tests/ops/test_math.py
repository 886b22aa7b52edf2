"""Values of the math ops, against NumPy and the standard library."""

import math
import statistics

import numpy as np
import pytest

import headrace as tf

RANDOM = np.random.default_rng(0)
CUBE = RANDOM.normal(size=(2, 3, 4))


def test_divisions_round_as_named(function):
    @function
    def divide(x, y):
        return tf.math.floordiv(x, y), tf.math.mod(x, y), tf.truncatediv(x, y), tf.truncatemod(x, y)

    found = divide(tf.constant([7, -7, 7, -7]), tf.constant([2, 2, -2, -2]))
    expected = [[3, -4, -4, 3], [1, 1, -1, -1], [3, -3, -3, 3], [1, -1, 1, -1]]
    assert [x.numpy().tolist() for x in found] == expected


def test_inverse_error_functions_hold_in_the_tails(function):
    shares = [1e-300, 1e-30, 1e-3, 0.3, 0.5, 0.9, 1 - 1e-12]
    found = function(tf.math.ndtri)(tf.constant(shares, tf.float64))
    np.testing.assert_allclose(found, [statistics.NormalDist().inv_cdf(p) for p in shares], 1e-13)


def test_gradients_stay_finite_where_a_plain_formula_overflows(function):
    @function
    def slopes(x):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            results = [
                tf.sigmoid(x),
                tf.math.log_sigmoid(x),
                tf.reduce_logsumexp(x),
                tf.math.cumulative_logsumexp(x),
                tf.math.divide_no_nan(x, 0.0),
            ]
        return [tape.gradient(result, x) for result in results]

    expected = [[0, 0.25, 0], [1, 0.5, 0], [0, 0, 1], [1, 1, 1], [0, 0, 0]]
    np.testing.assert_allclose(slopes(tf.constant([-1000.0, 0, 1000])), expected, atol=1e-6)


def test_the_mean_of_integers_does_not_overflow(function):
    mean = function(tf.reduce_mean)(tf.constant([-127, -128, -127], tf.int8))
    assert (mean.dtype, int(mean)) == (tf.int8, -127)


def test_an_axis_may_be_computed(function):
    @function
    def along(x, axis):
        return [
            tf.reduce_sum(x, axis),
            tf.math.reduce_variance(x, axis, keepdims=True),
            tf.argmax(x, axis),
            tf.cumsum(x, axis),
            tf.sort(x, axis),
        ]

    for axis in (0, 1, -1):
        found = along(tf.constant(CUBE), tf.constant(axis))
        expected = [CUBE.sum(axis), CUBE.var(axis, keepdims=True), CUBE.argmax(axis)]
        expected += [CUBE.cumsum(axis), np.sort(CUBE, axis)]
        for actual, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(actual, wanted, strict=True)


def test_several_axes_may_be_computed(function):
    @function
    def along(x, axes):
        return tf.reduce_sum(x, axes), tf.math.reduce_std(x, [axes[0], 1], True)

    for axes in [(0, 1), (-1, 0), (2, 1)]:
        total, spread = along(tf.constant(CUBE), tf.constant(axes))
        np.testing.assert_allclose(total, CUBE.sum(axes), strict=True)
        np.testing.assert_allclose(spread, CUBE.std((axes[0], 1), keepdims=True), strict=True)
    for axes, text in [([0, -3], "named twice"), ([0, 3], "out of range")]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=text):
            along(tf.constant(CUBE), tf.constant(axes))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.uint8])
def test_an_open_tape_changes_no_result(dtype):
    """Without a tape, small eager ops take a short cut."""
    x = tf.constant(RANDOM.uniform(1, 99, (5, 37)).astype(dtype))
    ops = [tf.abs, tf.square, tf.reduce_sum, tf.reduce_mean, tf.reduce_prod, tf.reduce_max]
    ops += [lambda x: tf.reduce_mean(x, 0, True), lambda x: x % 7, lambda x: x // 7, lambda x: x**3]
    if x.dtype.is_floating:
        ops += [tf.sigmoid, tf.math.rsqrt, tf.math.reciprocal, tf.exp, tf.round]
    with tf.GradientTape():
        expected = [op(x).numpy() for op in ops]
    for op, wanted in zip(ops, expected, strict=True):
        np.testing.assert_array_equal(op(x).numpy(), wanted, strict=True)


def test_empty_segments(function):
    @function
    def reduce(x, ids):
        return [
            tf.math.segment_max(x, ids),
            tf.math.segment_prod(x, ids),
            tf.math.unsorted_segment_min(x, ids, 3),
            tf.math.unsorted_segment_sqrt_n(x, ids - 1, 3),
        ]

    found = reduce(tf.constant([-1.0, -2, 6]), tf.constant([0, 2, 2]))
    expected = [[-1, 0, 6], [-1, 1, -12], [-1, tf.float32.max, -2], [0, 4 / math.sqrt(2), 0]]
    np.testing.assert_allclose(found, expected, 1e-6)


def test_long_sums_of_halves_do_not_stall(function):
    @function
    def total(x, ids):
        return tf.reduce_sum(x), tf.cumsum(x)[-1], tf.math.segment_sum(x, ids)[0]

    found = total(tf.ones([1000], tf.bfloat16), tf.zeros([1000], tf.int32))
    assert [float(x) for x in found] == [1000] * 3


def test_counts(function):
    @function
    def count(x):
        return (
            tf.math.bincount(x, minlength=2, maxlength=3),
            tf.histogram_fixed_width(x, [0, 4], 2),
            tf.math.confusion_matrix(x % 2, x // 3),
        )

    found = count(tf.constant([0, 2, 2, 5]))
    assert [x.numpy().tolist() for x in found] == [[1, 0, 2], [1, 3], [[3, 0], [0, 1]]]
