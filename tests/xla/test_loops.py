import signal
import threading

import numpy as np
import pytest

import headrace as tf

Dataset = tf.data.Dataset


def numbers(count=200):
    return Dataset.range(count).shuffle(16, seed=3)


def listed(iterable):
    return [x.numpy().tolist() for x in iterable]


@tf.function
def sum_of(iterator, steps):
    total = tf.constant(0, tf.int64)
    for _ in tf.range(steps):
        total += tf.reduce_sum(next(iterator))
    return total


def test_training_agrees_with_the_cpu_in_few_launches(device):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1003, 4)).astype(np.float32)
    batches = Dataset.from_tensor_slices((rows, rows.argmax(1))).batch(4).prefetch(2)

    def trained(place):
        tf.random.set_seed(1)
        weight = tf.Variable(tf.zeros([4, 4]))
        optimizer, mean = tf.keras.optimizers.Adam(0.01), tf.keras.metrics.Mean()

        @tf.function(jit_compile=True)
        def epoch():
            for x, y in batches:
                with tf.GradientTape() as tape:
                    logits = tf.nn.dropout(x, 0.1) @ weight
                    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits))
                optimizer.apply_gradients([(tape.gradient(loss, weight), weight)])
                mean.update_state(loss)

        with tf.device(place):
            epoch()
        return epoch, [weight, mean.result(), optimizer.iterations]

    (epoch, found), (_, expected) = trained(device.name), trained(None)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3)
    assert int(found[2]) == 251 and "a chunk of steps per launch" in device.split(epoch)
    assert 0 < device.launches(epoch) < 130


def test_iterator_carries_on_wherever_it_is_read_next(device):
    expected, iterator = listed(numbers()), iter(numbers())

    @tf.function
    def captured_sum():
        total = tf.constant(0, tf.int64)
        for _ in tf.range(3):
            total += next(iterator)
        return total

    def on_device(steps):
        with device():
            return sum_of(iterator, tf.constant(steps))

    def restored(steps):
        state, other = iterator.get_state(), iter(numbers())
        other.set_state(state)
        with device():
            ahead = sum_of(other, tf.constant(steps))
        assert int(ahead) == int(on_device(steps))
        iterator.set_state(state)
        return sum(next(iterator) for _ in range(steps))

    readers = [
        (3, lambda _: captured_sum()),
        (5, on_device),
        (1, lambda _: next(iterator)),
        (3, lambda _: captured_sum()),
        (4, lambda steps: sum_of(iterator, tf.constant(steps))),
        (30, on_device),
        (20, restored),
        (2, on_device),
    ]
    for steps, read in readers:
        assert int(read(steps)) == sum(expected[:steps])
        del expected[:steps]
    assert listed(iterator) == expected


def test_counts_that_the_host_and_a_launch_both_use(device):
    pair = tf.function(lambda source: tf.stack([next(source, -1), next(source, -2)]))
    iterator = iter(Dataset.from_tensor_slices([4, 5, 6]))
    with device():
        assert listed(pair(iterator) for _ in range(3)) == [[4, 5], [6, -2], [-1, -2]]


def test_break_leaves_the_rest(device):
    @tf.function
    def until(iterator, wanted):
        count = 0
        for x in iterator:
            if x == wanted:
                break
            count += 1
        return count

    expected = listed(numbers())
    for place in (0, 15, 16, 100, 199):
        iterator = iter(numbers())
        with device():
            assert int(until(iterator, tf.constant(expected[place], tf.int64))) == place
        assert listed(iterator) == expected[place + 1 :]
    assert device.launches(until, iterator, tf.constant(0, tf.int64))


def test_end_of_the_data_with_two_pulls_a_step(device):
    total = tf.Variable(0, dtype=tf.int64)

    @tf.function
    def drain(iterator):
        while True:
            total.assign_add(next(iterator))
            total.assign_add(100 * next(iterator))
            if total < 0:
                break

    with device(), pytest.raises(tf.errors.OutOfRangeError, match=r"100 \* next"):
        drain(iter(Dataset.range(51)))
    assert int(total) == sum(range(0, 51, 2)) + 100 * sum(range(1, 51, 2))


def test_error_in_a_step(device):
    counts, steps = tf.Variable(tf.zeros([40], tf.int32)), tf.Variable(0)

    @tf.function
    def count(iterator):
        for x in iterator:
            steps.assign_add(1)
            counts.scatter_nd_add([[x]], [1])

    iterator = iter(Dataset.range(100))
    with device(), pytest.raises(tf.errors.InvalidArgumentError, match="Index 40 ") as caught:
        count(iterator)
    assert "counts.scatter_nd_add" in str(caught.value)
    assert int(steps) == 41 and set(counts.numpy()) == {1} and int(next(iterator)) == 41
    assert device.launches(count, iterator)


def test_error_in_the_pipeline_comes_in_its_place(device):
    divided = Dataset.range(30).map(lambda x: x + 0 * (1 // (x - 10)))
    iterator = iter(divided)
    with device():
        assert int(sum_of(iterator, tf.constant(8))) == 28
        copy = iter(divided)
        copy.set_state(iterator.get_state())
        for each in (iterator, copy):
            with pytest.raises(tf.errors.InvalidArgumentError, match=r"1 // \(x - 10\)"):
                sum_of(each, tf.constant(8))
            assert int(sum_of(each, tf.constant(2))) == 11 + 12


def test_handler_inside_the_loop(device):
    @tf.function
    def careful_sum(iterator, table):
        total, misses = 0.0, 0
        for x in iterator:
            try:
                total += tf.gather(table, x)
            except tf.errors.InvalidArgumentError:
                misses += 1
        return total, misses

    arguments = iter(Dataset.range(60).map(lambda x: x % 21)), tf.ones([20])
    with device():
        assert listed(careful_sum(*arguments)) == [58, 2]
    assert device.launches(careful_sum, *arguments)


def test_occasional_print_keeps_its_place(device, capfd):
    total = tf.Variable(0, dtype=tf.int64)

    @tf.function
    def report(dataset):
        for x, name in dataset:
            total.assign_add(x)
            if x % 100 == 99:
                tf.print(name, total)
        tf.print("end")

    named = Dataset.range(300).map(lambda x: (x, tf.strings.as_string(x)))
    with device():
        report(named)
    printed = capfd.readouterr().err.splitlines()
    assert printed == ['"99" 4950', '"199" 19900', '"299" 44850', "end"]
    assert "takes over a step that reaches `print`" in device.split(report, named)
    assert 0 < device.launches(report, named) < 160


@pytest.mark.parametrize("kind", ["prints", "reads", "generates"])
def test_pipeline_with_effects_is_never_ahead(device, capfd, kind):
    total, made = tf.Variable(0, dtype=tf.int64), []

    def generate():
        for number in range(100):
            made.append(number)
            yield number

    dataset = {
        "prints": lambda: Dataset.range(100).map(lambda x: (tf.print(x), x)[1]),
        "reads": lambda: Dataset.range(100).map(lambda x: x + total),
        "generates": lambda: Dataset.from_generator(generate, tf.int64, ()),
    }[kind]()

    @tf.function
    def three(dataset):
        for x in dataset.take(100):
            total.assign_add(x + 1)
            if total > 4:
                break

    with device():
        three(dataset)
    assert int(total) == (11 if kind == "reads" else 6)
    assert capfd.readouterr().err.split() == (["0", "1", "2"] if kind == "prints" else [])
    assert made == ([0, 1, 2] if kind == "generates" else [])
    assert "its pipeline" in device.split(three, dataset)


def test_elements_of_changing_shapes(device):
    rows = Dataset.range(90).map(lambda x: tf.fill([1 + x // 40], x))
    iterator = iter(rows)
    with device():
        assert int(sum_of(iterator, tf.constant(85))) == sum(x * (1 + x // 40) for x in range(85))
    assert listed(iterator) == [[x] * 3 for x in range(85, 90)]


def test_nested_loops_branches_and_a_growing_list(device):
    def program(x):
        kept = tf.TensorArray(tf.float32, 0, dynamic_size=True)
        for step in tf.range(5):
            while tf.reduce_sum(x) < 100:
                x = x * 2
            x = x / 8 if step % 2 == 0 else x - 9
            kept = kept.write(step, x)
        return kept.stack()

    x = tf.constant([1.0, 3.0])
    with device():
        np.testing.assert_array_equal(tf.function(program)(x), program(x))


def test_interrupt_loses_nothing(device):
    steps = tf.Variable(0, dtype=tf.int64)

    @tf.function
    def run(iterator, limit):
        for _ in tf.range(limit):
            steps.assign(next(iterator) + 1)

    iterator = iter(Dataset.range(2**62))
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with device():
            run(iterator, tf.constant(1, tf.int64))
            for _ in range(5):
                with pytest.raises(KeyboardInterrupt):
                    signal.setitimer(signal.ITIMER_REAL, 0.05, 10)  # A finaliser may swallow one.
                    run(iterator, tf.constant(2**62, tf.int64))
                assert int(steps) == int(next(iterator))
                steps.assign_add(1)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def test_signal_handler_sees_variables_and_iterator_in_step(device):
    steps, stop = tf.Variable(0, dtype=tf.int64), tf.Variable(False)
    dataset, saved = Dataset.range(2**62), []
    iterator = iter(dataset)

    @tf.function
    def run(limit):
        while not stop and steps < limit:
            steps.assign_add(1 + 0 * next(iterator))

    def save(*_):
        saved.append((int(steps), iterator.get_state()))
        if len(saved) < 8:
            signal.setitimer(signal.ITIMER_REAL, 0.03)
        else:
            stop.assign(True)

    before = signal.signal(signal.SIGALRM, save)
    try:
        with device():
            run(tf.constant(1, tf.int64))
            save()
            run(tf.constant(2**62, tf.int64))
    finally:
        signal.signal(signal.SIGALRM, before)
    assert int(steps) == int(next(iterator))
    for count, state in saved:
        iterator.set_state(state)
        assert int(next(iterator)) - count in (0, 1)


def test_threads_share_an_iterator(device):
    iterator, totals = iter(Dataset.range(3000)), []

    def read(place):
        run = sum_of if place else sum_of.python_function
        with tf.device(place):
            totals.extend([int(run(iterator, tf.constant(50))) for _ in range(20)])

    threads = [threading.Thread(target=read, args=[p]) for p in (device.name, device.name, None)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sum(totals) == sum(range(3000)) and not listed(iterator)


def test_an_update_after_a_long_chain_of_branches_is_planned_at_once(device):
    @tf.function
    def marked(x, flags):
        for place in range(40):
            if flags[place]:
                x = tf.tensor_scatter_nd_add(x, [[place]], [1.0])
        return x

    flags = np.arange(40) % 3 == 0
    with device():
        assert marked(tf.zeros([40]), flags).numpy().tolist() == flags.tolist()


def test_a_loop_that_fills_an_open_list_reads_a_variable_that_it_changes(device):
    count = tf.Variable(5.0)

    @tf.function(input_signature=[tf.TensorSpec([None, 2]), tf.TensorSpec([], tf.int32)])
    def run(x, rounds):
        total = 0.0
        for _ in tf.range(rounds):
            count.assign(0.0)
            last, rows = -1.0, tf.TensorArray(tf.float32, 3)
            for place in tf.range(3):
                last = count.read_value()
                count.assign_add(1.0)
                rows = rows.write(place, x * 2)
            total += last + tf.reduce_sum(rows.stack())
        return total

    with device():
        assert run(tf.ones([4, 2]), 2) == 2 * (2 + 48)
