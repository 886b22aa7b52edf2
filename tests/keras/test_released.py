"""What release 0.1.0 took in `tf.keras` works on Keras too."""

import copy

import numpy as np
import pytest

import headrace as tf

keras = tf.keras


def descend(optimizer, weight):
    with tf.GradientTape() as tape:
        loss = weight * weight
    optimizer.apply_gradients([(tape.gradient(loss, weight), weight)])


def test_spellings():
    x, activations = tf.constant([-1.0, 2.0]), keras.activations
    np.testing.assert_allclose(activations.gelu(features=x, name="label"), activations.gelu(x=x))
    np.testing.assert_allclose(activations.swish(x, beta=0.0), [-0.5, 1])
    assert activations.serialize(activations.gelu) == "gelu"
    assert activations.get("gelu") is activations.gelu
    assert tf.losses.mean_absolute_error([1.0], [3.0]) == 2
    assert tf.metrics.mean_squared_error([1.0], [3.0]) == 4
    config = tf.optimizers.serialize(value=tf.optimizers.Adam(beta_1=0.5))
    optimizer = tf.optimizers.deserialize(identifier=config)
    optimizer.build(variables=[tf.Variable(1.0)])
    assert optimizer.beta_1 == 0.5 and len(optimizer.variables) == 4
    assert tf.losses.Huber(2.0).delta == 2


def test_a_fourth_argument_keeps_its_released_meaning_with_a_warning():
    with pytest.warns(FutureWarning, match="taken as `name`"):
        assert tf.metrics.Sum().add_variable((), "zeros", None, "peak").name == "peak"
    assert tf.metrics.Sum().add_variable((), "ones", None, "mean", "x").aggregation == "mean"
    assert tf.metrics.Sum().add_weight(name="peak").numpy() == 0


def test_labels_may_be_lists_and_classes_on_any_axis():
    logits = np.float32([[0, 9], [0, 0], [9, 0]])
    by_column = tf.losses.sparse_categorical_crossentropy([2, 1], logits, True, axis=0)
    np.testing.assert_allclose(by_column, [0, 9], atol=1e-3)
    assert tf.losses.MeanSquaredError()([1, 1], tf.constant([1.0, 3.0])) == 2


def test_the_learning_rate_may_be_a_variable_or_an_integer(function):
    rate, weight = tf.Variable(0.25), tf.Variable(1.0)
    optimizer = tf.optimizers.SGD(rate)
    step = function(lambda: descend(optimizer, weight))
    step()
    rate.assign(0.125)
    step()
    descend(tf.optimizers.SGD(1), weight)
    assert weight.numpy() == -0.375


def test_an_optimizer_made_by_a_function_is_new_in_each_call(function):
    @function
    def fit(rate):
        weight, total = tf.Variable(1.0), tf.metrics.Sum()
        optimizer = tf.optimizers.SGD(rate, momentum=0.5)
        for _ in tf.range(3):
            descend(optimizer, weight)
            total.update_state(weight)
        return total.result()

    assert [fit(tf.constant(0.25)).numpy() for _ in range(3)] == [0.25] * 3


def test_a_copy_of_an_optimizer_trains_the_copy_of_its_variables():
    weight, optimizer = tf.Variable(1.0), tf.optimizers.SGD(0.25, momentum=0.5)
    descend(optimizer, weight)
    twin_optimizer, twin = copy.deepcopy((optimizer, weight))
    descend(twin_optimizer, twin)
    assert (weight.numpy(), twin.numpy()) == (0.5, 0.0)


def test_the_global_seed_decides_initial_weights():
    def draws(seed):
        tf.random.set_seed(seed)
        return [float(keras.initializers.HeNormal()([1])[0]) for _ in range(2)]

    first = draws(1)
    assert first == draws(1) != draws(2) and first[0] != first[1]
