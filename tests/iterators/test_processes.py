"""Kills, interrupts, exits and forks, each in a process of its own."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import multiprocessing, os, signal, sys, threading, time
import numpy as np
import headrace as tf
from iterators.support import *
Dataset = tf.data.Dataset
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts out ignoring it.
"""


@pytest.fixture
def run(tmp_path):
    def run_program(program, *arguments, threads="2", status=0):
        path = tmp_path / "program.py"
        path.write_text(PRELUDE + textwrap.dedent(program))
        search = os.pathsep.join(sys.path)
        done = subprocess.run(
            [sys.executable, "-W", "ignore::DeprecationWarning", path, *map(str, arguments)],
            env=os.environ | {"PYTHONPATH": search, "HEADRACE_THREADS": threads},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert (done.returncode, done.stderr) == (status, "")
        return done.stdout.strip()

    return run_program


TRAINING = """
    folder, last_step = sys.argv[1], int(sys.argv[2])
    tf.random.set_seed(int(sys.argv[3]))
    inputs = np.random.default_rng(0).normal(size=(30, 2)).astype("float32")
    rows = Dataset.from_tensor_slices((inputs, inputs @ np.float32([2, -3]))).shuffle(16).repeat()
    rows = rows.map(lambda x, y: (x + heavy_noise(0), y), tf.data.AUTOTUNE).batch(4).prefetch(2)
    iterator, weights, optimizer = iter(rows), tf.Variable([0.0, 0.0]), tf.optimizers.Adam(0.1)
    optimizer.build([weights])
    checkpoint = tf.train.Checkpoint(weights=weights, optimizer=optimizer, data=iterator)
    manager = tf.train.CheckpointManager(checkpoint, folder, max_to_keep=1)
    checkpoint.restore(manager.latest_checkpoint)

    @tf.function
    def train(steps):
        for _ in tf.range(steps):
            x, y = next(iterator)
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((tf.reduce_sum(x * weights, axis=1) - y) ** 2)
            optimizer.apply_gradients([(tape.gradient(loss, weights), weights)])

    while int(optimizer.iterations) < 30:
        train(tf.constant(5))
        if int(optimizer.iterations) == last_step:
            os.kill(os.getpid(), signal.SIGKILL)
        manager.save()
    print(weights.numpy().tobytes().hex())
"""


def test_a_killed_run_resumes_to_the_same_bits(run, tmp_path):
    unbroken = run(TRAINING, tmp_path / "a", -1, 1)
    run(TRAINING, tmp_path / "b", 15, 1, threads="3", status=-signal.SIGKILL)
    # With another seed, only the checkpoint can give the same elements.
    assert run(TRAINING, tmp_path / "b", -1, 2, threads="1") == unbroken
    assert len(unbroken) == 16


def test_ctrl_c_ends_a_wait_and_loses_no_element(run):
    program = """
        gate, is_blocked = threading.Event(), threading.Event()
        def block(x):
            if x == 1:
                is_blocked.set()
                gate.wait()
        iterator = iter(Dataset.range(4).map(through_python(block), 2).prefetch(1))
        compiled = tf.function(lambda: next(iterator))
        assert int(compiled()) == 0
        is_blocked.wait()
        for wait in (lambda: next(iterator), compiled, iterator.get_state):
            try:
                threading.Timer(0.05, os.kill, [os.getpid(), signal.SIGINT]).start()
                wait()
            except KeyboardInterrupt:
                print("stopped", end=" ")
        gate.set()
        print(rest(iterator))
    """
    assert run(program) == "stopped stopped stopped [1, 2, 3]"


def test_the_interpreter_exits_with_blocked_busy_and_idle_workers(run):
    program = """
        blocked = Dataset.range(9).map(through_python(lambda x: time.sleep(1000 * x)), 3)
        busy = Dataset.range(2**62).filter(lambda x: x < 1).map(heavy_noise).prefetch(1)
        idle = Dataset.range(99).map(heavy_noise, 2)
        endless = Dataset.range(2**62).map(through_python(abs), 2).filter(lambda x: x < 1)
        iterators = [iter(each) for each in (blocked, busy, idle, endless.prefetch(1))]
        print([int(next(each)) for each in iterators], len(workers()) > 3)
    """
    assert run(program) == "[0, 0, 0, 0] True"


def test_children_go_on_after_the_parent_used_threads(run):
    program = """
        def build():
            return Dataset.range(40).map(lambda x: tf.floor(heavy_noise(x)), 2).prefetch(2)

        def child(inherited=None):
            assert rest(build()) == list(range(40))
            assert inherited is None or rest(inherited) == list(range(1, 40))

        if __name__ == "__main__":
            iterator = iter(build())
            next(iterator)
            for method, arguments in [("fork", [iterator]), ("spawn", [])]:
                process = multiprocessing.get_context(method).Process(target=child, args=arguments)
                process.start()
                process.join()
                print(process.exitcode, end=" ")
            print(len(rest(iterator)))
    """
    assert run(program) == "0 0 39"


def test_a_child_is_told_of_an_element_that_the_fork_cut_in_two(run):
    program = """
        gate, is_blocked = threading.Event(), threading.Event()
        block = through_python(lambda x: x == 1 and (is_blocked.set(), gate.wait()))
        iterator = iter(Dataset.range(3).map(block).prefetch(1))
        next(iterator)
        is_blocked.wait()
        sys.modules["headrace._src.data.parallel.worker_queue"]._PATIENCE_AT_FORK = 0.05
        if os.fork() == 0:
            try:
                next(iterator)
            except tf.errors.FailedPreconditionError as error:
                print("forked" in error.message, end=" ")
            sys.exit()
        os.wait()
        gate.set()
        print(rest(iterator))
    """
    assert run(program) == "True [1, 2]"
