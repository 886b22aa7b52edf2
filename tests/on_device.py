"""With HEADRACE_TEST_DEVICE=XLA_CPU:0, or GPU:0, every test runs inside that `tf.device`.

It is also a plugin, for cases in other folders: `PYTHONPATH=tests pytest -p on_device FOLDER`.
"""

import os

import pytest

import headrace as tf

DEVICE = os.environ.get("HEADRACE_TEST_DEVICE")


@pytest.fixture(autouse=bool(DEVICE))
def on_test_device():
    with tf.device(DEVICE or "XLA_CPU:0"):
        yield
