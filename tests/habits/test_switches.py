"""The calls that scripts open with, and the modes for debugging."""

import subprocess
import sys

import pytest

import headrace as tf

OPENING = """
import os, pytest, headrace as tf
tf.config.threading.set_intra_op_parallelism_threads(3)
tf.config.optimizer.set_experimental_options({"remapping": False})
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
assert [d.name for d in tf.config.list_logical_devices("CPU")] == ["/device:CPU:0", "/device:CPU:1"]
tf.config.set_soft_device_placement(False)
before = len(os.listdir("/proc/self/task"))
with tf.device(tf.DeviceSpec(device_type="cpu", device_index=1)):
    assert tf.function(lambda x: tf.reduce_sum(x * x))(tf.ones([1 << 22])) == 1 << 22
assert len(os.listdir("/proc/self/task")) >= before + 2
with pytest.raises(RuntimeError, match="after initialization"):
    tf.config.threading.set_intra_op_parallelism_threads(1)
assert tf.config.optimizer.get_experimental_options()["remapping"] is False
assert tf.config.experimental.get_device_details(cpu) == {}
assert tf.test.is_gpu_available() == bool(tf.test.gpu_device_name())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it counts threads in /proc")
def test_the_opening_of_a_script():
    done = subprocess.run([sys.executable, "-c", OPENING], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_device_names_in_parts():
    spec = tf.DeviceSpec.from_string("/job:worker/task:3/gpu:1")
    assert (spec.job, spec.task, spec.device_type, spec.device_index) == ("worker", 3, "GPU", 1)
    merged = spec.make_merged_spec(tf.DeviceSpec(job="ps", replica=0))
    assert merged.to_string() == "/job:ps/replica:0/task:3/device:GPU:1"
    assert tf.DeviceSpec(device_type="CPU").to_string() == "/device:CPU:*"
    with pytest.raises(ValueError, match="not available"):
        tf.config.experimental.get_memory_info("CPU:0")


@pytest.mark.parametrize("op", [tf.math.log, lambda x: 1 / x])
def test_numerics_are_checked_at_the_op_that_goes_wrong(function, op):
    def clipped(x):
        return tf.clip_by_value(op(tf.nn.elu(x * 1000) * 0), -1, 1)

    tf.debugging.enable_check_numerics()
    try:
        with pytest.raises(tf.errors.InvalidArgumentError, match="`(log|rtruediv)`: 1 infinite"):
            function(clipped)(tf.constant(1.0))
    finally:
        tf.debugging.disable_check_numerics()
    assert abs(function(clipped)(tf.constant(1.0))) == 1


def test_placement_is_logged(capsys):
    x = tf.constant(1.0)
    tf.debugging.set_log_device_placement(True)
    try:
        tf.nn.softplus(x)
        assert tf.debugging.get_log_device_placement()
    finally:
        tf.debugging.set_log_device_placement(False)
    tf.abs(x)
    device = "/job:localhost/replica:0/task:0/device:CPU:0"
    assert capsys.readouterr().err == f"Executing op softplus in device {device}\n"


def test_conversion_on_request(capsys):
    def magnitude(x):
        if x < 0:
            x = -x
        return x

    assert "if x < 0" not in tf.autograph.to_code(magnitude)
    tf.autograph.set_verbosity(1, alsologtostdout=True)
    try:
        assert tf.function(tf.autograph.to_graph(magnitude), autograph=False)(tf.constant(-2)) == 2
    finally:
        tf.autograph.set_verbosity(0)
    assert "magnitude" in capsys.readouterr().out


def test_small_questions(function):
    x = tf.constant(1.0)
    assert not tf.is_symbolic_tensor(x)
    tf.function(lambda x: tf.debugging.Assert(tf.is_symbolic_tensor(x), []))(x)
    variable = tf.Variable(1.0)

    @function
    def before_and_after():
        first, nothing = tf.tuple([variable, None])
        variable.assign_add(1)
        return first, nothing, tf.guarantee_const(variable)

    assert before_and_after() == (1, None, 2)
    tf.debugging.assert_proper_iterable([x])
    with pytest.raises(TypeError, match="proper"):
        tf.debugging.assert_proper_iterable(x)


def test_tensor_protos():
    assert tf.make_tensor_proto([1, 2]).tensor_content == bytes([1, 0, 0, 0, 2, 0, 0, 0])
    assert tf.make_tensor_proto(1.5).float_val == [1.5]
    assert tf.make_ndarray(tf.make_tensor_proto([1, 2], tf.int8, [3])).tolist() == [1, 2, 2]
    assert tf.make_ndarray(tf.make_tensor_proto([["é"]])).tolist() == [["é".encode()]]
    with pytest.raises(ValueError, match="do not fit"):
        tf.make_tensor_proto([1, 2], shape=[1])
