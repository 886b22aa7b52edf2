"""The three programs that Headrace exists to run, with their near relatives."""

import numpy as np
import pytest

import headrace as tf


def test_iterator_argument_advances_across_calls(function):
    stream = iter(tf.data.Dataset.from_tensor_slices(list(range(10))).repeat())

    @function
    def take_seven(source):
        total = 0
        for _ in range(7):
            total += next(source)
        return total

    assert take_seven(stream).numpy() == 21
    assert next(stream).numpy() == 7
    assert take_seven(stream).numpy() == 8 + 9 + 0 + 1 + 2 + 3 + 4


def test_exhausted_iterator_raises_and_keeps_earlier_writes(function):
    stream = iter(tf.data.Dataset.range(3))
    seen = tf.Variable(0, dtype=tf.int64)

    @function
    def drain(source):
        for _ in tf.range(5):
            seen.assign_add(next(source) + 1)

    with pytest.raises((tf.errors.OutOfRangeError, StopIteration)):
        drain(stream)
    assert seen.numpy() == 6


def make_counter(function):
    class Counter:
        def __init__(self):
            self.count = tf.Variable(0, trainable=False, dtype=tf.float32)
            self.step = tf.constant(1, dtype=tf.float32)
            self.rows = tf.data.Dataset.from_tensor_slices([0, 1, 2])

        @function
        def over_range(self):
            self.count.assign(0)
            for _ in tf.range(3):
                self.count.assign(self.count + self.step)
                tf.print(self.count)
            tf.print(self.count)
            return self.count

        @function
        def over_dataset(self):
            self.count.assign(0)
            for _ in self.rows:
                self.count.assign(self.count + self.step)
                tf.print(self.count)
            tf.print(self.count)
            return self.count

        @function
        def through_alias(self):
            self.count.assign(0)
            alias = self.count
            for _ in self.rows:
                self.count.assign(self.count + self.step)
                alias = self.count
                tf.print(alias)
            tf.print(self.count)
            return alias

        @function
        def python_float(self):
            count = 0.0
            for _ in self.rows:
                count += 1.0
                tf.print(tf.convert_to_tensor(count))
            tf.print(tf.convert_to_tensor(count))
            return count

    return Counter()


@pytest.mark.parametrize("method", ["over_range", "over_dataset", "through_alias", "python_float"])
def test_writes_and_prints_happen_in_program_order(function, method, capfd):
    counter = make_counter(function)
    run = getattr(counter, method)
    for _ in range(2):
        capfd.readouterr()
        assert float(tf.convert_to_tensor(run())) == 3.0
        printed = [line for line in capfd.readouterr().err.splitlines() if line.isdigit()]
        assert printed == ["1", "2", "3", "3"]


def test_bound_method_keeps_its_object_alive(function):
    run = make_counter(function).over_range
    assert float(tf.convert_to_tensor(run())) == 3.0


def filled_batches(function, write):
    def fill(seed):
        table = tf.zeros((200, 2), dtype=tf.float64)
        _, table = tf.while_loop(
            lambda row, _: tf.less(row, 200),
            lambda row, table: (tf.add(row, 1), write(table, row, tf.cast(seed, tf.float64))),
            loop_vars=(tf.constant(0), table),
        )
        return table

    batches = (
        tf.data.Dataset.from_tensor_slices(np.arange(100))
        .map(fill, num_parallel_calls=tf.data.AUTOTUNE)
        .batch(10, drop_remainder=True)
        .prefetch(tf.data.AUTOTUNE)
    )

    @function
    def column_sums():
        total = tf.zeros([2], tf.float64)
        for batch in batches:
            total += tf.reduce_sum(batch, axis=[0, 1])
        return total

    return column_sums().numpy().tolist()


def test_scatter_in_a_loop_in_a_map(function):
    def write(table, row, value):
        return tf.tensor_scatter_nd_update(table, [[row, 0], [row, 0]], [value, value])

    assert filled_batches(function, write) == [200.0 * 4950, 0.0]


@pytest.mark.beyond
def test_item_assignment_in_a_loop_in_a_map(function):
    def write(table, row, value):
        table[row, 0] = value
        return table

    assert filled_batches(function, write) == [200.0 * 4950, 0.0]


@pytest.mark.beyond
def test_variable_made_from_a_slice_in_a_loop_names_the_line_and_the_fix(function):
    def write(table, row, value):
        tf.Variable(lambda: table[row, 0]).assign(value)
        return table

    with pytest.raises((TypeError, ValueError)) as caught:
        filled_batches(function, write)
    message = str(caught.value)
    assert "tf.Variable(lambda: table[row, 0]).assign(value)" in message
    assert "tensor_scatter_nd_update" in message
    assert len(message.splitlines()) <= 15
