"""Libraries that are built on TensorFlow, unmodified, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("script", ["with_sonnet.py", "with_tfds.py"])
def test_a_library_runs(script, tmp_path):
    command = [sys.executable, "-m", "headrace", "run", Path(__file__).with_name(script), tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
