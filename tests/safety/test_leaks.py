"""Memory, threads and files stay flat. HEADRACE_LONG_TESTS=1 runs the full counts."""

import contextlib
import copy
import ctypes
import itertools
import os
import pickle
import sys
import tempfile
import threading
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
from safety.support import IS_LONG, collect, linux_only, run

import headrace as tf

Dataset = tf.data.Dataset


class MallocFacts(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in "a b c d mapped e f used g h".split()]


def usage():
    deadline = time.monotonic() + 30
    while threading.active_count() > 1 and time.monotonic() < deadline:
        time.sleep(0.005)  # Workers and LLVM are finishing.
    collect()
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = MallocFacts
    facts, maps = mallinfo(), Path("/proc/self/maps").read_text().splitlines()
    return {
        "bytes": facts.used + facts.mapped,
        "objects": sys.getallocatedblocks(),
        "code": sum(" r-xp 00000000 00:00 " in line for line in maps),
        "files": len(os.listdir("/proc/self/fd")),
        "threads": threading.active_count(),
    }


def assert_flat(action, count, bytes_each=0):
    """Caches fill and hot iterators are optimised only once. A leak happens in every round."""
    allowed = {"bytes": 200_000 + bytes_each * count, "objects": 500, "code": 4}
    numbers = itertools.count()
    for _ in range(20):
        action(next(numbers))
    for _ in range(4):
        before = usage()
        for _ in range(count):
            action(next(numbers))
        grown = {name: value - before[name] for name, value in usage().items()}
        if all(value <= allowed.get(name, 0) for name, value in grown.items()):
            return
    pytest.fail(f"Use has grown by {grown}.")


def calls():
    total, array = tf.Variable(np.zeros(100)), np.ones(100)
    step = tf.function(lambda x, text: (total.assign_add(x), text + "!"))
    text = tf.constant(["a", "b"])
    assert_flat(lambda _: step(array, text), 10**6 if IS_LONG else 30_000)
    callback = tf.function(lambda x: tf.numpy_function(np.negative, [x], x.dtype))
    assert_flat(lambda _: callback(array), 10**5 if IS_LONG else 2000)


def iterators():
    with tempfile.NamedTemporaryFile("w") as file:
        print("line\n" * 1000, file=file, flush=True)
        lines = tf.data.TextLineDataset(file.name).shuffle(9).batch(2)
        slow = lines.map(lambda x: tf.numpy_function(np.copy, [x], tf.string), 2).prefetch(2)
        assert_flat(lambda _: next(iter(lines)), 10_000 if IS_LONG else 2000)
        assert_flat(lambda _: next(iter(slow)), 10_000 if IS_LONG else 100)


def errors():
    def refuse(x):
        raise KeyError(x)

    @tf.function
    def fail(x, index):
        doubled = tf.concat([x, x], 0)
        assert index != 1, "no"
        if index == 2:
            tf.numpy_function(refuse, [doubled], [])
        return tf.gather(doubled, 1000 + index) + doubled

    x = tf.ones([100])

    def catch(number):
        with contextlib.suppress(AssertionError, tf.errors.OpError):
            fail(x, tf.constant(number % 3))
            sys.exit("It did not raise.")

    assert_flat(catch, 10_000 if IS_LONG else 1500)


def functions():
    def use(number):
        weights = tf.Variable(np.ones(20_000, np.float32))
        assert tf.function(lambda x: weights[0] * number + x)(tf.constant(1.0)) == number + 1

    # llvmlite loses about 2 KB each time that it optimises a module.
    assert_flat(use, 1000 if IS_LONG else 64, bytes_each=2500)


@linux_only
@pytest.mark.parametrize("workload", [calls, iterators, errors, functions])
def test_use_is_flat(workload):
    if not hasattr(ctypes.CDLL(None), "mallinfo2"):
        pytest.skip("it needs glibc 2.33")
    run(workload)


class Model(tf.Module):
    def __init__(self):
        self.scale = tf.Variable(2.0)

    def helper(self, x):
        return x * self.scale

    @tf.function
    def plain(self, x):
        return self.helper(x)

    @tf.function
    def calls_back(self, x):
        return tf.py_function(self.helper, [x], tf.float32)

    @tf.function
    def returns_itself(self, x):
        return self, x

    @tf.function
    def holds_a_pipeline(self, x):
        for element in self.dataset:
            x += element
        return x + next(self.iterator)


@pytest.mark.parametrize("method", ["plain", "calls_back", "returns_itself", "holds_a_pipeline"])
def test_an_object_is_freed_with_its_compiled_methods(method):
    model = Model()
    model.dataset = Dataset.from_tensors(1.0).map(model.helper)
    model.iterator = iter(model.dataset.repeat())
    for _ in range(2):
        getattr(model, method)(tf.constant(1.0))
        collect()
    assert getattr(model, method).experimental_get_tracing_count() == 1
    reference = weakref.ref(model)
    del model
    collect()
    assert reference() is None


def test_an_object_that_its_method_calls_back_can_be_copied_and_saved(tmp_path):
    model, one = Model(), tf.constant(1.0)
    model.calls_back(one)
    tf.train.Checkpoint(model=model).save(tmp_path / "model")
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        twin.scale.assign(5.0)
        assert (twin.calls_back(one), model.calls_back(one)) == (5, 2)
    assert len(model.variables) == 1
