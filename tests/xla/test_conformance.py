"""The founding programs on the device. HEADRACE_TEST_DEVICE runs every other case there too."""

import functools

import pytest
from conformance.test_founding_programs import *  # noqa: F403

import headrace as tf


@pytest.fixture
def function(device):
    with device():
        yield functools.partial(tf.function, jit_compile=True)
