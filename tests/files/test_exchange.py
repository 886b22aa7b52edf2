"""TensorFlow reads what Headrace writes. It needs HEADRACE_TENSORFLOW_PYTHON."""

import os
import subprocess

import pytest

import headrace as tf

TENSORFLOW_PYTHON = os.environ.get("HEADRACE_TENSORFLOW_PYTHON")
READER = """
import tensorflow as tf
features = {"n": tf.io.FixedLenFeature([], tf.int64), "x": tf.io.FixedLenFeature([], tf.string)}
for compression in ("", "GZIP", "ZLIB"):
    for record in tf.data.TFRecordDataset("records" + compression, compression):
        found = tf.io.parse_single_example(record, features)
        print(int(found["n"]), tf.io.parse_tensor(found["x"], tf.float16).numpy().tolist())
"""


@pytest.mark.skipif(not TENSORFLOW_PYTHON, reason="needs a Python that has TensorFlow")
def test_tensorflow_reads_our_records(tmp_path):
    for compression in ("", "GZIP", "ZLIB"):
        with tf.io.TFRecordWriter(tmp_path / f"records{compression}", compression) as writer:
            for number in (-1, 300):
                tensor = tf.io.serialize_tensor(tf.constant([[number, 0.5]], tf.float16)).numpy()
                feature = {
                    "n": {"int64_list": {"value": [number]}},
                    "x": {"bytes_list": {"value": [tensor]}},
                }
                writer.write(tf.train.Example(features={"feature": feature}).SerializeToString())
                writer.flush()
    command = [TENSORFLOW_PYTHON, "-c", READER]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.stdout == "-1 [[-1.0, 0.5]]\n300 [[300.0, 0.5]]\n" * 3, done.stderr
