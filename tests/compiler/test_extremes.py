"""Sizes and numbers at the edges, where machine code and NumPy could part ways."""

import numpy as np
import pytest

import headrace as tf

LARGEST = 2**63 - 1


def wide(number):
    return tf.constant(number, tf.int64)


@pytest.mark.parametrize("staged_rows", [True, False])
def test_a_size_in_bytes_that_would_wrap_around_is_refused(staged_rows):
    @tf.function
    def product(rows):
        return tf.matmul(tf.zeros([rows, 0]), tf.zeros([0, 2**20]))

    with pytest.raises(tf.errors.ResourceExhaustedError):
        product(wide(2**44) if staged_rows else 2**44)
    assert product(wide(1)).shape == (1, 2**20)


@pytest.mark.parametrize(
    "bounds",
    [(-LARGEST, LARGEST, 2**62), (LARGEST, -LARGEST, -LARGEST - 1), (4, 4, -3), (0, 7, 3)],
)
def test_a_range_may_span_more_than_an_int64_holds(function, bounds):
    assert function(tf.range)(*map(wide, bounds)).numpy().tolist() == list(range(*bounds))


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: x[5],
        lambda x: x + x[:2],
        lambda x: tf.broadcast_to(x, [4]),
        lambda x: tf.argmax(x[:0]),
        lambda x: tf.matmul(x[None], x[None]),
    ],
)
def test_shapes_that_turn_out_wrong_are_a_value_error_too(function, misuse):
    with pytest.raises(ValueError) as caught:
        function(misuse, input_signature=[tf.TensorSpec([None])])(tf.ones(3))
    assert isinstance(caught.value, tf.errors.InvalidArgumentError)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_complex_product_rounds_each_step(function, dtype):
    x, y = (np.random.default_rng(0).normal(size=(2, 50, 2)) @ [1, 1j]).astype(dtype)
    found = function(tf.multiply)(x, y).numpy()
    np.testing.assert_array_equal(found.real, x.real * y.real - x.imag * y.imag)
    np.testing.assert_array_equal(found.imag, x.real * y.imag + x.imag * y.real)


@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float32])
def test_relu_and_sign_of_a_negative_zero_are_positive(function, dtype):
    found = function(lambda x: 1 / tf.stack([tf.nn.relu(x), tf.sign(x)]))(tf.constant(-0.0, dtype))
    assert found.numpy().tolist() == [np.inf, np.inf]


def test_a_half_quotient_is_rounded_before_its_floor(function):
    x, y = tf.constant([-1e-4, 4094], tf.float16), tf.constant([60000, 2.002], tf.float16)
    assert function(lambda x, y: x // y)(x, y).numpy().tolist() == [0, 2045]
