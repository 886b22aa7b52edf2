"""Eager updates of a part of a large Variable that compiled code has seen."""

import tracemalloc

import numpy as np
import pytest

import headrace as tf

KEYS = [3, (-1, 2), np.s_[5:1:-2, ::7], np.s_[..., None, 4], np.s_[9:9]]


@pytest.fixture
def variable():
    made = tf.Variable(tf.zeros([1000, 500]))
    tf.function(lambda: made.assign_add(tf.ones_like(made)))()
    return made


def test_slices_are_assigned_and_earlier_reads_stay(variable):
    before, expected = variable.read_value(), np.ones([1000, 500], np.float32)
    for number, key in enumerate(KEYS):
        variable[key].assign(number)
        expected[key] = number
    with pytest.raises(tf.errors.InvalidArgumentError):
        variable[1000, 0] = 7.0
    np.testing.assert_array_equal(variable, expected)
    assert (before.numpy() == 1).all()


def test_an_update_does_not_copy_the_whole(variable):
    def update(row):
        variable[row].assign(tf.zeros([500]))
        variable.scatter_nd_add([[row, 1]], [2.0])

    update(0)
    tracemalloc.start()
    try:
        update(1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 200_000 and float(tf.reduce_sum(variable[:2])) == 4
