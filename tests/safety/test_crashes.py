"""What would overflow a stack or memory raises, and the next call works."""

import threading

import numpy as np
import pytest
from safety.support import cap_memory, isolated, linux_only, on_threads

import headrace as tf

Dataset = tf.data.Dataset
TOO_LARGE = {
    "zeros": lambda n: tf.zeros([n, n]),
    "strings": lambda n: tf.fill([n, n], "a"),
    "tile": lambda n: tf.tile(tf.ones([2, 2]), [n, n]),
    "repeat": lambda n: tf.repeat(tf.ones([2]), n * n),
    "one_hot": lambda n: tf.one_hot(tf.zeros([1000], tf.int32), n * n),
    "range": lambda n: tf.range(n * n),
    "pad": lambda n: tf.pad(tf.ones([2, 2]), [[0, n], [0, n]]),
    "product": lambda n: tf.ones([n, 1]) @ tf.ones([1, n]),
    "array": lambda n: tf.TensorArray(tf.float32, size=n * n).write(0, 1.0).stack(),
    "growth": lambda n: tf.TensorArray(tf.float32, 0, True).write(n * n, 1.0).stack(),
}


@tf.function
def depth_of(n):
    return 0 if n == 0 else depth_of(n - 1) + 1


@linux_only
@isolated
def test_sizes_that_cannot_fit_are_refused_under_a_cap_on_memory():
    fill = tf.function(lambda n: tf.fill([n], 1.0))
    fill(tf.constant(1))
    cap_memory(1 << 30)
    for make in TOO_LARGE.values():
        for version in (make, tf.function(make)):
            with pytest.raises(tf.errors.ResourceExhaustedError):
                version(tf.constant(10**6, tf.int64))
    with pytest.raises(tf.errors.ResourceExhaustedError):
        fill(tf.constant(2**29))  # The machine may have this much, but the process may not.
    with pytest.raises(tf.errors.ResourceExhaustedError):
        next(iter(Dataset.from_tensors(tf.ones([1000])).repeat().batch(10**12)))
    assert fill(tf.constant(2)).numpy().tolist() == [1, 1]
    huge = Dataset.range(5).shuffle(10**12).batch(10**12).prefetch(10**12)
    assert sorted(next(huge.as_numpy_iterator())) == [0, 1, 2, 3, 4]


@isolated
def test_deep_recursion_raises_on_any_stack():
    def go_too_deep(_=None):
        with pytest.raises(RecursionError, match="depth_of"):
            depth_of(tf.constant(10**9))
        assert depth_of(tf.constant(100)) == 100

    go_too_deep()
    assert depth_of(tf.constant(10_000)) == 10_000
    threading.stack_size(256 << 10)
    on_threads(1, go_too_deep)
    slow = Dataset.range(10**9, 10**9 + 4, output_type=tf.int32).map(depth_of, 2).prefetch(2)
    with pytest.raises(RecursionError):
        next(iter(slow))

    @tf.function
    def through_python(n):
        if n > 0:
            return tf.ensure_shape(tf.py_function(through_python, [n - 1], tf.int32), [])
        return depth_of(tf.constant(10**9))

    with pytest.raises(RecursionError):
        through_python(tf.constant(20))


@isolated
def test_a_thread_with_a_small_stack_compiles_and_runs_or_is_told():
    def normalised_often(x):
        for scale in (2.0, 3.0, 5.0, 7.0):
            x = tf.reverse(tf.nn.softmax(x * scale), [0])
        return x

    rows, square = tf.random.uniform([3, 8192]), tf.ones([300, 300])
    product = tf.function(lambda x: x @ x)
    assert product(square)[0, 0] == 300
    threading.stack_size(128 << 10)  # First, or the C library would reuse the larger stack.
    with pytest.raises(RecursionError, match="stack_size"):
        on_threads(1, lambda _: product(square))
    threading.stack_size(256 << 10)
    (result,) = on_threads(1, lambda _: tf.function(normalised_often)(rows))
    np.testing.assert_allclose(result, normalised_often(rows), rtol=1e-4)
    assert on_threads(1, lambda _: product(square))[0][0, 0] == 300
    assert threading.stack_size() == 256 << 10


@isolated
def test_a_chain_of_datasets_deeper_than_the_stack_is_refused_and_freed():
    @tf.function
    def chain(length):
        dataset = Dataset.range(2)
        for _ in tf.range(length):
            dataset = dataset.map(lambda x: x + 1)
        return dataset

    with pytest.raises(RecursionError):
        iter(chain(tf.constant(500_000)))
    assert list(chain(tf.constant(1000)).as_numpy_iterator()) == [1000, 1001]


def test_a_python_loop_may_add_hundreds_of_stages():
    options = tf.data.Options()
    options.deterministic = False
    dataset = Dataset.range(1).with_options(options)
    for number in range(1, 100):
        dataset = dataset.concatenate(Dataset.range(number, number + 1))
    for _ in range(200):
        dataset = dataset.map(lambda x: x + 1)
    assert dataset.cardinality() == 100
    assert dataset.options().deterministic is False
    iterator = dataset.as_numpy_iterator()
    assert [next(iterator) for _ in range(3)] == [200, 201, 202]
    other = dataset.as_numpy_iterator()
    other.set_state(iterator.get_state())
    assert list(other) == list(range(203, 300))


def test_a_pipeline_that_doubles_again_and_again_is_refused():
    dataset = Dataset.range(1)
    with pytest.raises(ValueError, match="100000 stages"):
        for _ in range(64):
            dataset = dataset.concatenate(dataset)


@isolated
def test_deep_and_circular_structures_are_refused():
    deep, circular = tf.constant(1), []
    circular.append(circular)
    for _ in range(20_000):
        deep = (deep,)
    for use in (tf.function(lambda x: x), tf.nest.flatten, tf.constant, Dataset.from_tensors):
        for structure in (deep, circular):
            with pytest.raises((RecursionError, ValueError)):
                use(structure)
