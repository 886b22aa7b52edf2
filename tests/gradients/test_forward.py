"""Forward derivatives, `tf.gradients` and `tf.hessians`, against formulas."""

import numpy as np
import pytest

import headrace as tf
from headrace.autodiff import ForwardAccumulator

X, DIRECTION = np.array([0.5, -1.0, 2.0]), np.array([1.0, 3.0, -2.0])


def test_structures_variables_and_unconnected_results(function):
    table = tf.Variable(X)

    @function
    def run(x):
        with ForwardAccumulator({"x": x, "table": table}, {"x": DIRECTION, "table": X}) as forward:
            results = [tf.sin(x) * table, tf.gather(table, [2, 2]), x, tf.ones(2), tf.size(x)]
            early = forward.jvp(results[0])
        return early, forward.jvp([*results, table]), forward.jvp(results[3], "zero")

    early, (product, gathered, own, constant, size, variable), zeros = run(tf.constant(X))
    np.testing.assert_allclose([early, product], [np.cos(X) * DIRECTION * X + np.sin(X) * X] * 2)
    np.testing.assert_array_equal([own, variable], [DIRECTION, X])
    assert gathered.numpy().tolist() == [2, 2] and zeros.numpy().tolist() == [0, 0]
    assert constant is None and size is None


def test_it_nests_with_itself_and_with_tapes(function):
    @function
    def run(x):
        with tf.GradientTape() as outside, ForwardAccumulator(x, DIRECTION) as outer:
            outside.watch(x)
            with ForwardAccumulator(x, X) as inner, tf.GradientTape() as inside:
                inside.watch(x)
                y = x**3
            gradient = inside.gradient(y, x)
        slope = inner.jvp(y)
        return outer.jvp(slope), outer.jvp(gradient), outside.gradient(slope, x)

    expected = [6 * X * X * DIRECTION, 6 * X * DIRECTION, 6 * X * X]
    np.testing.assert_allclose(run(tf.constant(X)), expected)


def test_through_calls_loops_branches_and_complex_numbers(function):
    @tf.function
    def power(x, count):
        y = x
        for step in tf.range(count):
            y = y * x if step > 0 else 2 * y
        return y

    @function
    def run(x, z):
        with ForwardAccumulator([x, z], [DIRECTION, 1j]) as forward:
            results = power(x, tf.constant(3)), z * z
        return forward.jvp(results)

    real, complex_ = run(tf.constant(X), tf.constant(1 + 2j))
    np.testing.assert_allclose(real, 6 * X * X * DIRECTION)
    assert complex_ == 2 * (1 + 2j) * 1j


def test_bad_primals_are_refused():
    x = tf.constant(X)
    with pytest.raises(ValueError, match="twice"):
        ForwardAccumulator([x, x], [X, X])
    with pytest.raises(ValueError, match="2 primals, and 1 tangents"):
        ForwardAccumulator([x, x + 1], [X])
    with pytest.raises(ValueError, match="broadcast"):
        ForwardAccumulator(x, X[:2])


def test_gradients_of_constants_arguments_and_variables():
    scale = tf.Variable(3.0)

    @tf.function
    def run(x):
        a = tf.constant(1.0)
        b = 2 * a
        y = scale * x if x[0] > 0 else x
        return [
            tf.gradients(a + b, [a, b]),
            tf.gradients(a + b, [a, b], stop_gradients=[a, b]),
            tf.gradients([y, b], [x, scale, a], [[1.0, 10.0], None]),
            tf.gradients(b, x, unconnected_gradients="zero"),
        ], tf.gradients(b, x)

    found, unconnected = run(tf.constant([1.0, 2.0]))
    lists = tf.nest.map_structure(lambda x: x.numpy().tolist(), found)
    assert lists == [[3, 1], [1, 1], [[3, 30], 21, 2], [[0, 0]]] and unconnected == [None]
    with pytest.raises(RuntimeError, match="GradientTape"):
        tf.gradients(scale * 2, scale)


def test_hessians():
    @tf.function(input_signature=[tf.TensorSpec([None], tf.float64)] * 2)
    def run(x, y):
        return tf.hessians(tf.reduce_sum(x) ** 2 * x + y, [x, y])

    curved, flat = run(X, X)
    np.testing.assert_allclose(curved, np.full((3, 3), 6 * X.sum()))
    np.testing.assert_array_equal(flat, np.zeros((3, 3)))
