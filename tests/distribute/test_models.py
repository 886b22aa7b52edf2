"""Keras on four replicas, and on one XLA device, against the same model on the CPU."""

import numpy as np
import pytest

import headrace as tf

pytest.importorskip("jax")
keras = tf.keras
pytestmark = pytest.mark.skipif(not hasattr(keras, "Model"), reason="needs Keras")
RNG = np.random.default_rng(0)
X, Y = RNG.integers(0, 9, (35, 3)), RNG.integers(0, 3, 35)


def trained(scope):
    keras.utils.set_random_seed(1)
    with scope:
        layers = [
            keras.layers.Embedding(9, 4),
            keras.layers.Flatten(),
            keras.layers.BatchNormalization(synchronized=True),
            keras.layers.Dense(3, kernel_regularizer="l2"),
        ]
        model = keras.Sequential([keras.Input([3], dtype="int64"), *layers])
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        # It squares each slice of the embedding's gradient, so their sum would not do.
        model.compile(keras.optimizers.Adagrad(0.3), loss, metrics=["accuracy"])
        # The last batch has 3 rows, which leaves a replica with none.
        history = model.fit(X, Y, batch_size=16, epochs=2, shuffle=False, verbose=0).history
        found = [
            history["loss"],
            history["accuracy"],
            *model.get_weights(),
            model.predict(X, 16, 0),
        ]
    return model, found


@pytest.fixture(scope="module")
def expected():
    return trained(tf.device("CPU:0"))[1]


def assert_like(found, expected):
    for ours, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, wanted, rtol=2e-3, atol=2e-5)


def test_fit_on_one_device(expected):
    assert_like(trained(tf.device("XLA_CPU:0"))[1], expected)


def test_fit_on_four_logical_cpus(expected):
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 4)
    try:
        model, found = trained(tf.distribute.MirroredStrategy().scope())
    finally:
        tf.config.set_logical_device_configuration(cpu, [])
    assert_like(found, expected)
    assert model.distribute_strategy.num_replicas_in_sync == 4
    assert model.weights[0].value._handle._value.item().resident.device.replicas == 4


def test_an_rnn_is_one_program_for_each_size_of_batch(monkeypatch):
    import jax

    def fitted(scope):
        keras.utils.set_random_seed(1)
        with scope:
            model = keras.Sequential([keras.layers.SimpleRNN(1)])
            model.compile("sgd", "mse")
            model.fit(X[:10, :, None] / 9, Y[:10], batch_size=4, shuffle=False, verbose=0)
        return model.get_weights()

    programs, compile_ = [], jax.stages.Lowered.compile
    noting = lambda lowered, *rest: programs.append(lowered.as_text()) or compile_(lowered, *rest)  # noqa: E731
    monkeypatch.setattr(jax.stages.Lowered, "compile", noting)
    assert_like(fitted(tf.device("XLA_CPU:0")), fitted(tf.device("CPU:0")))
    assert sum("stablehlo.while" in text and "dot_general" in text for text in programs) in (2, 3)


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_a_layer_that_asks_for_cudnn_runs(kind):
    asking, plain = (getattr(keras.layers, kind)(2, use_cudnn=x) for x in (True, False))
    sequences = tf.constant(X[:4, :, None] / 9)
    expected = plain(sequences)
    asking.build(sequences.shape)
    asking.set_weights(plain.get_weights())
    with tf.device("XLA_CPU:0"):
        np.testing.assert_allclose(tf.function(asking)(sequences), expected, atol=1e-5)
