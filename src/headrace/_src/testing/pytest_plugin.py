"""With HEADRACE_TEST_DEVICE=XLA_CPU:0, or GPU:0, pytest runs every test inside that `tf.device`."""

from __future__ import annotations

import os
from collections.abc import Iterator

import pytest

import headrace

_DEVICE = os.environ.get("HEADRACE_TEST_DEVICE")


@pytest.fixture(autouse=bool(_DEVICE))
def on_test_device() -> Iterator[None]:
    with headrace.device(_DEVICE or "XLA_CPU:0"):
        yield
