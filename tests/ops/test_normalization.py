"""Batch and layer normalisation on tensors large enough for their passes, against NumPy."""

import numpy as np
import pytest
from window_references import assert_near

import headrace as tf

EPSILON = 1e-3


def normalise_and_back(x, scale, offset, up, axes):
    with tf.GradientTape() as tape:
        tape.watch([x, scale, offset])
        mean, variance = tf.nn.moments(x, axes, keepdims=True)
        y = tf.nn.relu(tf.nn.batch_normalization(x, mean, variance, offset, scale, EPSILON))
    return [y, mean, variance, *tape.gradient(y, [x, scale, offset], up)]


def reference(x, scale, offset, up, axes, is_on):
    x, rows = x.astype(float), tuple(range(x.ndim - 1))
    mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
    unit, up = (x - mean) / np.sqrt(variance + EPSILON), up * is_on.astype(float)
    by_unit = up * scale
    by_x = by_unit - by_unit.mean(axes, keepdims=True)
    by_x -= unit * (by_unit * unit).mean(axes, keepdims=True)
    y, by_x = np.maximum(unit * scale + offset, 0), by_x / np.sqrt(variance + EPSILON)
    return [y, mean, variance, by_x, (up * unit).sum(rows), up.sum(rows)]


@pytest.mark.parametrize("open_batch", [False, True])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((9, 21, 19, 24), (0, 1, 2)),
        ((701, 100), (0,)),
        ((3, 1001, 37), (0, 1)),
        ((7, 130, 96), (2,)),
    ],
    ids=str,
)
def test_normalisation(shape, axes, open_batch):
    rng = np.random.default_rng(0)
    x, up = (rng.normal(size=shape).astype(np.float32) for _ in range(2))
    given = (x + 3, *rng.normal(size=(2, shape[-1])).astype(np.float32), up)
    specs = [[None, *a.shape[1:]] if open_batch and a.ndim > 1 else a.shape for a in given]
    run = tf.function(
        lambda *given: normalise_and_back(*given, axes),
        input_signature=[*map(tf.TensorSpec, specs)],
    )
    found = run(*given)
    assert_near(found, reference(*given, axes, found[0].numpy() > 0), 2e-5)
    if len(axes) == len(shape) - 1:
        text = run.explain(*given)
        assert "column_moments" in text and "column_sums" in text


@pytest.mark.parametrize("rows", [0, 1, 255, 5000])
def test_a_variance_far_from_zero_and_around_another_centre(rows):
    x = np.random.default_rng(0).normal(1e4, 1, (rows, 70)).astype(np.float32)
    centre = np.linspace(9990, 10010, 70, dtype=np.float32)

    @tf.function(input_signature=[tf.TensorSpec([None, 70])])
    def sums(x):
        return tf.reduce_sum(x, 0), tf.reduce_sum(tf.square(x - centre), 0), tf.nn.moments(x, 0)[1]

    total, squares, variance = sums(x)
    wide = x.astype(float)
    np.testing.assert_allclose(total, wide.sum(0), 1e-6)
    np.testing.assert_allclose(squares, ((wide - centre) ** 2).sum(0), 1e-5, 1e-6)
    np.testing.assert_allclose(variance, wide.var(0) if rows else np.nan, 1e-4, 1e-6)


def test_the_gradient_of_a_large_cross_entropy_stores_no_exponentials():
    rng = np.random.default_rng(0)
    logits, labels = rng.normal(300, 3, (5, 5000)).astype("f"), rng.integers(1, 5000, 5)
    logits[:, 0] = -np.inf

    @tf.function(input_signature=[tf.TensorSpec([None, 5000]), tf.TensorSpec([None], tf.int64)])
    def slopes(logits, labels):
        with tf.GradientTape() as tape:
            tape.watch(logits)
            loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
        return tape.gradient(loss, logits)

    powers = np.exp(logits.astype(float) - 300)
    wanted = powers / powers.sum(1, keepdims=True) - (labels[:, None] == np.arange(5000))
    np.testing.assert_allclose(slopes(logits, labels), wanted, rtol=1e-5)
    lines = slopes.explain(logits, labels).splitlines()
    assert ["fused" in line for line in lines if " exp(" in line] == [True, True]


@pytest.mark.filterwarnings("ignore:invalid value")
def test_squares_about_a_centre_keep_infinities_and_nans_apart():
    def sums(x, centre):
        gaps = x - centre
        return tf.reduce_sum(x, 0), tf.reduce_sum(gaps * gaps, 0)

    x, centre = np.ones((9000, 8), "f"), np.zeros(8, "f")
    x[5, :5], x[7000, 3], centre[4] = [np.inf, -np.inf, np.nan, np.inf, np.inf], -np.inf, np.inf
    compiled = tf.function(sums)
    np.testing.assert_array_equal(compiled(x, centre), [x.sum(0), ((x - centre) ** 2).sum(0)])
    assert "column_moments(" in compiled.explain(x, centre)


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_variance_that_overflows_is_infinite_and_that_of_no_rows_sums_to_zero():
    specs = [tf.TensorSpec([None, 100, 30])]
    variance = tf.function(lambda x: tf.nn.moments(x, [0, 1])[1], input_signature=specs)
    assert np.isposinf(variance(np.full((90, 100, 30), 3e38, "f"))).all()

    @tf.function(input_signature=specs)
    def sums(x):
        return tf.reduce_sum(x, [0, 1]), tf.reduce_sum(
            tf.square(x - np.full(30, np.inf, "f")), [0, 1]
        )

    assert not np.any(sums(np.ones((0, 100, 30), "f")))
