import os
import re

import pytest

import headrace as tf

jax = pytest.importorskip("jax")


class Device:
    """The device under test, and what `explain` says that a function has done there."""

    name = os.environ.get("HEADRACE_TEST_DEVICE") or "XLA_CPU:0"

    def __call__(self):
        return tf.device(self.name)

    def split(self, function, *args):
        with self():
            return function.explain(*args).partition("The split between")[2]

    def launches(self, function, *args):
        """It fails if a launch was left to the host."""
        split = self.split(function, *args)
        assert "has been left to the host" not in split, split
        return sum(map(int, re.findall(r"so far: (\d+) launch", split)))

    def holds(self, variable):
        return variable.device.endswith(f"/device:{self.name}")


@pytest.fixture
def device():
    with tf.device(None):
        yield Device()


@pytest.fixture
def programs(monkeypatch):
    """The StableHLO of each computation that is compiled."""
    texts, compile_ = [], jax.stages.Lowered.compile
    noting = lambda lowered, *rest: texts.append(lowered.as_text()) or compile_(lowered, *rest)  # noqa: E731
    monkeypatch.setattr(jax.stages.Lowered, "compile", noting)
    return texts
