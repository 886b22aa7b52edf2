"""Shapes that take the blocked, shared, strided and tiled paths agree with eager mode."""

import numpy as np
import pytest

import headrace as tf


def agree(program, *arrays, open_shapes=False):
    specs = [tf.TensorSpec([None] * x.ndim, x.dtype) for x in arrays] if open_shapes else None
    found = tf.function(program, input_signature=specs)(*arrays)
    for ours, eager in zip(found, program(*map(tf.constant, arrays)), strict=True):
        assert ours.shape == eager.shape
        np.testing.assert_allclose(ours, eager, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    ("shape", "open_shapes"),
    [((3000, 70), False), ((3000, 70), True), ((50, 3), False), ((64, 28, 28, 3), False)],
)
def test_reductions(shape, open_shapes):
    x = np.random.default_rng(0).normal(size=shape).round(1).astype(np.float32)
    x.flat[7] = np.nan

    def program(x):
        columns = tf.reduce_sum(x, list(range(len(shape) - 1)))
        places = tf.argmax(x, -1), tf.argmin(x, 0)
        return tf.reduce_max(x), tf.reduce_min(x + 1, -1), columns, *places, x[..., ::2] + 1

    agree(program, x, open_shapes=open_shapes)


def test_a_vector_that_every_fused_row_reads():
    x = np.random.default_rng(0).integers(-1, 2, (260, 130)).astype(np.float32)
    agree(lambda x: [tf.nn.softmax((tf.reduce_sum(x, 0) + 1) * x)], x)


@pytest.mark.parametrize(("length", "count"), [(803, 4), (5000, 41), (100, 1)])
def test_top_k_with_ties(length, count):
    x = np.random.default_rng(0).integers(0, 300, (4, length)).astype(np.float32)
    x[0], x[1] = 0, np.arange(length)
    agree(lambda x: tf.math.top_k(x, count), x)


@pytest.mark.parametrize(
    ("rows", "inner", "columns", "open_shapes"),
    [(100, 70, 10, False), (1, 50, 30, False), (130, 600, 131, False), (5, 0, 7, True)],
)
def test_products(rows, inner, columns, open_shapes):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=(3, *s)).astype("f") for s in ((rows, inner), (inner, columns)))

    def program(a, b, flipped_a, flipped_b):
        return (
            *(a @ b, a[:1] @ b, tf.matmul(flipped_a, b, transpose_a=True)),
            *(
                tf.matmul(a[0], flipped_b[0], False, True),
                tf.matmul(flipped_a, flipped_b, True, True),
            ),
        )

    agree(program, a, b, a.swapaxes(1, 2), b.swapaxes(1, 2), open_shapes=open_shapes)


@pytest.mark.parametrize("length", [4, 4000])
def test_a_kept_array_argument_is_a_copy(length):
    keep, x = tf.function(lambda x: x), np.zeros(length, np.float32)
    kept = []
    for step in range(6):
        x[:] = step
        kept.append(keep(x))
    assert [float(tensor[-1]) for tensor in kept] == [0, 1, 2, 3, 4, 5]
