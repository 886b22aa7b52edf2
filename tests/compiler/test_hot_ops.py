"""Eager ops that have been called often enough to run as kernels."""

import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

import headrace as tf
from headrace._src.ops import hot_ops, op_kernels

RANDOM = np.random.default_rng(0)
X, Y = (tf.constant(RANDOM.normal(size=(7, 5))) for _ in range(2))
IMAGES, FILTERS = (tf.constant(RANDOM.normal(size=s)) for s in [(2, 6, 5, 3), (3, 3, 3, 4)])
IDS = tf.constant([0, 0, 1, 3, 3, 4, 4])


@pytest.fixture
def kernel_calls(monkeypatch):
    """Ops become hot after two calls. Has whether each later one was served by its kernel."""
    served, call = [], op_kernels._OpKernel.__call__

    def noting(self, tensors):
        results = call(self, tensors)
        served.append(results is not NotImplemented)
        return results

    monkeypatch.setattr(op_kernels._OpKernel, "__call__", noting)
    with mock.patch.multiple(hot_ops, HOT=0, FEWEST_CALLS=2):
        yield served


def with_gradients(op, *operands):
    with tf.GradientTape() as tape:
        tape.watch(operands)
        results = tf.nest.flatten(op(*operands))
        loss = sum(tf.reduce_sum(tf.sin(x)) for x in results if x.dtype.is_floating)
    return [*results, *tape.gradient(loss, operands)]


@pytest.mark.parametrize(
    ("op", "operands"),
    [
        (lambda x: tf.nn.softmax(x, axis=0), [X]),
        (lambda x: tf.nn.sparse_softmax_cross_entropy_with_logits(IDS, x), [X]),
        (lambda x, w: tf.nn.conv2d(x, w, [1, 2, 1, 1], "SAME"), [IMAGES, tf.Variable(FILTERS)]),
        (lambda x: tf.nn.moments(x, [0, 1]), [IMAGES]),
        (lambda x: tf.math.top_k(x, tf.constant(2)), [X]),
        (lambda x: tf.boolean_mask(x, IDS > 0), [X]),
        (lambda x: tf.gather_nd(x, IDS[:, None]), [tf.Variable(X)]),
        (lambda x: tf.einsum("ij,kj->ik", x, x), [X]),
        (lambda x, y: tf.clip_by_global_norm([x, y], 0.5), [X, Y]),
        (lambda x, y: tf.clip_by_global_norm([x, y], 0.5, use_norm=y[0, 0])[0][0], [X, Y]),
    ],
)
def test_a_hot_op_and_its_gradient_give_what_a_cold_one_does(kernel_calls, op, operands):
    cold, _, hot = (with_gradients(op, *operands) for _ in range(3))
    assert kernel_calls == [True]
    for a, b in zip(cold, hot, strict=True):
        assert type(a) is type(b)
        np.testing.assert_allclose(*map(tf.convert_to_tensor, (b, a)), 1e-9, 1e-12, strict=True)


def test_higher_orders_go_through_a_hot_op(kernel_calls):
    x = tf.constant([0.5, -1.0, 2.0], tf.float64)
    for _ in range(3):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            slope = tape.gradient(tf.nn.softplus(x), x)
            curve = tape.gradient(slope, x)
        third = tape.gradient(curve, x)
    s = 1 / (1 + np.exp(-x.numpy()))
    assert kernel_calls[0]
    np.testing.assert_allclose([slope, curve, third], [s, s * (1 - s), s * (1 - s) * (1 - 2 * s)])


def test_python_arguments_that_are_equal_but_differ_get_their_own_kernels(kernel_calls):
    x = tf.constant([1.0])
    for _ in range(3):
        padded = [tf.pad(x, [[1, 0]], constant_values=zero)[0] for zero in (0.0, -0.0)]
    assert kernel_calls == [True, True] and np.signbit(padded).tolist() == [False, True]


def test_a_hot_op_fails_with_the_words_of_a_cold_one(kernel_calls):
    def failure():
        with pytest.raises(tf.errors.InvalidArgumentError) as caught:
            tf.gather_nd(Y[:3], [[7]] + 0 * IDS[:1, None])
        return str(caught.value)

    cold = failure()
    for _ in range(2):
        tf.gather_nd(Y[:3], IDS[:1, None])
    assert failure() == cold and kernel_calls == [False]


def test_a_script_that_calls_ops_a_few_times_does_not_load_llvm_and_a_long_one_does():
    script = """
import sys, headrace as tf
x = tf.ones([8, 8])
for _ in range(20):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.nn.softmax(tf.nn.elu(tf.tile(x, [2, 1])))
    tape.gradient(y, x)
tf.maximum(tf.exp(x), 1.0) > 0
assert not {"llvmlite", "ml_dtypes"} & sys.modules.keys()
for _ in range(500):
    y = tf.nn.softmax(x)
assert "llvmlite" in sys.modules and y[0, 0] == 0.125
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
