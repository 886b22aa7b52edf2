"""A case that takes `function` must give its result eagerly, staged, and with `jit_compile`."""

import functools

import pytest

import headrace as tf


@pytest.fixture(params=["eager", "graph", "jit"])
def function(request):
    """The decorator under test. It takes `tf.function`'s arguments."""
    mode = request.param
    if mode == "eager" and request.node.get_closest_marker("staged"):
        pytest.skip("staged only")

    def decorate(fn=None, **options):
        if fn is None:
            return functools.partial(decorate, **options)
        return fn if mode == "eager" else tf.function(fn, jit_compile=mode == "jit", **options)

    return decorate
