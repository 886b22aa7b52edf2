"""Ctrl-C, exit and fork, whatever compiled code and LLVM are doing."""

import contextlib
import os
import random
import signal
import threading
import time

import pytest
from safety.support import assert_ctrl_c_stops, isolated, linux_only, run

import headrace as tf

Dataset = tf.data.Dataset
FOR_EVER = 2**62


def long(number):
    return tf.constant(number, tf.int64)


@tf.function
def count(first, second, steps):
    for _ in tf.range(steps):
        first.assign_add(1)
        second.assign_add(tf.ones_like(second))


def counters():
    first, second = tf.Variable(long(0)), tf.Variable(tf.zeros([100], tf.int64))
    count(first, second, long(1))
    return first, second


def assert_in_step_and_usable(first, second):
    before = int(first)
    count(first, second, long(2))
    assert first == before + 2
    assert set(second.numpy()) == {before + 2}


@linux_only
@isolated
def test_ctrl_c_stops_endless_loops():
    first, second = counters()
    assert_ctrl_c_stops(lambda: count(first, second, long(FOR_EVER)))
    assert first > 1
    assert_in_step_and_usable(first, second)

    @tf.function
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    @tf.function
    def search(texts, steps):
        found = 0
        for step in tf.range(steps):
            try:
                found += tf.strings.length(tf.strings.regex_replace(texts[step % 2], "a+", "b"))
                found += int(texts[step % 2] == texts[1 - step % 2])
            except Exception:
                found = 0
        return found

    texts = tf.constant(["ab " * 20_000] * 2)
    for action in (fibonacci, lambda steps: search(texts, steps)):
        action(long(2))
        assert_ctrl_c_stops(lambda: action(long(1000 if action is fibonacci else FOR_EVER)))  # noqa: B023


@linux_only
@isolated
def test_ctrl_c_stops_one_long_next_and_the_iterator_goes_on():
    is_open = tf.Variable(True)
    numbers = Dataset.range(FOR_EVER).filter(lambda x: is_open)
    for dataset in (numbers, numbers.shuffle(4).batch(2)):
        iterator = iter(dataset)
        next(iterator)
        is_open.assign(False)
        assert_ctrl_c_stops(iterator.get_next)
        is_open.assign(True)
        assert tf.reduce_max([next(iterator) for _ in range(20)]) > 100
    assert_ctrl_c_stops(iter(Dataset.range(FOR_EVER).filter(lambda x: x > 0).skip(10**15)).get_next)


def stop_huge_ops():
    total = tf.Variable(0.0)
    open_shape = [tf.TensorSpec([None, None])]
    distances = tf.function(
        lambda x: total.assign(tf.reduce_sum(tf.exp(x - tf.reshape(x, [1, -1])))), open_shape
    )
    product = tf.function(lambda x: total.assign((x @ x)[0, 0]), open_shape)
    distances(tf.ones([2, 1]))
    product(tf.ones([2, 2]))
    column, square = tf.ones([10**6, 1]), tf.ones([7000, 7000])
    assert_ctrl_c_stops(lambda: distances(column))
    assert_ctrl_c_stops(lambda: product(square))
    assert total == 2
    assert product(tf.ones([500, 500])) == 500


@linux_only
@pytest.mark.parametrize("threads", ["1", "2"])
def test_ctrl_c_stops_one_huge_op(threads):
    run(stop_huge_ops, HEADRACE_THREADS=threads)


def compile_under_interrupts():
    def attempt(signal_number, frame):
        if is_armed:
            raise KeyboardInterrupt

    function = tf.function(lambda x: tf.sort(tf.nn.softmax(x))[-1])
    x, choices = tf.zeros([4]), random.Random(0)
    function.get_concrete_function(x)
    import headrace._src.backends.cpu.linkage  # noqa: F401  Python's own imports do not survive interrupts.

    signal.signal(signal.SIGALRM, attempt)
    for _ in range(40):
        with contextlib.suppress(KeyboardInterrupt):
            is_armed = True
            signal.setitimer(signal.ITIMER_REAL, choices.uniform(0.001, 0.1))
            function(x)
            is_armed = False
        is_armed = False
    signal.setitimer(signal.ITIMER_REAL, 0)
    assert function(x) == 0.25


def test_a_function_works_after_interrupts_while_it_compiled(tmp_path):
    run(compile_under_interrupts, HEADRACE_CACHE_DIR=str(tmp_path))


def keep_compiling():
    for number in range(10**9):
        tf.function(lambda x: x * (number + time.time()))(tf.constant(1.0, tf.float64))  # noqa: B023


def start_busy_threads():
    first, second = counters()
    targets = [lambda: count(first, second, long(FOR_EVER)), keep_compiling]
    for target in targets:
        threading.Thread(target=target, daemon=True).start()
    while first < 1000:
        time.sleep(0.01)
    time.sleep(0.1)
    return first, second


@isolated
def test_the_interpreter_exits_while_threads_run_and_compile():
    start_busy_threads()


@isolated
def test_a_child_uses_variables_that_a_thread_was_updating_at_the_fork():
    first, second = start_busy_threads()
    for _ in range(3):
        child = os.fork()
        if not child:
            signal.alarm(100)
            with contextlib.suppress(BaseException):
                assert_in_step_and_usable(first, second)
                assert tf.function(lambda x: x * os.getpid())(long(1)) == os.getpid()
                os._exit(0)
            os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
