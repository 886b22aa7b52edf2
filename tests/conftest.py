import functools
import os

import pytest
from on_device import on_test_device  # noqa: F401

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
