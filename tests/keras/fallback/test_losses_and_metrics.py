import numpy as np
import pytest

import headrace as tf
from headrace._src.keras.fallback import api as keras


def test_batches_of_unknown_size(function):
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    mean, accuracy = keras.metrics.Mean(), keras.metrics.SparseCategoricalAccuracy()

    @function(input_signature=[tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, 2])])
    def score(labels, logits):
        mean.update_state(logits)
        accuracy.update_state(labels, logits)
        return loss(labels, logits)

    assert score(tf.zeros([0], tf.int32), tf.zeros([0, 2])).numpy() == 0
    assert (mean.result().numpy(), accuracy.result().numpy()) == (0, 0)
    assert score(tf.constant([0]), tf.constant([[0.0, 100.0]])).numpy() == 100
    assert score(tf.constant([0, 1, 1]), tf.zeros([3, 2])).numpy() == pytest.approx(np.log(2))
    assert (mean.result().numpy(), accuracy.result().numpy()) == (12.5, 0.25)


def test_class_axis_can_be_any():
    logits = np.arange(6, dtype=np.float32).reshape(3, 2) ** 2
    np.testing.assert_allclose(
        keras.losses.sparse_categorical_crossentropy([2, 0], logits, True, axis=0),
        keras.losses.sparse_categorical_crossentropy([2, 0], logits.T, True),
    )


def test_labels_of_the_other_kind_point_to_the_other_loss():
    with pytest.raises(ValueError, match="sparse categorical"):
        keras.losses.CategoricalCrossentropy()([0, 1], tf.ones([2, 3]))
    with pytest.raises(ValueError, match="one-hot"):
        keras.losses.SparseCategoricalCrossentropy()(tf.eye(3), tf.ones([3, 3]))
    with pytest.raises(ValueError, match="reduction"):
        keras.losses.Huber(reduction="median")


def test_subclasses(function):
    class Signed(keras.losses.Loss):
        def call(self, y_true, y_pred):
            return y_pred - y_true

    class Peak(keras.metrics.Metric):
        def __init__(self):
            super().__init__()
            self.peak, self.inner = self.add_weight(name="peak"), keras.metrics.Sum()

        def update_state(self, value):
            self.peak.assign(tf.maximum(self.peak, self.inner(value)))

        def result(self):
            return self.peak + 0

    peak = Peak()
    step = function(lambda guess: peak(Signed()([1.0, 1.0], guess)))
    assert [step(tf.constant([x, 1.0])).numpy() for x in (5.0, 3.0, -9.0)] == [2, 3, 3]
    peak.reset_state()
    assert [variable.numpy() for variable in peak.variables] == [0, 0]


def test_names_and_configs():
    assert keras.losses.get("mse") is keras.losses.MSE
    assert keras.losses.Huber.from_config(keras.losses.Huber(2.0).get_config()).delta == 2.0
    config = keras.metrics.BinaryAccuracy(threshold=0.25).get_config()
    assert config == {"name": "binary_accuracy", "dtype": "float32", "threshold": 0.25}
    with pytest.raises(ValueError, match="Unknown loss 'typo'"):
        keras.losses.get("typo")


@pytest.mark.parametrize("name", ["layers", "Model", "Sequential"])
def test_layers_and_models_say_why_they_are_missing(name):
    with pytest.raises(AttributeError, match="KERAS_BACKEND=tensorflow"):
        getattr(keras, name)


def test_activations_and_one_hot_labels():
    activations, x = keras.activations, tf.constant([-2.0, 0.5, 4.0])
    assert activations.get("relu")(x).numpy().tolist() == [0, 0.5, 4]
    assert activations.relu(x, 0.5, 3.0, 1.0).numpy().tolist() == [-1.5, -0.25, 3]
    np.testing.assert_allclose(activations.elu(x, 2.0), [2 * np.expm1(-2), 0.5, 4], rtol=1e-6)
    assert keras.utils.to_categorical([[1], [0]], 3).tolist() == [[0, 1, 0], [1, 0, 0]]
