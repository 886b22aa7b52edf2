"""The ops that deal with effects and state, and so have no rows."""

import logging
import time

import numpy as np

import headrace as tf


def test_effects_happen_in_order_and_grouping_adds_none(function):
    total = tf.Variable(1)

    @function
    def run():
        with tf.control_dependencies([total.assign_add(2), tf.no_op()]):
            tf.group(total.assign(total * 10))
            return total.read_value()

    assert run() == 30


def test_timestamp_is_read_at_each_call(function):
    now = function(lambda: tf.timestamp())
    for _ in range(2):
        assert time.time() <= now().numpy() <= time.time()


def test_a_created_state_starts_the_stream_of_its_seed():
    made = tf.random.Generator.from_state(tf.random.create_rng_state(7, "philox"), "philox")
    seeded, other = tf.random.Generator.from_seed(7), tf.random.Generator.from_seed(8)
    assert made.normal([]) == seeded.normal([]) != other.normal([])


def test_is_tensor():
    values = tf.constant(1), tf.Variable(1), tf.ragged.constant([[1]]), 1, np.ones(1)
    assert list(map(tf.is_tensor, values)) == [True, True, True, False, False]


def test_get_logger_gives_one_logger():
    assert isinstance(tf.get_logger(), logging.Logger) and tf.get_logger() is tf.get_logger()
