"""Keras gives the numbers on Headrace that it gave on TensorFlow, and the two share files."""

import json
import os
import subprocess

import keras_programs as programs
import numpy as np
import pytest

import headrace as tf

ANSWERS = json.loads(programs.ANSWERS.read_text())
TENSORFLOW_PYTHON = os.environ.get("HEADRACE_TENSORFLOW_PYTHON")


@pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")
@pytest.mark.parametrize("name", programs.PROGRAMS)
def test_a_program_gives_tensorflows_numbers(name):
    found = programs.PROGRAMS[name](tf)
    assert found.keys() == ANSWERS[name].keys()
    rtol = 2e-2 if name == "mixed_precision" else 1e-3
    for key, expected in ANSWERS[name].items():
        assert np.shape(found[key]) == np.shape(expected), key
        np.testing.assert_allclose(found[key], expected, rtol, atol=1e-5, err_msg=key)


def test_training_goes_on_from_tensorflows_files():
    for kind, losses in programs.read_files(tf, programs.DATA).items():
        assert losses == pytest.approx(ANSWERS["files"], rel=1e-4), kind


def test_a_checkpoint_has_tensorflows_keys(tmp_path):
    programs.write_files(tf, tmp_path)
    ours, theirs = (tf.train.list_variables(x / "checkpoint") for x in (tmp_path, programs.DATA))
    assert ours == theirs


@pytest.mark.skipif(not TENSORFLOW_PYTHON, reason="HEADRACE_TENSORFLOW_PYTHON is not set")
def test_tensorflow_goes_on_from_our_files(tmp_path):
    expected = programs.write_files(tf, tmp_path)
    command = [TENSORFLOW_PYTHON, programs.__file__, "read", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for kind, losses in json.loads(done.stdout.splitlines()[-1]).items():
        assert losses == pytest.approx(expected, rel=1e-4), kind


def test_a_checkpoint_also_keeps_the_layers_in_a_list_which_tensorflow_loses(tmp_path):
    class Stack(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.blocks = [tf.keras.layers.Dense(2), tf.keras.layers.Dense(1)]

        def call(self, x):
            return self.blocks[1](self.blocks[0](x))

    saved, unbuilt = Stack(), Stack()
    expected = saved(programs.ROWS)
    path = tf.train.Checkpoint(model=saved).write(str(tmp_path / "stack"))
    tf.train.Checkpoint(model=unbuilt).read(path)
    np.testing.assert_allclose(unbuilt.predict(programs.ROWS, verbose=0), expected, rtol=1e-5)
