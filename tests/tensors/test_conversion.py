"""Python and NumPy values become the tensors that TensorFlow makes of them."""

import numpy as np
import pytest

import headrace as tf


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        ([[1, 2], (3, 4)], tf.int32, [[1, 2], [3, 4]]),
        ([1, 2**31], tf.int64, [1, 2**31]),
        ([1, 2.5], tf.float32, [1.0, 2.5]),
        ([1, True], tf.int32, [1, 1]),
        ([[], []], tf.float32, [[], []]),
        (range(2), tf.int32, [0, 1]),
        (["é", b"b"], tf.string, ["é".encode(), b"b"]),
        (np.array([1]), tf.int64, [1]),
        (np.float64(1), tf.float64, 1.0),
        ([np.float64(1), 2], tf.float64, [1.0, 2.0]),
        ([2.0, np.float64(1)], tf.float32, [2.0, 1.0]),
        ([np.int64(1), np.array(2)], tf.int32, [1, 2]),
        ([np.array([1, 2], np.uint8)], tf.int32, [[1, 2]]),
        ([tf.constant(1, tf.int8), 2], tf.int8, [1, 2]),
        (tf.TensorShape([2, 3]), tf.int32, [2, 3]),
    ],
)
def test_inferred_dtype(value, dtype, expected):
    tensor = tf.convert_to_tensor(value)
    assert (tensor.dtype, tensor.numpy().tolist()) == (dtype, expected)


@pytest.mark.parametrize(
    ("value", "dtype", "error"),
    [
        ([1.0], tf.int32, TypeError),
        (1, tf.bool, TypeError),
        ("a", tf.float32, TypeError),
        ([[1], [2, 3]], None, ValueError),
        ([[1], 2], None, ValueError),
        ([1, "a"], None, ValueError),
        ([True, 1], None, ValueError),
        (None, None, ValueError),
        (2**64, None, ValueError),
        (tf.constant(1), tf.float32, ValueError),
    ],
)
def test_refused_values(value, dtype, error):
    with pytest.raises(error):
        tf.convert_to_tensor(value, dtype)


def test_a_list_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError):
        tf.constant(loop)


def test_arrays_are_copied_in():
    array = np.zeros(2, np.float32)
    tensor = tf.constant(array)
    array[0] = 1
    assert tensor.numpy().tolist() == [0, 0]


def test_values_beside_an_operator_take_the_dtype_of_the_tensor(function):
    @function
    def combine(floats, small):
        return np.array([1.0, 2.0]) + floats, (1, 2) * floats, small + 300, small > -1

    results = combine(tf.constant([1.0, 2.0]), tf.constant([1, 2], tf.uint8))
    assert [x.dtype for x in results] == [tf.float32, tf.float32, tf.uint8, tf.bool]
    assert [x.numpy().tolist() for x in results] == [[2, 4], [1, 4], [45, 46], [False, False]]


@pytest.mark.parametrize("other", [1.5, 1.0, [0.5, 1], "a", tf.constant(1, tf.int64)])
def test_an_integer_tensor_is_never_promoted(function, other):
    with pytest.raises(TypeError):
        function(lambda x: x * other)(tf.constant([1, 2]))


def test_equality_of_unlike_things(function):
    x = tf.constant([1, 2])
    assert (x == None) is False  # noqa: E711
    same, different = function(lambda x: (x == [1, 2, 3], x != [1, 2, 3]))(x)
    assert (same.numpy(), different.numpy()) == (False, True)
    with pytest.raises(TypeError):
        _ = tf.constant(True) == 1


def test_round_and_the_product_of_masks(function):
    rounded, both = function(lambda x: (round(x), (x > 1) * (x < 2)))(tf.constant([0.5, 1.5, 2.5]))
    assert rounded.numpy().tolist() == [0, 2, 2]
    assert both.numpy().tolist() == [False, True, False]


@pytest.mark.parametrize(
    "op",
    [
        tf.identity,
        tf.convert_to_tensor,
        lambda x: tf.cast(x, x.dtype),
        lambda x: tf.reshape(x, [2]),
        lambda x: tf.split(x, 1)[0],
        lambda x: tf.concat([x], 0),
        lambda x: tf.expand_dims(x, 0),
    ],
)
def test_a_result_does_not_follow_item_assignment_to_its_source(op):
    source = tf.constant([1, 2])
    result = op(source)
    source[0] = 9
    assert result.numpy().ravel().tolist() == [1, 2]
