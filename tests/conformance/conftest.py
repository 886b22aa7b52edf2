"""A case that takes `function` must give its result eagerly, staged, and with `jit_compile`.

Where it is marked `may_refuse`, a staged run may instead refuse or warn, quoting one of its lines.
"""

import functools
import warnings

import pytest

import headrace as tf


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    is_staged = (
        "function" in pyfuncitem.funcargs and pyfuncitem.callspec.params["function"] != "eager"
    )
    if not (is_staged and pyfuncitem.get_closest_marker("may_refuse")):
        return (yield)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            return (yield)
        except Exception as error:
            is_refusal = isinstance(error, TypeError) and isinstance(error, ValueError)
            said = [str(error)] * is_refusal + [str(warning.message) for warning in warned]
            if not any(f"{pyfuncitem.path.name}, line" in text for text in said):
                raise
    return True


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
