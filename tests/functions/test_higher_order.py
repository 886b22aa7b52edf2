"""Functions that take functions: maps, scans, cases and calls back to Python."""

import numpy as np
import pytest

import headrace as tf


def plain(values):
    return tf.nest.map_structure(lambda x: np.asarray(x).tolist(), values)


def test_map_fn_converts_and_takes_nests(function):
    def clipped(pair):
        x, limit = pair
        return {"x": limit if x > limit else x, "half": tf.cast(x, tf.float32) / 2}

    mapped = function(lambda *columns: tf.map_fn(clipped, columns))
    assert plain(mapped(tf.constant([1, 9]), tf.constant([5, 5]))) == {
        "x": [1, 5],
        "half": [0.5, 4.5],
    }
    assert mapped(*[tf.zeros([0], tf.int32)] * 2)["half"].shape == [0]
    with pytest.raises(ValueError, match="one length"):
        mapped(tf.constant([1, 9]), tf.constant([5]))


def test_map_fn_with_ragged_rows(function):
    @function
    def ranges(counts):
        spec = tf.RaggedTensorSpec([None], tf.int32)
        rows = tf.map_fn(tf.range, counts, fn_output_signature=spec)
        return rows, tf.map_fn(tf.reduce_sum, rows)

    rows, sums = ranges(tf.constant([3, 0, 2]))
    assert (rows.to_list(), plain(sums)) == ([[0, 1, 2], [], [0, 1]], [3, 0, 1])


def test_scans_and_folds(function):
    def digits(total, x):
        return total * 10 + x

    @function
    def run(x):
        pairs = tf.scan(lambda pair, _: (pair[1], pair[0] + pair[1]), x, (0, 1))
        scans = tf.scan(digits, x), tf.scan(digits, x, 7, reverse=True), tf.scan(digits, x[:0], 0)
        return *scans, pairs[1], tf.foldl(digits, x), tf.foldr(digits, x, 4)

    assert plain(run(tf.constant([1, 2, 3]))) == (
        [1, 12, 123],
        [7321, 732, 73],
        [],
        [1, 2, 3],
        123,
        4321,
    )


@pytest.mark.parametrize("rows", [3, 100])
def test_vectorized_map_broadcasts_and_differentiates(function, rows):
    weight = tf.Variable(2.0)

    @function
    def run(x):
        with tf.GradientTape() as tape:
            y = tf.vectorized_map(lambda p: p[0] * p[1] * weight, (x, tf.constant([3.0])))
        return y, tape.gradient(y, weight)

    assert plain(run(tf.ones([rows]))) == ([6.0] * rows, 3.0 * rows)


def test_case_and_switch_case(function):
    branches = [lambda value=value: tf.constant(value) for value in (10, 11, 12)]

    @function
    def pick(x):
        first = tf.case([(x < 1, branches[0]), (x < 2, branches[1])], branches[2])
        return first, tf.switch_case(x, branches), tf.switch_case(x, {0: branches[1]}, branches[0])

    assert [plain(pick(tf.constant(x))) for x in (-1, 0, 1, 5)] == [
        (10, 12, 10),
        (10, 10, 11),
        (11, 11, 10),
        (12, 12, 10),
    ]
    only = function(lambda x: tf.case([(x > 0, branches[0]), (x > 5, branches[1])], exclusive=True))
    assert int(only(tf.constant(1))) == 10
    for x, text in [(0, "None of the conditions"), (9, "exclusive")]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=text):
            only(tf.constant(x))


def test_callbacks_run_on_each_call_in_order(function):
    seen = []

    @tf.py_function(Tout=[tf.string, tf.TensorSpec([], tf.int32)])
    def spell(x):
        seen.append(int(x))
        return str(x.numpy()), x + 1

    @function
    def run(x):
        text, more = spell(x)
        tf.numpy_function(lambda y: seen.append(y.item()), [more], [])
        ramp = tf.numpy_function(np.arange, [tf.cast(more, tf.int64)], tf.int64)
        return text, tf.ensure_shape(ramp, [None]) * 2

    assert [plain(run(tf.constant(x))) for x in (0, 2)] == [(b"0", [0]), (b"2", [0, 2, 4])]
    assert seen == [0, 1, 2, 3]


def test_callbacks_inside_maps_and_scans(function):
    @function
    def run(x):
        pairs = tf.map_fn(lambda y: tf.numpy_function(lambda z: np.stack([z, -z]), [y], y.dtype), x)
        return pairs, tf.scan(lambda *both: tf.py_function(max, both, x.dtype), x)

    assert plain(run(tf.constant([2, 1, 3]))) == ([[2, -2], [1, -1], [3, -3]], [2, 2, 3])


def test_only_a_mapped_numpy_function_must_keep_its_word(function):
    def ones(*_):
        return tf.numpy_function(lambda: np.ones(2), [], tf.float32)

    assert function(ones)().dtype == tf.float32
    with pytest.raises(tf.errors.InvalidArgumentError, match="returned float64"):
        list(tf.data.Dataset.range(1).map(ones))


def test_a_callbacks_error_has_both_classes(function):
    lookup = function(lambda x: tf.py_function(lambda x: {}[int(x)], [x], tf.int32))
    for kind in (KeyError, tf.errors.UnknownError):
        with pytest.raises(kind, match="KeyError: 3"):
            lookup(tf.constant(3))
    with pytest.raises(tf.errors.InvalidArgumentError, match="returned 1 values"):
        function(lambda: tf.py_function(lambda: 1, [], [tf.int32, tf.int32]))()


def test_gradient_through_py_function(function):
    calls = []

    def cube(x, count):
        calls.append(count)
        return x ** float(count)

    @function
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.py_function(cube, [x, 3], tf.TensorSpec([], tf.float32)) * 2
        return tape.gradient(y, x)

    assert (float(slope(tf.constant(2.0))), len(calls)) == (24.0, 1)


def test_static_values():
    found = []

    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def look(x):
        found.extend([tf.get_static_value(x), tf.get_static_value(tf.shape(x)[1] * 2)])
        found.append(tf.get_static_value(tf.shape(x), partial=True).tolist())
        return tf.timestamp() <= tf.timestamp()

    assert look(tf.ones([2, 3]))
    assert found == [None, 6, [None, 3]]
    assert [tf.is_tensor(x) for x in (tf.Variable(1), tf.ragged.constant([[1]]), np.ones(1))] == [
        True,
        True,
        False,
    ]
