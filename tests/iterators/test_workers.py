"""Threads change when elements are made, and nothing else."""

import itertools
import threading
import time
from pathlib import Path

import pytest
from iterators.support import eventually, heavy_noise, rest, through_python, workers

import headrace as tf

Dataset = tf.data.Dataset
AUTOTUNE = tf.data.AUTOTUNE


@pytest.fixture(autouse=True)
def two_cpus_and_no_workers_left(monkeypatch):
    monkeypatch.setenv("HEADRACE_THREADS", "2")
    yield
    eventually(lambda: not workers())


def augmented(calls, ahead):
    tf.random.set_seed(3)
    rows = Dataset.range(5).shuffle(3).repeat().map(heavy_noise, calls).prefetch(ahead)
    # The last repeat starts its upstream again, wherever the workers have got to.
    return rows.take(12).repeat(3)


def test_elements_are_the_same_at_any_thread_count(monkeypatch):
    serial = augmented(None, 0)
    expected = [rest(serial), rest(serial)]
    assert len({*expected[0], *expected[1]}) > 60
    for threads, calls in [("1", 4), ("2", AUTOTUNE), ("5", 5)]:
        monkeypatch.setenv("HEADRACE_THREADS", threads)
        parallel = augmented(calls, 3)
        assert [rest(parallel), rest(parallel)] == expected


def test_a_compiled_loop_takes_from_workers(function):
    @function
    def total(dataset):
        result = 0.0
        for x in dataset:
            result = 0.5 * result + x
        return result

    assert float(total(augmented(2, 3))) == float(total(augmented(None, 0)))


def test_a_state_holds_what_was_made_ahead_and_suits_any_thread_count(monkeypatch):
    original = iter(augmented(4, 3))
    states = [(original.get_state(), float(next(original))) for _ in range(36)]
    monkeypatch.setenv("HEADRACE_THREADS", "1")
    other = iter(augmented(1, 1))
    for place in (0, 1, 11, 12, 13, 35):
        other.set_state(states[place][0])
        assert rest(other) == [element for _, element in states[place:]]


def test_heavy_native_work_has_a_worker_for_each_cpu_at_most():
    iterator = iter(Dataset.range(1000).map(heavy_noise, 64))
    next(iterator)
    assert len(workers()) == 2


def test_cheap_work_compiles_to_the_same_code_as_without_threads():
    def code(calls, ahead):
        rows = Dataset.range(64).map(lambda x: tf.fill([784], x) * 2, calls).batch(8)
        first = tf.function(lambda dataset: dataset.reduce(0, lambda count, _: count + 1))
        return first.explain(rows.prefetch(ahead))

    assert code(AUTOTUNE, AUTOTUNE) == code(None, 0)


def test_blocking_calls_overlap_one_another():
    barrier = threading.Barrier(6, timeout=30)
    rows = Dataset.range(12).map(through_python(lambda _: barrier.wait()), 6)
    assert rest(rows) == list(range(12))


def test_autotune_adds_workers_while_they_block():
    barrier = threading.Barrier(8, timeout=30)
    rows = Dataset.range(8).map(through_python(lambda _: barrier.wait()), AUTOTUNE)
    assert rest(rows) == list(range(8))


def test_prefetch_fills_its_buffer_and_no_more():
    made = []
    iterator = iter(Dataset.range(100).map(through_python(made.append)).prefetch(3))
    assert int(next(iterator)) == 0
    eventually(lambda: len(made) == 4)
    time.sleep(0.02)
    assert made == [0, 1, 2, 3]


def test_python_does_not_run_ahead_unasked():
    threads = []
    note = through_python(lambda _: threads.append(threading.current_thread()))
    iterator = iter(Dataset.range(9).map(note))
    next(iterator)
    assert threads == [threading.current_thread()]


@pytest.mark.parametrize("effect", ["write", "read", "print"])
def test_a_stage_that_shares_state_or_prints_stays_in_step(effect, capfd):
    counter = tf.Variable(0.0)
    touch = {
        "write": lambda: counter.assign_add(1.0),
        "read": counter.read_value,
        "print": lambda: tf.print("made") or 0.0,
    }[effect]
    iterator = iter(Dataset.range(50).map(lambda x: (touch(), heavy_noise(x))[0], 4).prefetch(4))
    seen = []
    for _ in range(3):
        seen.append(float(next(iterator)))
        counter.assign_add(10.0)
    assert not workers()
    assert seen == {"write": [1, 12, 23], "read": [0, 10, 20], "print": [0, 0, 0]}[effect]
    assert capfd.readouterr().err.count("made") == (3 if effect == "print" else 0)


def failing_at_two():
    def checked(x):
        tf.debugging.assert_none_equal(x, tf.constant(2, tf.int64), message="unlucky")
        return tf.floor(heavy_noise(x))

    return Dataset.range(5).map(checked, 2).prefetch(9)


def test_an_error_arrives_in_its_place_with_the_users_line_even_after_a_restore():
    original, restored = iter(failing_at_two()), iter(failing_at_two())
    assert float(next(original)) == 0
    eventually(lambda: not workers())
    restored.set_state(original.get_state())
    for iterator in (original, restored):
        assert float(next(iterator)) == 1
        with pytest.raises(tf.errors.InvalidArgumentError, match="assert_none_equal.*unlucky"):
            next(iterator)
        assert rest(iterator) == [3, 4]


def test_threads_share_an_iterator_and_each_element_comes_once():
    iterator = iter(Dataset.range(300).map(through_python(abs), 3).prefetch(2))
    shares = [[] for _ in range(3)]
    threads = [threading.Thread(target=share.extend, args=[iterator]) for share in shares]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(map(int, itertools.chain(*shares))) == list(range(300))


def test_dropping_an_iterator_stops_a_worker_in_an_endless_filter():
    rows = Dataset.range(2**62).filter(lambda x: x < 1).map(heavy_noise).prefetch(1)
    iterator = iter(rows)
    next(iterator)
    assert workers()
    del iterator
    eventually(lambda: not workers())


def test_threads_do_not_pile_up():
    rows = Dataset.range(1000).map(through_python(abs), 2).prefetch(2)
    for _ in range(200):
        assert int(next(iter(rows))) == 0
        assert len(workers()) < 30


def test_a_slow_generator_runs_while_its_consumer_does():
    made = []

    def numbers():
        for number in range(9):
            made.append(number)
            yield number

    rows = Dataset.from_generator(numbers, output_signature=tf.TensorSpec([], tf.int32))
    iterator = rows.batch(2).prefetch(1).as_numpy_iterator()
    assert next(iterator).tolist() == [0, 1]
    eventually(lambda: made == [0, 1, 2, 3])


def test_the_datasets_of_an_interleave_block_side_by_side():
    barrier = threading.Barrier(3, timeout=30)
    meet = through_python(lambda _: barrier.wait())
    rows = Dataset.range(3).interleave(lambda n: Dataset.range(n, 9, 3).map(meet), 3, 1, 3)
    assert rest(rows) == list(range(9))


def test_the_calls_of_an_interleaves_function_block_side_by_side():
    barrier = threading.Barrier(3, timeout=30)
    meet = through_python(lambda _: barrier.wait())
    rows = Dataset.range(3).interleave(lambda n: Dataset.range(meet(n), 9, 3), 3, 1, 3)
    assert rest(rows) == list(range(9))


def test_a_parallel_interleave_has_the_plain_elements_and_can_be_saved():
    def build(calls):
        tf.random.set_seed(1)
        spans = Dataset.from_tensor_slices(tf.constant([3, 0, 5, 1, 2], tf.int64))
        return spans.interleave(lambda n: Dataset.range(n).map(heavy_noise), 2, 2, calls).repeat(2)

    expected, original = rest(build(None)), iter(build(2))
    assert rest(itertools.islice(original, 5)) == expected[:5]
    other = iter(build(AUTOTUNE))
    other.set_state(original.get_state())
    assert rest(original) == rest(other) == expected[5:]


def test_a_restored_cache_behind_workers_lasts_through_later_epochs():
    def build():
        return iter(Dataset.range(4).map(heavy_noise, 2).cache().prefetch(2).repeat(4))

    original, other = build(), build()
    epoch = rest(itertools.islice(original, 4))
    next(original)
    other.set_state(original.get_state())
    assert rest(other) == (epoch * 3)[1:]


def test_dropping_an_iterator_closes_its_file(tmp_path):
    def is_open():
        return path in (link.resolve() for link in Path("/dev/fd").iterdir())

    path = tmp_path / "lines.txt"
    path.write_text("a line\n" * 500_000)
    lengths = tf.data.TextLineDataset(str(path)).map(tf.strings.length)
    iterator = iter(lengths.map(heavy_noise, 2).prefetch(2))
    next(iterator)
    assert is_open()
    del iterator
    eventually(lambda: not is_open())
