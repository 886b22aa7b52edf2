"""What is handed to XLA, and what passes between the host and the device while it works."""

import pickle
import threading

import numpy as np
import pytest

import headrace as tf

jax = pytest.importorskip("jax")
WARM = 20  # Calls after which a function's errors are no longer awaited.


@pytest.fixture
def waits(monkeypatch):
    """The sizes of the arrays that the host has waited for."""
    from headrace._src.backends.xla import backend, loops, residence, steps, streams

    sizes, download = [], backend.download
    for module in (backend, loops, residence, steps, streams):
        monkeypatch.setattr(module, "download", lambda x: sizes.append(x.size) or download(x))
    return sizes


def classifier(dtype=tf.float32):
    filters = tf.Variable(tf.random.stateless_normal([3, 3, 2, 4], [1, 2]))

    @tf.function
    def step(images, labels):
        with tf.GradientTape() as tape:
            features = tf.cast(images, dtype)
            for _ in range(2):
                features = tf.nn.conv2d(features[..., :2], tf.cast(filters, dtype), 1, "SAME")
            mean, variance = tf.nn.moments(features, [0, 1, 2])
            features = tf.nn.batch_normalization(features, mean, variance, None, None, 1e-3)
            pooled = tf.reshape(tf.nn.max_pool2d(features, 2, 2, "VALID"), [-1, 16])
            logits = tf.cast(tf.matmul(pooled, pooled, transpose_b=True), tf.float32)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        filters.assign_sub(0.01 * tape.gradient(loss, filters))
        return loss

    images = np.random.default_rng(0).normal(size=(3, 4, 4, 2)).astype(np.float32)
    return step, filters, (images, np.arange(3))


def test_a_step_is_one_program_with_whole_convolutions_and_donation(device, programs, waits):
    step, filters, batch = classifier()
    reference, expected, _ = classifier()
    with device():
        for _ in range(WARM):
            step(*batch)
        before = filters._handle._value.item().resident.array
        waits.clear()
        with jax.transfer_guard_device_to_host("disallow"):
            losses = [step(*batch) for _ in range(10)]
    assert not waits and before.is_deleted() and device.holds(losses[-1])
    (text,) = programs
    assert text.count("stablehlo.convolution") == 5 and "reduce_window" in text
    assert "tf.aliasing_output" in text or "jax.buffer_donor" in text
    for _ in range(WARM + 10):
        loss = reference(*batch)
    np.testing.assert_allclose(losses[-1], loss, rtol=0.02, atol=1e-3)
    np.testing.assert_allclose(filters, expected, atol=0.02)


def test_precision_follows_the_switch_and_the_dtype(device, programs):
    def products(text):
        return [line for line in text.splitlines() if "dot_general" in line or ".convol" in line]

    step, _, batch = classifier()
    with device():
        step(*batch)
        tf.config.experimental.enable_tensor_float_32_execution(False)
        try:
            step(*batch)
        finally:
            tf.config.experimental.enable_tensor_float_32_execution(True)
        classifier(tf.bfloat16)[0](*batch)
    reduced, full, half = map(products, programs)
    assert reduced and all("HIGH" in line and "HIGHEST" not in line for line in reduced)
    assert full and all("HIGHEST" in line for line in full)
    assert half and all("f32" not in line.rpartition(" : ")[2].partition("->")[0] for line in half)


def test_a_loop_that_the_host_drives_does_not_wait_for_its_steps(device, waits):
    total = tf.Variable(tf.zeros([100]))
    rows = tf.data.Dataset.from_generator(lambda: iter(np.ones([40, 100])), tf.float32, [100])

    @tf.function
    def add_up(rows):
        count, sum_ = 0, 0.0
        for row in rows:
            sum_ += tf.reduce_sum(total.assign_add(row))
            count += 1
            if count == 30:
                break
        return sum_

    with device():
        result = add_up(rows)
    assert not waits and float(result) == 100 * sum(range(31))


def test_a_recurrent_step_is_one_launch(device, programs):
    weight = tf.Variable(tf.eye(3))

    @tf.function
    def gradient(sequence):
        with tf.GradientTape() as tape:
            states = tf.scan(lambda state, x: tf.tanh(state @ weight + x), sequence)
        return tape.gradient(states, weight)

    sequence = tf.ones([5, 2, 3]) / 4
    with device():
        found = gradient(sequence)
    np.testing.assert_allclose(found, gradient.python_function(sequence), rtol=5e-3)
    assert device.launches(gradient, sequence) == 1
    # With a fixed count, a GPU need not stop for the host between time steps.
    compiled = jax.devices()[0].client.compile_and_load(programs[0], jax.devices()[:1])
    assert compiled.hlo_modules()[0].to_string().count('"known_trip_count":{"n":"4"}') == 2


def test_so_is_one_with_an_open_batch_size(device):
    weight = tf.Variable(tf.eye(3))

    @tf.function(input_signature=[tf.TensorSpec([None, None, 3])])
    def gradients(sequence):
        with tf.GradientTape() as tape:
            tape.watch(sequence)
            states = tf.scan(lambda state, x: tf.tanh(state @ weight + x), sequence)
        return states, *tape.gradient(states, [weight, sequence])

    for shape in [(5, 2, 3), (7, 1, 3)]:
        sequence = tf.random.stateless_normal(shape, [1, 2])
        with device():
            found = gradients(sequence)
        for ours, theirs in zip(found, gradients.python_function(sequence), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=0.01)
    assert device.launches(gradients, sequence) == 4  # The first row has one of its own.


def test_a_tensor_that_grows_in_a_short_loop_is_seen_to_grow(device):
    @tf.function
    def sums(x):
        seen, total = tf.zeros([0]), x
        for _ in tf.range(3):
            tf.autograph.experimental.set_loop_options(shape_invariants=[(seen, [None])])
            total += tf.cast(tf.size(seen), x.dtype) + tf.reduce_sum(tf.ones_like(seen))
            seen = x * 2
        return total

    with device():
        assert sums(tf.zeros([5])).numpy().tolist() == [20] * 5


def test_a_branch_that_only_the_first_step_is_known_to_take(device):
    @tf.function
    def climb(x):
        level = tf.constant(0)
        for step in tf.range(4):
            if level >= 0:
                level += step * 10
            x += 1
            level += tf.reduce_sum(x)
        return level

    with device():
        assert climb(tf.zeros([100], tf.int32)) == 60 + 1000


def warm_lookup(device):
    total, table = tf.Variable([0.0]), tf.constant([5.0, 6.0])

    @tf.function
    def add(index):
        return total.assign_add(tf.gather(table, [index])) + 0

    with device():
        for _ in range(WARM):
            add(tf.constant(0))
    return add, total


@pytest.mark.parametrize("wait", ["result", "variable", "print", "more steps", "sync"])
def test_a_late_error_has_its_line_and_stops_later_writes(device, wait):
    add, total = warm_lookup(device)
    other = tf.Variable([0.0])
    bump = tf.function(lambda: other.assign_add([1.0]))
    with device():
        good, _, _, later = add(tf.constant(1)), add(tf.constant(2)), bump(), add(tf.constant(0))
        with pytest.raises(tf.errors.InvalidArgumentError, match="Index 2 ") as caught:
            {
                "result": lambda: (later * 2).numpy(),
                "variable": total.numpy,
                "print": tf.function(lambda: tf.print(tf.ones([100]) * other)),
                "more steps": lambda: [add(tf.constant(0)) for _ in range(40)],
                "sync": tf.test.experimental.sync_devices,
            }[wait]()
        assert "tf.gather(table, [index])" in str(caught.value)
        assert float(total[0]) == float(good[0]) == 5 * WARM + 6 and float(other[0]) == 0
        with pytest.raises(tf.errors.InvalidArgumentError, match="Index 2 "):
            later.numpy()
        assert float(add(tf.constant(0))[0]) == 5 * WARM + 11


def test_an_error_that_another_thread_finds_reaches_its_own_too(device):
    add, total = warm_lookup(device)
    with device():
        result, errors = add(tf.constant(2)), []

    def read():
        errors.append(pytest.raises(tf.errors.InvalidArgumentError, result.numpy))

    reader = threading.Thread(target=read)
    reader.start()
    reader.join()
    with device(), pytest.raises(tf.errors.InvalidArgumentError, match="Index 2 "):
        add(tf.constant(0))
    assert errors and float(total[0]) == 5 * WARM


def test_a_handler_inside_the_function_always_gets_its_error(device):
    @tf.function
    def pick(table, index):
        try:
            return tf.gather(table * 2, index)
        except tf.errors.InvalidArgumentError:
            return -1.0

    with device():
        found = [float(pick(tf.ones([2]), tf.constant(i))) for i in [0] * WARM + [2]]
    assert found == [2] * WARM + [-1]


def test_a_tensor_on_a_device_is_a_tensor_like_any_other(device):
    array = np.arange(5000, dtype=np.float32)

    def fresh():
        with device():
            return tf.function(lambda x: x + 0.5)(array - 0.5)

    x = fresh()
    assert device.holds(x) and device.holds(x[3:9] * 2) and not device.holds(x.cpu())
    assert "4.999e+03" in repr(fresh()) and f"{fresh()[7]:.1f}" == "7.0"
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fresh())), array)
    assert [int(v) for v in tf.data.Dataset.from_tensor_slices(fresh()).take(2)] == [0, 1]
    assert tf.unique(fresh() // 2500).y.numpy().tolist() == [0, 1]
    total = tf.function(lambda: tf.reduce_sum(x[:3] * x[:3]))
    with tf.GradientTape() as tape:
        tape.watch(x)
        loss = total()
    assert tape.gradient(loss, x)[:4].numpy().tolist() == [0, 2, 4, 0]
    x[0] = 2.0
    assert float(total()) == 9


def test_a_recurrence_with_a_most_of_steps_is_part_of_its_step(device, waits):
    weight = tf.Variable(np.eye(3, dtype=np.float32))

    @tf.function
    def step(rows):
        with tf.GradientTape() as tape:
            _, state = tf.while_loop(  # As Keras's RNNs write it.
                lambda at, _: at < 5,
                lambda at, state: (at + 1, state @ weight + rows[at]),
                (0, tf.zeros([1, 3])),
                maximum_iterations=5,
            )
        return state, tape.gradient(state, weight)

    rows = tf.ones([5, 3])
    with device():
        for _ in range(WARM):
            step(rows)
        waits.clear()
        state, gradient = step(rows)
    assert not waits and device.launches(step, rows) == WARM + 1
    assert state.numpy().tolist() == [[5] * 3] and gradient.numpy().tolist() == [[10] * 3] * 3


def test_an_eager_op_keeps_no_operand_on_the_device(device):
    with device():
        there, here = tf.function(lambda: tf.random.normal([71, 73]))(), tf.ones([71, 73])
    for _ in range(3):
        assert device.holds(there + here)
    del there, here
    assert not [array for array in jax.live_arrays() if array.shape == (71, 73)]
