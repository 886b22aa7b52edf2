"""Programs written against a release keep working, and what it stored opens whole."""

import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
UNPICKLE_FIRST = """
import pickle, sys
(numbers, words, variable), (rows, spec, dtype) = pickle.load(open(sys.argv[1], "rb"))
assert (numbers * 2).numpy().tolist() == [3, 4] and variable.assign_add([1, 1])[1] == 5
import headrace as tf
assert rows.to_list() == [[1], [2, 3]] and dtype is tf.int8 and not hasattr(tf, "tensor")
"""


def run(*words):
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_no_release_is_broken():
    run(HERE / "release.py", "check")


def test_an_old_pickle_loads_before_headrace_is_imported():
    run("-c", UNPICKLE_FIRST, HERE / "0.1.0" / "values.pickle")
