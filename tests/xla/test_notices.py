"""Warnings that only a run can find come back from a launch."""

import pytest

import headrace as tf

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def slope():
    weights = tf.Variable([1.0, 2.0])

    def slope(x):
        with tf.GradientTape() as tape:
            y = x * weights if tf.reduce_sum(x) > 0 else x
        return tape.gradient(y, weights)

    return slope


@pytest.mark.parametrize("earlier_calls", [1, 20])
def test_a_launch_tells_of_zeros_in_place_of_none(device, slope, earlier_calls):
    step, ones = tf.function(slope), tf.ones([2])
    with device():
        for _ in range(earlier_calls):
            step(ones)
        with pytest.warns(UserWarning, match=r"tape\.gradient"):
            step(-ones)
            if earlier_calls > 16:
                tf.test.experimental.sync_devices()
        assert step(-ones).numpy().tolist() == [0, 0]
        tf.test.experimental.sync_devices()  # It is told once.
    assert device.launches(step, ones) == earlier_calls + 2


@pytest.mark.parametrize("steps", [int, tf.constant])
def test_one_step_among_many_in_a_launch_is_told(device, slope, steps):
    @tf.function
    def total(rows, count):
        found = tf.zeros([2])
        for place in tf.range(count):
            found += slope(rows[place])
        return found

    with device():
        total(tf.ones([3, 2]), steps(3))
        with pytest.warns(UserWarning, match=r"tape\.gradient"):
            found = total(tf.constant([[1.0, 1], [-1, -1], [2, 2]]), steps(3))
    assert found.numpy().tolist() == [3, 3]


def test_one_replica_among_several_is_told(slope):
    strategy = tf.distribute.MirroredStrategy([f"XLA_CPU:{number}" for number in range(4)])

    def on_replica(odd_one):
        number = tf.distribute.get_replica_context().replica_id_in_sync_group
        return slope(tf.where(number == odd_one, -1.0, tf.ones([2])))

    step = tf.function(lambda odd_one: strategy.run(on_replica, (odd_one,)))
    step(tf.constant(9))
    with pytest.warns(UserWarning, match=r"tape\.gradient"):
        step(tf.constant(2))
    assert "take turns" not in step.explain(tf.constant(2))
