"""Ops whose rule on a device is not their eager one. The whole table is run on request."""

import numpy as np
import pytest

import headrace as tf

RNG = np.random.default_rng(0)
X = RNG.normal(size=(4, 6)).astype(np.float32)
N = RNG.integers(-9, 9, (4, 6), np.int32)
SQUARE = X @ X.T + np.eye(4, dtype=np.float32)
IMAGES = RNG.normal(size=(2, 6, 6, 2)).astype(np.float32)


def exact(x, n, at):
    written = tf.identity(x)
    written[at, ::2] = -1.0
    return [
        tf.range(1.0, 200.0) / (x[0, 0] * 0 + 49),
        x / 49,
        x // 0.1,
        n // -4,
        n % -4,
        tf.pow(n, tf.abs(n) * 9),
        tf.cast(x * 1e10, tf.int32),
        tf.cast(x, tf.bfloat16) * 3 + 1,
        tf.cumsum(n, 1, reverse=True),
        tf.reduce_max(n[:0], 0),
        tf.reduce_any(n > 7, 1),
        tf.argmax(x, 1),
        tf.argsort(n, direction="DESCENDING", stable=True),
        tf.math.top_k(x, 2).indices,
        tf.searchsorted(tf.sort(n), n, "right"),
        tf.gather(x, [[3, 0]], axis=1),
        tf.gather(x[:0], n[0, :0]),
        tf.tensor_scatter_nd_update(x, [[1, 2], [0, 0], [1, 2], [1, 2]], x[0, :4]),
        tf.tensor_scatter_nd_max(n, [[1], [1]], n[2:]),
        x[at, ::-2],
        written,
        tf.random.stateless_uniform([5], [at, 2]),
    ]


def approximate(x, square, images):
    with tf.GradientTape() as tape:
        tape.watch(images)
        features = tf.nn.conv2d(images, tf.ones([3, 3, 2, 2]), 1, "SAME")
        pooled = tf.nn.max_pool2d(features, 2, 2, "VALID")
    factor = tf.linalg.cholesky(square)
    return [
        *(tf.math.erf(x), tf.math.lgamma(x), tf.nn.softmax(x), tf.math.cumulative_logsumexp(x)),
        *(factor, tf.linalg.triangular_solve(factor, x), tf.linalg.solve(square, x)),
        *(tf.linalg.det(square), tf.abs(tf.complex(x, x)), pooled, tape.gradient(pooled, images)),
    ]


@pytest.mark.parametrize(
    ("program", "arguments", "tolerance"),
    [(exact, (X, N, np.array(1, np.int32)), 0), (approximate, (X, SQUARE, IMAGES), 1e-4)],
    ids=["exact", "approximate"],
)
def test_agrees_with_eager(device, program, arguments, tolerance):
    tensors, compiled = [tf.constant(x) for x in arguments], tf.function(program)
    with device():
        results = compiled(*tensors)
    for place, (found, wanted) in enumerate(zip(results, program(*tensors), strict=True)):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        wide = [x.numpy().astype(np.float64) for x in (found, wanted)]
        np.testing.assert_allclose(*wide, tolerance, tolerance, err_msg=f"result {place}")
    assert device.launches(compiled, *tensors)
    assert "host: `" not in device.split(compiled, *tensors)


@pytest.mark.parametrize(
    "failing",
    [
        lambda x, at: x[at] + 1,
        lambda x, at: tf.tensor_scatter_nd_add(x, [[at, 0]], [1.0]),
        lambda x, at: tf.cast(x, tf.int32) // (at - 4),
        lambda x, at: tf.debugging.assert_less(x, tf.cast(-at, tf.float32)),
        lambda x, at: tf.linalg.solve(0 * x[:, :4], x),
        lambda x, at: tf.reshape(x, [at, 5]) + 1,
    ],
)
def test_raises_as_eagerly(device, failing):
    arguments = tf.constant(X), tf.constant(4)
    with pytest.raises(tf.errors.InvalidArgumentError) as eager:
        failing(*arguments)
    with device(), pytest.raises(tf.errors.InvalidArgumentError) as caught:
        tf.function(failing)(*arguments)
    assert str(caught.value).splitlines()[0] == str(eager.value).splitlines()[0]
    assert "lambda x, at" in str(caught.value)
