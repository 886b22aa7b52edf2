import numpy as np
import pytest

import headrace as tf
from headrace._src.keras.fallback import api as keras

initializers = keras.initializers
KERNEL = [5, 40, 60]  # 200 inputs and 300 outputs.


@pytest.mark.parametrize(
    ("name", "stddev", "bound"),
    [
        ("glorot_uniform", (2 / 500) ** 0.5, 3**0.5),
        ("glorot_normal", (2 / 500) ** 0.5, 2.274),
        ("he_uniform", (2 / 200) ** 0.5, 3**0.5),
        ("he_normal", (2 / 200) ** 0.5, 2.274),
        ("lecun_uniform", (1 / 200) ** 0.5, 3**0.5),
        ("lecun_normal", (1 / 200) ** 0.5, 2.274),
        ("random_uniform", 0.05 / 3**0.5, 3**0.5),
        ("truncated_normal", 0.05 * 0.8796, 2.274),
        ("random_normal", 0.05, 6),
    ],
)
def test_spread(name, stddev, bound):
    keras.utils.set_random_seed(0)
    values = initializers.get(name)(KERNEL).numpy() / stddev
    assert (values.shape, values.dtype) == (tuple(KERNEL), np.float32)
    assert abs(values.mean()) < 0.04 and abs(values.std() - 1) < 0.03
    assert abs(values).max() <= bound * 1.0001


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (2, 2, 4)])
def test_orthogonal(shape):
    matrix = initializers.Orthogonal(2.0, seed=1)(shape).numpy().reshape(-1, shape[-1])
    tall = matrix if len(matrix) >= shape[-1] else matrix.T
    np.testing.assert_allclose(tall.T @ tall, 4 * np.eye(tall.shape[1]), atol=1e-5)


def test_which_draws_repeat(function):
    def repeats(first, second):
        a, b = function(lambda: (first([4]), second([4])))()
        return a.numpy().tolist() == b.numpy().tolist()

    tf.random.set_seed(0)
    keras, plain = initializers.HeNormal(), tf.random_normal_initializer()
    assert repeats(keras, keras) and not repeats(keras, initializers.HeNormal())
    assert not repeats(plain, plain)
    assert repeats(*(tf.random_uniform_initializer(seed=3) for _ in range(2)))


def test_constants():
    assert initializers.Constant([1, 2])([2, 2]).numpy().tolist() == [[1, 2], [1, 2]]
    assert tf.constant_initializer([1, 2, 3, 4])([2, 2]).numpy().tolist() == [[1, 2], [3, 4]]
    assert initializers.Identity(2.0)([1, 2]).numpy().tolist() == [[2, 0]]
    assert tf.ones_initializer()([1], tf.int64).dtype == tf.int64
    assert tf.zeros_initializer()(shape=[2]).numpy().tolist() == [0, 0]


@pytest.mark.parametrize("options", [{"scale": 0}, {"mode": "fan"}, {"distribution": "gamma"}])
def test_bad_option_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        initializers.VarianceScaling(**options)
