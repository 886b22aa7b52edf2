"""What stays known of a shape while tracing, and ops on tensors whose rank is unknown."""

import numpy as np
import pytest

import headrace as tf


def traced(op, shape, dtype=tf.float32):
    return tf.function(op, input_signature=[tf.TensorSpec(shape, dtype)], autograph=False)


def without_rank(op):
    """`op`, compiled for a tensor whose rank is unknown. An argument's rank would be known."""
    return tf.function(lambda x: op(tf.numpy_function(np.copy, [x], tf.float32)))


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (lambda x: tf.zeros(tf.shape(x)), [None, 3, 4]),
        (lambda x: tf.ones(tf.shape(x)[1:]), [3, 4]),
        (lambda x: tf.reshape(x, [tf.shape(x)[0], -1]), [None, 12]),
        (lambda x: tf.reshape(x, tf.concat([tf.shape(x)[:-1], [2, 2]], 0)), [None, 3, 2, 2]),
        (lambda x: tf.range(tf.shape(x)[-1]), [4]),
        (lambda x: tf.tile(x, [2, 1, 2]), [None, 3, 8]),
        (lambda x: tf.pad(x, [[0, 0], [1, 1], [0, 0]]), [None, 5, 4]),
        (lambda x: tf.roll(x, tf.shape(x)[0], 1), [None, 3, 4]),
        (lambda x: tf.random.normal(tf.shape(x)), [None, 3, 4]),
    ],
)
def test_known_dimensions_stay_known(op, expected):
    seen = []
    traced(lambda x: seen.append(op(x).shape), [None, 3, 4]).get_concrete_function()
    assert seen == [expected]


OF_ANY_RANK = {
    "size": lambda x: [tf.size(x), tf.rank(x), tf.shape(x)],
    "flatten": lambda x: tf.reshape(x, [-1]),
    "like": lambda x: tf.zeros_like(x) + tf.ones(tf.shape(x)),
    "layout": lambda x: tf.transpose(tf.squeeze(tf.expand_dims(x, -1))),
    "join": lambda x: tf.concat([tf.stack([x, x]), x[None]], 0),
    "split": lambda x: tf.split(x, 2),
    "subscript": lambda x: [x[..., 1:], x[: tf.size(x) // 4], x[x > 2]],
    "gather": lambda x: tf.gather(x, [1, 0], axis=-1),
    "reduce": lambda x: [tf.reduce_sum(x), tf.reduce_max(x, -1), tf.argmax(x)],
    "divide": lambda x: 100 // (tf.cast(x, tf.int32) + 1),
    "all but the first axis": lambda x: tf.reduce_sum(x, tf.range(1, tf.rank(x))),
    "named tuple": lambda x: tf.math.top_k(x, 2).indices,
    "stateless": lambda x: tf.random.stateless_uniform(tf.shape(x), [1, 2]),
}


@pytest.mark.parametrize("op", OF_ANY_RANK.values(), ids=OF_ANY_RANK)
def test_ops_on_unknown_ranks_give_the_eager_result(op):
    compiled = without_rank(op)
    for shape in ([12], [2, 3, 2]):
        x = tf.reshape(tf.range(12.0), shape)
        for found, wanted in zip(*map(tf.nest.flatten, (compiled(x), op(x))), strict=True):
            np.testing.assert_array_equal(found.numpy(), wanted.numpy(), strict=True)


def test_a_result_whose_shape_is_the_same_at_any_rank_has_that_shape():
    seen = []
    traced(lambda x: seen.extend([tf.reduce_sum(x), tf.transpose(x)]), None).get_concrete_function()
    assert [x.shape.rank for x in seen] == [0, None]


def test_a_draw_of_unknown_rank_takes_one_key():
    def noise(x):
        return tf.random.uniform(tf.shape(x)) + tf.random.uniform([])

    results = []
    for how in (noise, without_rank(noise)):
        tf.random.set_seed(3)
        results.append(how(tf.zeros([2, 2])).numpy())
    tf.random.set_seed(None)
    np.testing.assert_array_equal(*results)


def test_an_axis_may_be_staged():
    x = tf.reshape(tf.range(6), [2, 3])
    joined = traced(lambda axis: tf.concat([x, x], axis), [], tf.int32)
    assert [joined(axis).shape for axis in (0, 1)] == [[4, 3], [2, 6]]


def test_a_rank_that_does_not_fit_fails_at_run_time():
    with pytest.raises(tf.errors.InvalidArgumentError, match="Too many indices"):
        without_rank(lambda x: x[0, 0])(tf.zeros([2]))


def test_a_number_of_results_cannot_be_staged():
    with pytest.raises(ValueError, match=r"(?s)known while tracing.*tf\.split\(tf\.zeros"):
        traced(lambda count: tf.split(tf.zeros([4]), count), [], tf.int32)(2)


def test_gradients_pass_through_ops_on_unknown_ranks():
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            total = tf.reduce_sum(tf.transpose(x)[1:] * 3)
        return tape.gradient(total, x)

    assert without_rank(slope)(tf.zeros([1, 3])).numpy().tolist() == [[0, 3, 3]]
