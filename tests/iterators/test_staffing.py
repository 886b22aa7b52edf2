"""Who gets workers: datasets that a function is given, and pipelines with `tf.data.Options`."""

import threading
import time

import pytest
from iterators.support import eventually, rest, through_python, workers

import headrace as tf

Dataset = tf.data.Dataset
AUTOTUNE = tf.data.AUTOTUNE


@pytest.fixture(autouse=True)
def no_workers_left():
    yield
    eventually(lambda: not workers())


def test_a_function_maps_in_parallel_over_a_dataset_that_it_is_given(function):
    meeting = threading.Barrier(3, timeout=30)
    meet = through_python(lambda _: meeting.wait())

    @function
    def total(dataset):
        return dataset.map(meet, num_parallel_calls=3).reduce(tf.constant(0, tf.int64), tf.add)

    assert int(total(Dataset.range(6).shuffle(6))) == 15


def test_a_function_prefetches_a_dataset_that_it_is_given(function):
    made = []
    await_the_next = through_python(lambda x: eventually(lambda: len(made) > min(x + 1, 3)))

    @function
    def consume(dataset):
        for x in dataset.prefetch(2):
            await_the_next(x)

    consume(Dataset.range(4).map(through_python(made.append)))
    assert made == [0, 1, 2, 3]


def test_a_given_dataset_that_writes_a_variable_stays_in_step(function):
    made = tf.Variable(0, dtype=tf.int64)
    nap = through_python(lambda _: time.sleep(0.002))

    @function
    def lead(dataset):
        most = tf.constant(0, tf.int64)
        for x in dataset.map(nap, num_parallel_calls=2).prefetch(3):
            most = tf.maximum(most, made - x)
        return most

    assert int(lead(Dataset.range(8).map(lambda _: made.assign_add(1)))) == 0


def test_workers_do_not_change_the_later_orders_of_a_given_shuffle():
    nap = through_python(lambda _: None)

    def later_order(calls):
        shuffled = Dataset.range(5).shuffle(5, seed=1)
        tf.function(lambda x: x.repeat().map(nap, calls).take(4).reduce(0, lambda n, _: n))(
            shuffled
        )
        return rest(shuffled)

    assert later_order(4) == later_order(None)


def limited_to_two(group, name):
    options = tf.data.Options()
    setattr(getattr(options, group), name, 2)
    return options


PIPELINES = {
    "before": lambda f, o: Dataset.range(24).with_options(o).map(f, AUTOTUNE),
    "after": lambda f, o: Dataset.range(24).map(f, AUTOTUNE).skip(0).with_options(o),
}


@pytest.mark.parametrize("place", PIPELINES)
@pytest.mark.parametrize(
    "option", [("threading", "private_threadpool_size"), ("autotune", "cpu_budget")]
)
def test_options_limit_the_workers_of_a_map(place, option, monkeypatch):
    monkeypatch.setenv("HEADRACE_THREADS", "8")
    seen = []
    note = through_python(lambda _: (time.sleep(0.002), seen.append(len(workers()))))
    assert rest(PIPELINES[place](note, limited_to_two(*option))) == list(range(24))
    assert max(seen) == 2


def test_the_inner_datasets_of_an_interleave_share_the_limit():
    seen = []
    note = through_python(lambda _: (time.sleep(0.002), seen.append(len(workers()))))
    rows = Dataset.range(6).interleave(lambda _: Dataset.range(9).map(note), 6, 1, 6)
    limited = rows.with_options(limited_to_two("threading", "private_threadpool_size"))
    assert rest(limited) == [n for n in range(9) for _ in range(6)]
    assert max(seen) <= 2 + 1  # One more starts the inner datasets.
