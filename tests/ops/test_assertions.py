"""What a failed assertion says, and when it stops the program."""

import pytest

import headrace as tf


def test_a_comparison_shows_the_elements_that_fail(function):
    @function
    def compare(x):
        tf.debugging.assert_less(x, 3, message="too {big}")

    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        compare(tf.constant([[1, 5], [7, 2]]))
    assert caught.value.message.splitlines()[:5] == [
        "too {big}",
        "Condition x < y did not hold element-wise.",
        "It fails in 2 of 4 places, first at [0, 1]:",
        "x = 5, 7",
        "y = 3",
    ]


def test_assert_summarizes_its_data(function):
    @function
    def insist(x):
        tf.Assert(tf.reduce_sum(x) < 0, ["values:", x], summarize=2)

    with pytest.raises(tf.errors.InvalidArgumentError, match=r"values:\n1, 2, \.\.\."):
        insist(tf.constant([1, 2, 3]))


def test_a_message_may_be_a_tensor(function):
    insist = function(lambda x, message: tf.debugging.assert_positive(x, message))
    with pytest.raises(tf.errors.InvalidArgumentError, match="^from data\n"):
        insist(tf.constant(0), tf.constant("from data"))


def test_an_unused_check_stops_later_effects(function):
    count = tf.Variable(0)

    @function
    def step(x):
        count.assign_add(1)
        tf.debugging.check_numerics(x, "loss")
        count.assign_add(10)

    with pytest.raises(tf.errors.InvalidArgumentError, match="loss : Tensor had Inf and NaN"):
        step(tf.constant([float("inf"), float("nan")]))
    assert int(count) == 1
