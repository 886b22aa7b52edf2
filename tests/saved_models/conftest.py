import shutil
from pathlib import Path

import numpy as np
import pytest

import headrace as tf


@pytest.fixture(scope="session")
def from_tensorflow():
    return Path(__file__).parent / "from_tensorflow"


@pytest.fixture
def copied(from_tensorflow, tmp_path):
    """Gives a copy of one of TensorFlow's models, to damage."""
    return lambda name: Path(shutil.copytree(from_tensorflow / name, tmp_path / name))


@pytest.fixture
def module():
    """Makes a Module whose `run` is a function of a float32 vector, or of these specs."""

    def make(function, *specs, **parts):
        model = tf.Module()
        for name, part in parts.items():
            setattr(model, name, part)
        model.run = tf.function(function, specs or [tf.TensorSpec([None])])
        return model

    return make


@pytest.fixture
def line(module):
    """Makes a model of `slope * x + offset`. One is in the values, and the other in the graph."""

    def make(slope, offset):
        variable = tf.Variable(np.float32(slope))
        return module(lambda x: variable * x + offset, slope=variable)

    return make
