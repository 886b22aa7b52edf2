"""No update is lost between threads."""

import time

import numpy as np
from safety.support import isolated, on_threads

import headrace as tf


@isolated
def test_threads_that_trace_at_once_share_one_trace_and_its_variables():
    class Counter(tf.Module):
        total = None

        @tf.function
        def add(self, x):
            if self.total is None:
                time.sleep(0.01)
                self.total = tf.Variable(0)
            self.total.assign_add(x)

    counter = Counter()
    on_threads(8, lambda number: [counter.add(tf.constant(number)) for _ in range(100)])
    assert counter.total == 100 * sum(range(8))
    assert counter.add.experimental_get_tracing_count() == 2


@isolated
def test_threads_compile_functions_that_call_one_another():
    @tf.function
    def even(x, steps):
        time.sleep(0.002)
        return odd(x + 1, steps - 1) if steps else x

    @tf.function
    def odd(x, steps):
        time.sleep(0.002)
        return even(x * 2, steps - 1) if steps else x

    results = on_threads(4, lambda number: (even, odd)[number % 2](tf.ones([number + 1]), 2))
    assert [x.numpy().tolist() for x in results] == [[4], [3] * 2, [4] * 3, [3] * 4]


@isolated
def test_eager_and_compiled_updates_add_up_exactly():
    scalar, vector = tf.Variable(0), tf.Variable(tf.zeros([300], tf.int32))

    def add(steps):
        for _ in tf.range(steps):
            scalar.assign_add(1)
            vector.assign_add(tf.ones_like(vector))
            vector.scatter_nd_add([[0]], [1])

    compiled = tf.function(add)
    plans = [(add, 100, 5), (compiled, 1, 2000), (compiled, 50_000, 4)] * 2
    on_threads(6, lambda n: [plans[n][0](tf.constant(plans[n][1])) for _ in range(plans[n][2])])
    total = sum(steps * calls for _, steps, calls in plans)
    assert scalar == total
    np.testing.assert_array_equal(vector, [2 * total] + [total] * 299)


@isolated
def test_python_and_compiled_loops_share_an_iterator():
    iterator = iter(tf.data.Dataset.range(20_000).shuffle(100))

    @tf.function
    def drain():
        taken = tf.TensorArray(tf.int64, 0, dynamic_size=True, element_shape=[])
        for x in iterator:
            taken = taken.write(taken.size(), x)
        return taken.stack()

    parts = on_threads(4, lambda n: drain().numpy() if n % 2 else [int(x) for x in iterator])
    assert sorted(np.concatenate(parts)) == list(range(20_000))


@isolated
def test_another_thread_sees_progress_and_can_end_the_loop():
    steps, goes_on = tf.Variable(0, dtype=tf.int64), tf.Variable(True)

    @tf.function
    def train():
        while goes_on:
            steps.assign_add(1)

    def watch():
        seen = {0}
        while len(seen) < 5:
            seen.add(int(steps))
            time.sleep(0.001)
        goes_on.assign(False)
        return max(seen)

    assert 0 < on_threads(2, lambda number: (train, watch)[number]())[1] <= steps
