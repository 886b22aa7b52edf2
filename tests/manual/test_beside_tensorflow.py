"""Without `compat.install()`, Headrace and TensorFlow share a process.

Set HEADRACE_TENSORFLOW_PYTHON to a Python of the same version as this one that has TensorFlow.
"""

import os
import subprocess
import sysconfig

import pytest
from manual.pages import ROOT

PYTHON = os.environ.get("HEADRACE_TENSORFLOW_PYTHON")
PROGRAM = """
def work(tf):
    total = tf.Variable(0.0)

    @tf.function
    def run(rows):
        for row in rows:
            with tf.GradientTape() as tape:
                tape.watch(row)
                loss = tf.reduce_sum(row * row)
            total.assign_add(tf.reduce_sum(tape.gradient(loss, row)))

    run(tf.data.Dataset.range(10, output_type=tf.float32).batch(2))
    feature = tf.train.Feature(float_list=tf.train.FloatList(value=[total.numpy()]))
    example = tf.train.Example(features=tf.train.Features(feature={"total": feature}))
    return example.SerializeToString()


first = __import__(FIRST)
record = work(first)
second = __import__(SECOND)
assert first is not second and work(second) == record == work(first)
for one, other in (first, second), (second, first):
    parsed = one.io.parse_single_example(record, {"total": one.io.FixedLenFeature([], one.float32)})
    assert other.constant(parsed["total"]).numpy() == 90
"""


@pytest.mark.skipif(not PYTHON, reason="HEADRACE_TENSORFLOW_PYTHON is not set")
@pytest.mark.parametrize("order", [("headrace", "tensorflow"), ("tensorflow", "headrace")])
def test_both_work_in_one_process(order, tmp_path):
    script = tmp_path / "both.py"
    spare = [str(ROOT / "src"), sysconfig.get_path("purelib")]  # For what that Python lacks.
    script.write_text(f"import sys\nsys.path += {spare}\nFIRST, SECOND = {order}\n{PROGRAM}")
    done = subprocess.run([PYTHON, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
