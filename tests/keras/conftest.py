import numpy as np
import pytest

import headrace as tf


@pytest.fixture
def rows():
    return np.random.default_rng(0).normal(size=(70, 3)).astype("float32")


@pytest.fixture
def regression():
    """Makes a linear model, compiled, whose weights start at one."""

    def make(*before, optimizer="sgd", loss="mse", shape=(3,), **options):
        dense = tf.keras.layers.Dense(1, kernel_initializer="ones")
        model = tf.keras.Sequential([tf.keras.Input(shape), *before, dense])
        model.compile(optimizer, loss, **options)
        return model

    return make
