"""`tf.custom_gradient` and its relatives."""

import numpy as np
import pytest
from gradient_checks import check_gradients, gradient_of

import headrace as tf


def slopes(f, *inputs, sources=()):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        result = f(*inputs)
    return tape.gradient(result, [*inputs, *sources])


def floats(gradients):
    return [None if gradient is None else float(gradient) for gradient in gradients]


@tf.custom_gradient
def log1pexp(x):
    power = tf.exp(x)
    return tf.math.log(1 + power), lambda upstream: upstream * (1 - 1 / (1 + power))


@tf.custom_gradient
def limited(x):
    def gradient(upstream):
        if upstream > 1:
            return tf.ones_like(upstream)
        return upstream

    return x, gradient


def test_it_replaces_a_gradient_that_would_overflow(function):
    x = tf.constant(100.0)
    assert floats(function(lambda x: slopes(log1pexp, x))(x)) == [1]
    assert floats(slopes(function(log1pexp), x)) == [1]


def test_second_order_goes_through_its_closure(function):
    check_gradients(function, gradient_of(log1pexp), [0.3, -1.0])


def test_in_a_loop_in_a_called_function(function):
    @function
    def doubled(x):
        for _ in tf.range(3):
            x = 2 * log1pexp(limited(x))
        return x

    assert floats(function(lambda x: slopes(doubled, x))(tf.constant(10.0))) == [1]


def test_several_arguments_and_results(function):
    @tf.custom_gradient
    def pair(x, y, scale=1.0):
        def gradient(by_a, by_count, by_z):
            return by_a * scale + by_z, None

        return {"z": x * y, "a": (x + y, tf.cast(x, tf.int32))}, gradient

    @function
    def both(x, y):
        return slopes(lambda x, y: pair(x, y, scale=7.0)["a"][0], x, y)

    assert floats(both(tf.constant(1.0), tf.constant(2.0))) == [7, None]


def test_variables(function):
    weight, frozen = tf.Variable(3.0), tf.Variable(1.0, trainable=False)

    @tf.custom_gradient
    def scaled(x):
        def gradient(upstream, variables):
            assert [variable is weight for variable in variables] == [True]
            return upstream * 10, [upstream * x * 100]

        return (x * weight * frozen if x > 0 else x), gradient

    found = function(lambda x: slopes(scaled, x, sources=[weight]))(tf.constant(2.0))
    assert floats(found) == [10, 200]


def test_a_variable_as_argument_and_a_method(function):
    weight = tf.Variable(3.0)

    class Layer:
        @tf.custom_gradient
        def square(self, x):
            return x * x, lambda upstream: upstream * 7

    found = function(lambda: slopes(lambda: Layer().square(weight), sources=[weight]))()
    assert floats(found) == [7]


def test_mistakes(function):
    weight, x = tf.Variable(3.0), tf.constant(1.0)
    too_few = tf.custom_gradient(lambda x, y: (x * y, lambda upstream: upstream))
    unaware = tf.custom_gradient(lambda x: (x * weight, lambda upstream: upstream))
    assert float(function(too_few)(x, x)) == 1
    with pytest.raises(ValueError, match="expected to return 2 gradients"):
        function(lambda x: slopes(too_few, x, x))(x)
    with pytest.raises(TypeError, match="`variables`"):
        function(unaware)(x)


def test_grad_pass_through(function):
    found = function(lambda x: slopes(lambda x: 3 * tf.grad_pass_through(tf.round)(x), x))
    assert floats(found(tf.constant(1.3))) == [3]


def test_recompute_grad(function):
    weight = tf.Variable(2.0)

    def layer(x, y):
        return tf.sin(x * weight) * y

    x = tf.constant(0.3)
    found = function(lambda x: slopes(tf.recompute_grad(layer), x, x, sources=[weight]))(x)
    np.testing.assert_allclose(found, slopes(layer, x, x, sources=[weight]), rtol=1e-6)


def test_a_gradient_of_another_precision_is_cast_to_its_inputs(function):
    @tf.custom_gradient
    def halved(x):
        return tf.cast(x, tf.bfloat16), lambda upstream: upstream * 3

    @function
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = halved(x * x)
        return tape.gradient(y, x)

    assert slope(tf.constant(2.0)).numpy() == 12
