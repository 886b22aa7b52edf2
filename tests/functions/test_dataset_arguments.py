"""Datasets and iterators as the arguments and results of compiled functions."""

import pytest

import headrace as tf

Dataset = tf.data.Dataset
SCALAR = tf.TensorSpec([], tf.int64)


def test_one_trace_serves_every_pipeline_of_an_element_spec():
    total = tf.function(lambda numbers: numbers.reduce(tf.constant(0, tf.int64), tf.add))
    pipelines = [Dataset.range(4), Dataset.range(3).map(lambda x: x * 10)]
    assert [int(total(numbers)) for numbers in pipelines] == [6, 30]
    assert total.experimental_get_tracing_count() == 1


def test_specs_in_an_input_signature():
    @tf.function(input_signature=[tf.data.DatasetSpec(tf.TensorSpec([None], tf.int64))])
    def first(batches):
        return next(iter(batches))

    assert first(Dataset.range(5).batch(2)).numpy().tolist() == [0, 1]
    assert first(Dataset.range(5).batch(3, drop_remainder=True)).numpy().tolist() == [0, 1, 2]
    with pytest.raises(TypeError, match="does not match"):
        first(Dataset.range(5))
    step = tf.function(lambda x: next(x)).get_concrete_function(tf.data.IteratorSpec(SCALAR))
    numbers = iter(Dataset.range(3))
    assert [int(step(numbers)), int(next(numbers)), int(step(numbers))] == [0, 1, 2]


def test_as_results(function):
    @function
    def start(count, given):
        numbers = Dataset.range(count)
        begun = iter(numbers)
        next(begun)
        return numbers, begun, given

    given = iter(Dataset.range(1))
    numbers, begun, same = start(tf.constant(3, tf.int64), given)
    assert ([int(x) for x in numbers], [int(x) for x in begun]) == ([0, 1, 2], [1, 2])
    assert same is given


def test_variables_made_in_a_datasets_function():
    made = []

    def shifted(x):
        if not made:
            made.append(tf.Variable(tf.zeros([100], tf.int64)))
        return tf.Variable(tf.constant(10, tf.int64)).assign_add(x) + made[0][0]

    numbers = Dataset.range(3).map(shifted)
    made[0][0].assign(100)
    assert [int(x) for x in numbers] == [110, 111, 112]
    with pytest.raises(ValueError, match="tensor_scatter_nd_update"):
        Dataset.range(3).map(lambda x: tf.Variable(x))
