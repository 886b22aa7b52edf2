import os
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest

import headrace as tf

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def run_script(source, **environment):
    command = [sys.executable, "-c", textwrap.dedent(source)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr


def test_block_around_a_call_serves_only_that_call(device):
    square = tf.function(lambda x: x @ tf.transpose(x))
    x = tf.constant(X)
    for _ in range(4):
        square(x)
    with device():
        results = [square(x), square.get_concrete_function(x)(x)]
        with tf.device("CPU:0"):
            results.append(square(x))
        other = threading.Thread(target=square, args=[x])
        other.start()
        other.join()
    results.append(square(x))
    np.testing.assert_array_equal(results, [X @ X.T] * 4)
    assert device.launches(square, x) == 2
    assert square.experimental_get_tracing_count() == 1
    assert device.name not in square.explain(x)


def test_block_inside_a_function_takes_its_gradient_along(device):
    weight, outside = tf.Variable(X), tf.Variable(X)

    @tf.function
    def gradient():
        with tf.GradientTape() as tape, device():
            loss = tf.reduce_sum(weight * weight)
        outside.assign_add(X)
        return tape.gradient(loss, weight)

    for _ in range(4):
        np.testing.assert_array_equal(gradient(), 2 * X)
    assert device.holds(weight) and not device.holds(outside)
    assert "no `tf.device` sends it elsewhere" in gradient.explain()
    assert gradient.explain().count("so far: 4 launches") == 2


def test_cpu_block_inside_a_function_stays_on_the_host(device):
    table = tf.Variable(X)

    @tf.function
    def look_up(rows):
        with tf.device("/cpu:0"):
            found = tf.gather(table, rows)
        return tf.reduce_sum(found * 2)

    with device():
        assert float(look_up(tf.constant([1, 1]))) == 48
    assert not device.holds(table)
    assert device.launches(look_up, tf.constant([1, 1])) == 1


def test_eager_tape_around_a_call(device):
    weight = tf.Variable(X)
    loss = tf.function(lambda: tf.reduce_sum(tf.square(weight)))
    with device():
        with tf.GradientTape() as tape:
            value = loss()
        np.testing.assert_array_equal(tape.gradient(value, weight), 2 * X)
    assert device.holds(weight)


def test_explain_says_what_stays_on_the_host_and_why(device):
    @tf.function
    def mixed(x, words):
        y = x * tf.cast(tf.strings.length(words), tf.float32)
        tf.print(y)
        return tf.reduce_sum(tf.boolean_mask(y, y > 1) * 2)

    arguments = tf.constant([1.0, 2.0]), tf.constant(["a", "abc"])
    with device():
        assert float(mixed(*arguments)) == 12
    split = device.split(mixed, *arguments)
    for reason, line in [
        ("it works on strings", "tf.strings.length(words)"),
        ("it prints or runs Python", "tf.print(y)"),
        ("the size of its result depends on data", "tf.boolean_mask"),
    ]:
        assert any(reason in each and line in each for each in split.splitlines()), split
    assert device.launches(mixed, *arguments) >= 2


def test_open_dimensions_and_sizes_from_arguments(device):
    @tf.function(input_signature=[tf.TensorSpec([None, 3]), tf.TensorSpec([], tf.int32)])
    def padded_mean(x, count):
        return tf.concat(
            [tf.reshape(x, [-1]) / tf.cast(tf.size(x), tf.float32), tf.ones([count])], 0
        )

    for x, count in [(X, 1), (X[:1], 1), (X, 2)]:
        with device():
            found = padded_mean(x, count)
        np.testing.assert_array_equal(found, padded_mean.python_function(x, count))
    assert device.launches(padded_mean, X, 1) >= 3


def test_results_belong_to_the_caller(device):
    with device():
        result = tf.function(lambda x: x + 1)(X)
    result[0, 0] = 9.0
    assert np.from_dlpack(result).tolist() == [[9, 2, 3], [4, 5, 6]]


def test_jax_settings_are_neither_used_nor_changed(device):
    import jax

    def inside_callback(x):
        return np.int32(jax.numpy.arange(2).dtype.itemsize)

    @tf.function
    def wide(x):
        return x[None] * x[:, None] + x, tf.numpy_function(inside_callback, [x + 1], tf.int32)

    before, x = dict(jax.config.values), np.array([2**31, 3])
    with device(), jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        product, width = wide(x)
    np.testing.assert_array_equal(product, x[None] * x[:, None] + x)
    assert int(width) == 4 and dict(jax.config.values) == before
    assert device.launches(wide, x) == 1


def test_missing_device_warns_once_or_raises(recwarn):
    for _ in range(2):
        with tf.device("TPU:7"):
            assert tf.function(lambda x: x + 1)(X).numpy()[0, 0] == 1
    (warning,) = recwarn
    assert "no device TPU:7" in str(warning.message) and warning.filename == __file__
    tf.config.set_soft_device_placement(False)
    try:
        with pytest.raises(RuntimeError, match="no device TPU:7"):
            tf.device("TPU:7")
    finally:
        tf.config.set_soft_device_placement(True)
    for name in ("GPU:first", "a b", 0):
        with pytest.raises(ValueError, match="/CPU:0"):
            tf.device(name)


def test_without_jax():
    run_script("""
        import sys, warnings
        import headrace as tf

        assert int(tf.function(lambda x: x + 1)(tf.constant(1))) == 2
        assert "jax" not in sys.modules and "headrace._src.backends.xla" not in sys.modules
        sys.modules["jax"] = None
        assert [d.device_type for d in tf.config.list_physical_devices()] == ["CPU"]
        with warnings.catch_warnings(record=True) as caught, tf.device("GPU:0"):
            assert "headrace[xla]" in str(caught[0].message)
        try:
            tf.device("XLA_CPU:0")
        except ImportError as error:
            assert "headrace[xla]" in str(error)
        else:
            raise AssertionError
    """)


def test_two_cpu_devices_standing_in_for_gpus():
    source = """
        import os, warnings
        import headrace as tf
        from headrace._src.backends.xla import backend
        from headrace._src.core import devices

        backend._PLATFORMS["GPU"], devices.may_have_accelerators = "cpu", lambda: True
        gpus = tf.config.list_physical_devices("GPU")
        assert [gpu.name for gpu in gpus] == ["/physical_device:GPU:0", "/physical_device:GPU:1"]
        tf.config.experimental.set_memory_growth(gpus[0], True)
        total = tf.Variable([1.0, 2.0])

        @tf.function
        def across():
            with tf.device("GPU:0"):
                doubled = total.assign(total * 2) + 0.5
            with tf.device("GPU:1"):
                return total.assign_add(doubled).read_value()

        across()
        assert across().numpy().tolist() == [18.5, 34.5] and total.device.endswith("GPU:1")
        assert "host:" not in across.explain().partition("and devices:")[2]
        assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
        assert os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] == "0.95"

        # With no block, what is large goes to the first GPU.
        square = tf.function(lambda x: x @ x, input_signature=[tf.TensorSpec([None, None])])
        fixed = tf.function(lambda x: x @ x)
        small, large = tf.ones([8, 8]), tf.ones([600, 600])
        for run in (square, fixed, square.python_function):
            for _ in range(3):
                assert run(small).device.endswith("CPU:0") and run(large).device.endswith("GPU:0")
                with tf.device("CPU:0"):
                    assert run(large).device.endswith("CPU:0")
        assert float(fixed(large)[3, 4]) == 600 and tf.Variable(large).device.endswith("GPU:0")
        assert "It stays on the CPU, as its work" in fixed.explain(small)
        assert "It runs on GPU:0, as its work" in fixed.explain(large)

        tf.config.set_visible_devices(gpus[1], "GPU")
        assert tf.config.get_visible_devices("GPU") == gpus[1:]
        assert [d.name for d in tf.config.list_logical_devices("GPU")] == ["/device:GPU:0"]
        with warnings.catch_warnings(record=True) as caught, tf.device("GPU:1"):
            assert "runs on GPU:0" in str(caught[0].message)
        tf.config.set_visible_devices([], "GPU")
        assert fixed(large).device.endswith("CPU:0")
    """
    run_script(source, JAX_NUM_CPU_DEVICES="2", JAX_PLATFORMS="cpu")
