"""Samples follow their distributions. Seeds are fixed, so none of this can fail by chance."""

import math

import numpy as np
import pytest

import headrace as tf

COUNT = 20_000
SEED = [3, 4]
# A Kolmogorov distance that a true sample of this size passes once in 1,000 times.
FURTHEST = 1.95 / math.sqrt(COUNT)


def normal_cdf(x):
    return 0.5 + 0.5 * math.erf(x / math.sqrt(2))


def truncated_cdf(x):
    return (normal_cdf(x) - normal_cdf(-2)) / (normal_cdf(2) - normal_cdf(-2))


def distance(sample, cdf):
    expected = np.array([cdf(x) for x in np.sort(sample.numpy()).tolist()])
    return np.abs(expected - np.arange(COUNT) / COUNT).max()


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64])
@pytest.mark.parametrize(
    ("draw", "parameters", "cdf"),
    [
        (tf.random.stateless_uniform, (-1, 3), lambda x: (x + 1) / 4),
        (tf.random.stateless_normal, (1, 2), lambda x: normal_cdf((x - 1) / 2)),
        (tf.random.stateless_truncated_normal, (0, 1), truncated_cdf),
        (tf.random.stateless_gamma, (2, 3), lambda x: 1 - math.exp(-3 * x) * (1 + 3 * x)),
        (tf.random.stateless_gamma, (0.5, 1), lambda x: math.erf(math.sqrt(x))),
    ],
)
def test_continuous_distributions(draw, parameters, cdf, dtype):
    sample = draw([COUNT], SEED, *parameters, dtype=dtype)
    assert sample.dtype == dtype
    assert distance(sample, cdf) < FURTHEST


def poisson_mass(k, rate):
    return math.exp(k * math.log(rate) - rate - math.lgamma(k + 1))


def binomial_mass(k, trials, p):
    return math.comb(trials, k) * p**k * (1 - p) ** (trials - k)


@pytest.mark.parametrize(
    ("draw", "parameters", "mass"),
    [
        (tf.random.stateless_uniform, (0, 7, tf.int32), lambda k, *_: 1 / 7),
        (tf.random.stateless_poisson, (2.5,), poisson_mass),
        (tf.random.stateless_poisson, (40.0,), poisson_mass),
        (tf.random.stateless_binomial, (12, 0.8), binomial_mass),
        (tf.random.stateless_binomial, (90, 0.3), binomial_mass),
    ],
)
def test_discrete_distributions(function, draw, parameters, mass):
    counts = np.bincount(function(lambda seed: draw([COUNT], seed, *parameters))(tf.constant(SEED)))
    expected = np.cumsum([mass(k, *parameters) for k in range(len(counts))])
    assert np.abs(np.cumsum(counts) / COUNT - expected).max() < FURTHEST


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16])
def test_half_floats_never_round_up_to_one(dtype):
    sample = tf.random.stateless_uniform([COUNT], SEED, dtype=dtype).numpy()
    assert sample.min() == 0 and 0.99 < sample.max() < 1


def test_categorical_follows_each_row_and_skips_impossible_classes():
    logits = [[1000 + math.log(3), -math.inf, 1000], [math.nan, 0, 0]]
    sample = tf.random.stateless_categorical(logits, COUNT, SEED).numpy()
    shares = [np.bincount(row) / COUNT for row in sample]
    np.testing.assert_allclose(shares, [[0.75, 0, 0.25], [0, 0.5, 0.5]], rtol=0.05)


def test_shuffle_gives_every_order_of_whole_rows():
    rows = tf.constant([[0, 0], [1, 1], [2, 2]])
    seen = {tf.random.stateless_shuffle(rows, [0, n]).numpy().tobytes() for n in range(60)}
    assert len(seen) == 6


def test_parameter_axes_come_last():
    assert tf.random.gamma([3], [1.0, 2.0], [[1.0]] * 4).shape == [3, 4, 2]
    assert tf.random.poisson([0], [1.0, 2.0]).shape == [0, 2]


@pytest.mark.parametrize(
    ("draw", "error"),
    [
        (lambda: tf.random.uniform([2], dtype=tf.int32), ValueError),
        (lambda: tf.random.uniform([2], 3, 3, tf.int32), tf.errors.InvalidArgumentError),
        (lambda: tf.random.uniform([-1, -2]), tf.errors.InvalidArgumentError),
        (lambda: tf.random.normal([2], dtype=tf.int32), tf.errors.InvalidArgumentError),
        (lambda: tf.random.categorical([0.0, 1.0], 1), tf.errors.InvalidArgumentError),
        (lambda: tf.random.stateless_uniform([2], 1), tf.errors.InvalidArgumentError),
        (lambda: tf.random.Generator.from_seed(1, "mersenne"), ValueError),
    ],
)
def test_bad_arguments(function, draw, error):
    with pytest.raises(error):
        function(draw)()
