import copy
import gc
import threading

import pytest

import headrace as tf

SIZE = 600  # Large enough for the host to share its buffer, not copy it.


@tf.function
def increment(variable):
    variable.assign_add(tf.ones_like(variable))


@pytest.fixture
def transfers(monkeypatch):
    """The tensors that go up and come down."""
    from headrace._src.backends.xla.backend import Device
    from headrace._src.runtime import bridge

    seen, upload, fetch, store = [], Device.upload, Device.fetch, bridge.store
    up = lambda device, x: seen.extend(["up"] * (x.size > 1)) or upload(device, x)  # noqa: E731
    monkeypatch.setattr(Device, "upload", up)
    monkeypatch.setattr(Device, "fetch", lambda *given: seen.append("down") or fetch(*given))
    monkeypatch.setattr(bridge, "store", lambda *given: seen.append("down") or store(*given))
    return seen


def test_stays_on_the_device_between_calls(device, transfers):
    variable = tf.Variable(tf.zeros([SIZE]))
    with device():
        for _ in range(5):
            increment(variable)
        assert transfers == ["up"] and device.holds(variable)
        assert set(variable.numpy()) == {5}
        increment(variable)
    assert transfers == ["up", "down"] and device.holds(variable)


def test_eager_training_leaves_everything_on_the_device(device, transfers):
    with device():
        weights, x = tf.Variable(tf.ones([SIZE, 8])), tf.identity(tf.ones([8, SIZE]))
    for _ in range(3):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.nn.relu(x @ weights)[:2])
        weights.assign_sub(0.125 * tape.gradient(loss, weights))
    assert device.holds(loss) and device.holds(weights) and "down" not in transfers
    assert float(loss) == 16 * SIZE / 2 and set(weights.numpy().flat) == {0.25}


@pytest.mark.parametrize("size", [1, SIZE])
def test_every_reader_and_writer_sees_the_latest_value(device, tmp_path, size):
    variable = tf.Variable(tf.zeros([size]))
    checkpoint = tf.train.Checkpoint(variable=variable)
    rows = iter(tf.data.Dataset.range(1).repeat().map(lambda _: variable[0]))

    def bump():
        with device():
            increment(variable)

    def set_first():
        variable[0] = 30.0

    bump()
    path = checkpoint.write(tmp_path / "saved")
    for change, expected in [
        (lambda: None, 2),
        (lambda: increment(variable), 4),
        (lambda: variable.assign_add(tf.ones([size])), 6),
        (lambda: variable.assign(tf.fill([size], 20.0)), 20),
        (set_first, 30),
        (lambda: variable.scatter_nd_add([[0]], [9.0]), 40),
        (lambda: checkpoint.read(path), 1),
    ]:
        bump()
        change()
        assert float(variable[0]) == expected
    bump()
    assert float(next(rows)) == 2
    bump()
    assert float(copy.deepcopy(variable)[0]) == 3


def test_earlier_reads_keep_their_values(device):
    variable = tf.Variable(tf.zeros([SIZE]))
    with device():
        before = variable.read_value()
        increment(variable)
        middle = variable.read_value()
        increment(variable)
    increment(variable)
    assert [float(x[0]) for x in (before, middle, variable)] == [0, 1, 3]


def test_made_inside_a_block(device):
    with device():
        numbers, text = tf.Variable([1, 2]), tf.Variable("a")
    assert device.holds(numbers) and not device.holds(text)
    assert numbers.numpy().tolist() == [1, 2]


def test_one_variable_under_two_names(device):
    @tf.function
    def add_to_both(first, second):
        first.assign_add([1.0])
        second.assign_add(first)

    variable = tf.Variable([1.0])
    with device():
        add_to_both(variable, variable)
    assert variable.numpy().tolist() == [4]


def test_failure_keeps_earlier_writes_and_quotes_the_line(device):
    before, after = tf.Variable([0.0]), tf.Variable([0.0])

    @tf.function
    def pick(values, index):
        before.assign_add([1.0])
        after.assign_add(tf.gather(values, [index]))

    with device():
        pick(tf.constant([5.0, 6.0]), tf.constant(1))
        for index in (2, -1):
            with pytest.raises(tf.errors.InvalidArgumentError, match=f"Index {index} ") as caught:
                pick(tf.constant([5.0, 6.0]), tf.constant(index))
            assert "tf.gather(values, [index])" in str(caught.value)
    assert (float(before[0]), float(after[0])) == (3, 6)


def test_threads_on_the_host_and_the_device_lose_no_update(device):
    variable = tf.Variable(tf.zeros([SIZE]))

    def work(place, step):
        with tf.device(place):
            for _ in range(60):
                step()

    compiled = lambda: increment(variable)  # noqa: E731
    eager = lambda: variable.assign_add(tf.ones([SIZE]))  # noqa: E731
    jobs = [(device.name, compiled), (device.name, compiled), (None, compiled), (None, eager)]
    threads = [threading.Thread(target=work, args=job) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set(variable.numpy()) == {240}


def test_device_memory_goes_with_the_variable(device):
    import jax

    def live():
        gc.collect()
        return sum(array.shape == (SIZE + 1,) for array in jax.live_arrays())

    variable = tf.Variable(tf.zeros([SIZE + 1]))
    with device():
        increment(variable)
    assert live() == 1
    del variable
    assert live() == 0
