import functools
import os

import pytest

import headrace as tf

os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")  # They stand in for a machine's GPUs.


@pytest.fixture(params=["eager", "compiled"])
def function(request):
    """The decorator under test: nothing at all, or `tf.function`. It takes the same arguments."""
    if request.param == "eager" and request.node.get_closest_marker("staged"):
        pytest.skip("staged only")

    def decorate(fn=None, **options):
        if fn is None:
            return functools.partial(decorate, **options)
        return fn if request.param == "eager" else tf.function(fn, jit_compile=True, **options)

    return decorate


@pytest.fixture(autouse=bool(os.environ.get("HEADRACE_TEST_DEVICE")))
def on_test_device():
    """With HEADRACE_TEST_DEVICE=XLA_CPU:0, or GPU:0, every test runs inside that `tf.device`."""
    with tf.device(os.environ.get("HEADRACE_TEST_DEVICE") or "XLA_CPU:0"):
        yield
