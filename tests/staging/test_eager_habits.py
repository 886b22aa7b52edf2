"""Python that is written with eager mode in mind, and means the same compiled."""

import io
import math

import numpy as np
import pytest

import headrace as tf

Dataset = tf.data.Dataset


def plain(value):
    return np.asarray(value).tolist()


def test_unknown_dimension_used_as_a_number(function):
    weight = tf.Variable(1.0)

    @function
    def scaled(batch):
        rows, width = batch.shape
        return tf.reshape(batch, batch.shape[:1] + [width]) * weight / rows + tf.zeros(batch.shape)

    @function
    def summary(batches):
        count, total = 0, 0.0
        for batch in batches:
            count += batch.shape[0]
            total += tf.reduce_sum(scaled(batch))
        return count, total

    assert plain(summary(Dataset.from_tensor_slices(tf.ones([5, 2])).batch(2))) == [5, 6]


def test_unknown_dimension_is_none_where_that_works():
    @tf.function(input_signature=[tf.TensorSpec([None])])
    def length(x):
        return -1 if x.shape[0] is None else x.shape[0]

    assert length([1.0, 2.0]) == -1


def test_unstack_along_an_unknown_dimension(function):
    @function(input_signature=[tf.TensorSpec([2, None], tf.int32)])
    def swapped(x):
        left, right = tf.unstack(x, axis=1)
        return tf.stack([right, left, sum(tf.unstack(x, axis=1))])

    assert plain(swapped(tf.constant([[1, 2], [3, 4]]))) == [[2, 4], [1, 3], [3, 7]]


def test_formatted_strings_show_run_time_values(function):
    log = io.StringIO()

    @function
    def report(values):
        last = "none"
        for step, value in enumerate(values):
            tf.print(f"step {step}: {value:.2f}", output_stream=log)
            if value > 1:
                last = f"big {value}"
        tf.debugging.assert_less(value, 5.0, message=f"step {step} blew up")
        return last

    assert tf.convert_to_tensor(report(tf.constant([1.0, 2.5]))).numpy() == b"big 2.5"
    assert log.getvalue() == "step 0: 1.00\nstep 1: 2.50\n"
    with pytest.raises(tf.errors.InvalidArgumentError, match="step 1 blew up"):
        report(tf.constant([1.0, 7.0]))


def test_dict_entries_made_on_first_use(function):
    @function
    def history(count):
        lists, totals = {}, {}
        for i in tf.range(count):
            lists.setdefault("square", []).append(i * i)
            totals["b"], totals["a"] = totals.get("b", 0) + i, i
        return tf.stack(lists["square"]), tf.stack([x for _, x in sorted(totals.items())])

    assert list(map(plain, history(tf.constant(3)))) == [[0, 1, 4], [2, 3]]


def test_dict_looked_up_by_a_staged_key(function):
    @function
    def rate(x):
        return {"up": 1, "down": 2}["up" if x > 0 else "down"] + {1: 10}.get(int(x), 20)

    assert [plain(rate(tf.constant(x))) for x in (1, -1)] == [11, 22]


def test_python_numbers_in_a_recursive_call(function):
    @function
    def ackermann(m, n):
        if m == 0:
            return n + 1
        return ackermann(m - 1, 1) if n == 0 else ackermann(m - 1, ackermann(m, n - 1))

    @function
    def bits(n, depth=0):
        return depth if n == 0 else bits(n // 2, depth + 1)

    assert plain(ackermann(tf.constant(2), tf.constant(2))) == 7
    assert plain(bits(tf.constant(2**20))) == 21


def test_scalar_functions_of_a_loop_counter(function):
    limit = tf.Variable(2)

    @function
    def total(count):
        found = 0.0
        for i in range(1, count):
            found += np.sqrt(i) + math.pow(2, i) + math.log(i, 3) + math.log2(i) + round(i / 3, 1)
        return found, min(limit, 4) + 0

    expected = sum(i**0.5 + 2**i + math.log(i, 3) + math.log2(i) + round(i / 3, 1) for i in (1, 2))
    assert plain(total(tf.constant(3))) == pytest.approx([expected, 2])


def test_staged_lists_of_rows_and_words(function):
    @function
    def collect(batches):
        words, lengths, first = [], [], []
        for batch in batches:
            words.append(tf.strings.split(batch))
            lengths.append(tf.strings.length(batch))
            first.append(batch[0])
        doubled = tf.nest.map_structure(lambda x: x * 2, lengths)
        return tf.concat(words, 0), tf.ragged.stack(doubled), tf.strings.join(first * 2, "-")

    words, lengths, text = collect(Dataset.from_tensor_slices(["a b", "c", "d"]).batch(2))
    assert words.to_list() == [[b"a", b"b"], [b"c"], [b"d"]]
    assert lengths.to_list() == [[6, 2], [2]]
    assert text.numpy() == b"a b-d-a b-d"


def test_callback_results_are_collected_and_iterated(function):
    @function
    def episode(steps):
        rewards = tf.TensorArray(tf.int32, size=0, dynamic_size=True)
        for t in tf.range(steps):
            rewards = rewards.write(t, tf.numpy_function(lambda t: t * 2, [t], tf.int32))
        stacked = rewards.stack()
        return len(stacked), sum(stacked), rewards.read(1), tf.map_fn(lambda r: -r, stacked)[2]

    assert plain(episode(tf.constant(3))) == [3, 6, 2, -4]


def test_gradient_through_callbacks_in_a_list(function):
    weight, unseen = tf.Variable([1.0, 2.0]), tf.Variable(1.0)

    @function
    def slopes(count):
        with tf.GradientTape() as tape:
            powers = [weight * 1]
            for _ in tf.range(count):
                powers.append(tf.py_function(lambda x: x * x * unseen, [powers[-1]], tf.float32))
            total = tf.reduce_sum(tf.stack(powers))
        return tape.gradient(total, [weight, unseen])

    found, by_closure = slopes(tf.constant(2))
    assert plain(found) == [7, 37] and by_closure is None


def test_losses_and_metrics_take_callback_results(function):
    accuracy = tf.metrics.SparseCategoricalAccuracy()

    @function
    def score(labels, shares):
        labels = tf.numpy_function(lambda x: x, [labels], tf.int32)
        accuracy.update_state(labels, shares)
        return tf.losses.SparseCategoricalCrossentropy()(labels, shares)

    loss = score(tf.constant([0, 1]), tf.constant([[0.75, 0.25], [0.75, 0.25]]))
    assert plain([loss, accuracy.result()]) == pytest.approx([-math.log(0.75 * 0.25) / 2, 0.5])


def test_target_taken_from_a_list_after_the_tape_closed(function):
    weight = tf.Variable(2.0)

    @function
    def slope(count):
        with tf.GradientTape() as tape:
            powers = [weight ** tf.cast(i, tf.float32) for i in tf.range(count)]
        return tape.gradient(powers[-1], weight)

    assert plain(slope(tf.constant(4))) == pytest.approx(12)


def test_scaling_and_clipping_keep_a_gradient_sparse():
    rows = tf.IndexedSlices([3.0, 3.0], [0, 0], [2])
    assert plain(tf.clip_by_value(rows, -1, 1).values) == [1, 1]
    assert plain(tf.math.scalar_mul(2, rows).values) == [6, 6]


def test_batch_size_in_a_comparison_or_a_slice(function):
    @function
    def total(batches):
        return sum(tf.reduce_sum(tf.range(9)[: x.shape[0]]) for x in batches)

    full = function(lambda batches: sum(1 for x in batches if x.shape[0] == 2))
    assert plain([how(Dataset.range(5).batch(2)) for how in (total, full)]) == [2, 2]
