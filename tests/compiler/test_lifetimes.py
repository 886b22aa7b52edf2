"""What a finished program must let go of."""

import gc
import weakref

import pytest

import headrace as tf
from headrace._src.backends.cpu.pipeline_vtable import Table
from headrace._src.backends.cpu.program import interpreted


def collect():
    for _ in range(3):  # Freeing a block that holds a Python object can leave more garbage.
        gc.collect()


def test_the_code_of_a_dropped_dataset_is_freed():
    def tables():
        collect()
        return sum(type(item) is Table for item in gc.get_objects())

    before = tables()
    for _ in range(3):
        next(iter(tf.data.Dataset.range(7).shuffle(9)))
    assert tables() <= before


@pytest.mark.parametrize("is_interpreted", [False, True])
def test_a_caught_exception_does_not_keep_the_callers_frame(is_interpreted, monkeypatch):
    monkeypatch.delenv("HEADRACE_FULL_TRACEBACK", raising=False)

    def catches(ok):
        try:
            assert ok
        except AssertionError:
            pass

    def caller():
        local = {1}
        tf.function(catches)(tf.constant(False))
        return weakref.ref(local)

    reference = (interpreted()(caller) if is_interpreted else caller)()
    collect()
    assert reference() is None
