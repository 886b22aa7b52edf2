"""The namespaces, `import tensorflow`, and the command line."""

import inspect
import subprocess
import sys

import pytest

import headrace as tf

SCRIPT = """
import sys
import tensorflow as tf
import tensorflow.train
from tensorflow.math import reduce_sum
from tensorflow import nest
import headrace, helper

assert tf is headrace and tensorflow.train is headrace.train
assert not {"keras", "llvmlite", "ml_dtypes", "google.protobuf", "PIL"} & sys.modules.keys()
for line in ("import tensorflow.estimator", "from tensorflow.compat.v1 import Session"):
    try:
        exec(line)
    except ImportError as error:
        print(error)
print(__name__, sys.argv[1:], reduce_sum(nest.flatten(helper.NUMBERS)).numpy())
raise KeyError("the end")
"""


def command(*words):
    return subprocess.run(
        [sys.executable, "-m", "headrace", *map(str, words)], capture_output=True, text=True
    )


def test_run_gives_a_script_headrace_as_tensorflow(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "helper.py").write_text("NUMBERS = [1, (2, 3)]")
    done = command("run", tmp_path / "script.py", "--help", "--", "x")
    estimator, version_1, last = done.stdout.splitlines()
    assert "tf.keras.Model" in estimator and "tf.function" in version_1
    assert last == "__main__ ['--help', '--', 'x'] 6"
    assert done.returncode == 1
    assert done.stderr.count("File ") == 1 and "KeyError: 'the end'" in done.stderr


def test_run_reports_a_missing_script(tmp_path):
    done = command("run", tmp_path / "missing.py")
    assert (done.returncode, "no such file" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("look_up", "text"),
    [
        (lambda: tf.reduce_summ, "does not have `tf.reduce_summ`. Did you mean `tf.reduce_sum`"),
        (lambda: tf.log, "Did you mean `tf.math.log`"),
        (lambda: tf.data.Datasett, "Did you mean `tf.data.Dataset`"),
        (lambda: tf.estimator, "out of its scope. Train a `tf.keras.Model`"),
        (lambda: tf.lite, "tf.saved_model.save"),
    ],
)
def test_a_missing_name_says_what_to_use(look_up, text):
    with pytest.raises(AttributeError, match=text) as caught:
        look_up()
    assert {str(entry.path) for entry in caught.traceback} == {__file__}


def test_a_namespace_lists_only_public_names():
    def modules_in(namespace):
        return {x for x in dir(namespace) if inspect.ismodule(getattr(namespace, x))}

    assert modules_in(tf.data) == {"experimental"}
    assert modules_in(tf.train) == {"experimental"}
    assert not {"core", "ops", "tensor", "prims"} & set(dir(tf))
    assert {"Dataset", "TFRecordDataset"} <= set(tf.data.__all__) <= set(dir(tf.data))


def test_small_namespaces_load():
    assert tf.dtypes.as_dtype("half") is tf.float16
    assert tf.compat.as_str(tf.compat.as_bytes("é")) == "é"
    assert {"data", "optimizers", "nest"} <= set(dir(tf))


def test_devices(recwarn):
    assert [device.device_type for device in tf.config.list_physical_devices()] == ["CPU"]
    assert tf.config.list_physical_devices("GPU") == []
    for name in ("/job:localhost/replica:0/task:0/device:CPU:0", "/GPU:0", "gpu"):
        with tf.device(name):
            assert "CPU" in tf.ones([1]).device
    assert [str(w.message).splitlines()[0] for w in recwarn] == [
        "There is no device /GPU:0, so this block runs on the CPU."
    ]
