"""A layer may add a loss inside a branch or a loop on a tensor."""

import numpy as np
import pytest

import headrace as tf

keras = tf.keras


class Penalties(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.dense = keras.layers.Dense(3, kernel_initializer="identity")
        self.inner = keras.layers.ActivityRegularization(l2=0.01)

    def call(self, x):
        x = self.dense(x)
        self.add_loss(0.01 * tf.reduce_sum(x))
        if x[0, 0] > 0:
            self.add_loss(tf.reduce_mean(x * x))
        else:
            x = self.inner(x)
        for place in tf.range(3):
            if x[1, place] > 0:
                self.add_loss(x[1, place])
        return x


def test_fit_trains_as_it_does_eagerly(regression, rows):
    def losses(**options):
        model = regression(Penalties(), **options)
        return model.fit(rows, rows[:, 0], 10, 2, shuffle=False, verbose=0).history["loss"]

    assert losses() == pytest.approx(losses(run_eagerly=True), rel=1e-5)


def test_the_model_saves_afterwards(regression, rows, tmp_path):
    model = regression(Penalties())
    model.fit(rows, rows[:, 0], 10, verbose=0)
    tf.train.Checkpoint(model=model).save(tmp_path / "checkpoint")
    model.save_weights(tmp_path / "model.weights.h5")
    tf.saved_model.save(model, tmp_path / "saved")
    served = tf.saved_model.load(tmp_path / "saved").signatures["serving_default"]
    np.testing.assert_allclose(served(tf.constant(rows))["output_0"], model(rows), atol=1e-5)


def test_each_pass_of_a_users_own_loop_has_only_its_own_losses(rows):
    layer, batches = Penalties(), tf.constant(rows.reshape(10, 7, 3))

    def totals():
        found = []
        for batch in batches:
            layer(batch)
            found.append(tf.add_n(layer.losses))
        return tf.stack(found)

    compiled = tf.function(totals)()
    np.testing.assert_allclose(compiled, totals(), rtol=1e-5)
