"""The tape's own behaviour, sparse gradients and clipping."""

import numpy as np
import pytest

import headrace as tf


def plain(value):
    return tf.nest.map_structure(lambda x: None if x is None else x.numpy().tolist(), value)


def test_what_is_watched(function):
    weight, frozen = tf.Variable(2.0), tf.Variable(3.0, trainable=False)

    @function
    def slopes(x, y):
        with tf.GradientTape() as tape, tf.GradientTape(watch_accessed_variables=False) as picky:
            tape.watch({"x": x})
            picky.watch(frozen)
            z = weight * frozen * x * y
        assert [v is weight for v in tape.watched_variables()] == [True]
        sources = {"x": x, "y": y, "variables": (weight, frozen)}
        return tape.gradient(z, sources), picky.gradient(z, sources)

    assert plain(slopes(tf.constant(5.0), tf.constant(7.0))) == (
        {"x": 42, "y": None, "variables": (105, None)},
        {"x": None, "y": None, "variables": (None, 70)},
    )


def test_unconnected_sources(function):
    @function
    def slopes(x, count):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch([x, count])
            through_integers = tf.cast(tf.cast(x, tf.int32) * count, tf.float32)
            y = tf.floor(x) + tf.stop_gradient(x) + through_integers
        zeros = tf.UnconnectedGradients.ZERO
        return tape.gradient(y, [x, count]), tape.gradient(y, [x, count], None, zeros)

    assert plain(slopes(tf.constant([1.5, 2.5]), tf.constant(2))) == ([None, None], [[0, 0], 0])


def test_intermediate_sources_and_weighted_targets(function):
    @function
    def slopes(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            square = x * x
            cube = square * x
        return tape.gradient([square, cube], [x, square], [tf.constant([1.0, 10.0]), None])

    assert plain(slopes(tf.constant([1.0, 2.0]))) == [[5, 52], [2, 12]]


def test_identity_is_a_value_of_its_own(function):
    @function
    def slope(x):
        twin = tf.identity(x)
        with tf.GradientTape() as tape:
            tape.watch(twin)
            y = twin * x
        return tape.gradient(y, twin)

    assert plain(slope(tf.constant(3.0))) == 3


def test_stop_recording_and_reset(function):
    @function
    def slopes(x):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            forgotten = x * x
            tape.reset()
            tape.watch(x)
            with tape.stop_recording():
                hidden = x * x
            y = forgotten * hidden * x
        return tape.gradient(y, x)

    assert plain(slopes(tf.constant(2.0))) == 16


def test_third_order_with_one_persistent_tape(function):
    @function
    def slopes(x):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            found = [x**4.0]
            for _ in range(3):
                found.append(tape.gradient(found[-1], x))
        return found

    assert plain(slopes(tf.constant(2.0))) == [16, 32, 48, 48]


def test_assignment_after_use_leaves_the_recorded_value():
    x = tf.constant([1.0, 2.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = x * 1.0
        z = y * y
    y[0] = 100.0
    assert plain(tape.gradient(z, x)) == [2, 4]


def test_misuse():
    weight = tf.Variable(1.0)
    with tf.GradientTape() as tape:
        y = weight * weight
        with pytest.raises(ValueError, match="already recording"), tape:
            pass
        with pytest.raises(ValueError, match="can watch tensors"):
            tape.watch(1.0)
    with pytest.raises(ValueError, match="not recording"), tape.stop_recording():
        pass
    with pytest.raises(TypeError, match="source"):
        tape.gradient(y, [weight, None])
    with pytest.raises(TypeError, match="target"):
        tape.gradient(None, weight)
    with pytest.raises(ValueError, match="output_gradients"):
        tape.gradient(y, weight, [1.0, 2.0])
    with pytest.raises(ValueError, match="UnconnectedGradients"):
        tape.gradient(y, weight, unconnected_gradients="zeros")
    assert plain(tape.gradient(y, weight)) == 2
    with pytest.raises(RuntimeError, match="non-persistent"):
        tape.gradient(y, weight)


def test_jacobians(function):
    weights = tf.Variable([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
    unused = tf.Variable([1.0])

    @function
    def jacobians(x):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            y = x @ weights
        zeros = tape.jacobian(y, unused, unconnected_gradients="zero")
        return tape.jacobian(y, [weights, unused]), zeros, tape.batch_jacobian(y, x)

    x = np.array([[1, 2], [3, 4]], np.float32)
    (by_weights, by_unused), zeros, batch = jacobians(tf.constant(x))
    np.testing.assert_array_equal(by_weights, np.einsum("bi,jk->bjik", x, np.eye(3)))
    np.testing.assert_array_equal(zeros, np.zeros([2, 3, 1], np.float32), strict=True)
    np.testing.assert_array_equal(batch, [weights.numpy().T] * 2)
    assert by_unused is None


def test_hessian_through_a_loop(function):
    point = tf.Variable([2.0, 3.0])

    @function
    def hessian(count):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                y = point[1]
                for _ in tf.range(count):
                    y *= point[0]
            slope = inner.gradient(y, point)
        return outer.jacobian(slope, point)

    assert plain(hessian(tf.constant(3))) == [[36, 12], [12, 0]]


@pytest.mark.parametrize("tape_is_inside", [True, False])
def test_an_embedding_has_a_sparse_gradient(function, tape_is_inside):
    table = tf.Variable(np.arange(10, dtype=np.float32).reshape(5, 2))

    def loss(ids):
        return tf.reduce_sum(tf.nn.embedding_lookup(table, ids) ** 2) / 2

    def slope(ids, loss=loss if tape_is_inside else function(loss)):  # noqa: B008
        with tf.GradientTape() as tape:
            value = loss(ids)
        return tape.gradient(value, table)

    found = (function(slope) if tape_is_inside else slope)(tf.constant([[3, 1], [3, 3]]))
    assert isinstance(found, tf.IndexedSlices)
    assert (found.shape, found.dtype) == ([5, 2], tf.float32)
    assert plain([found.indices, found.dense_shape]) == [[3, 1, 3, 3], [5, 2]]
    assert plain(found.values) == [[6, 7], [2, 3], [6, 7], [6, 7]]
    assert plain(tf.reduce_sum(found, axis=1) + (found * 2)[1, 0]) == [4, 9, 4, 43, 4]


def test_indexed_slices_need_a_shape_to_be_dense():
    with pytest.raises(ValueError, match="dense_shape"):
        tf.convert_to_tensor(tf.IndexedSlices([1.0], [0]))


def test_clip_by_norm(function):
    @function
    def clipped(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            rows = tf.clip_by_norm(x, 1.0, axes=[1])
        return rows, tf.clip_by_norm(x, 10.0), tape.gradient(rows, x)[1]

    rows, whole, slope_at_zero = clipped(tf.constant([[3.0, 4.0], [0.0, 0.0]]))
    np.testing.assert_allclose(rows, [[0.6, 0.8], [0, 0]], rtol=1e-6)
    assert plain([whole, slope_at_zero]) == [[[3, 4], [0, 0]], [1, 1]]


def test_clip_by_global_norm(function):
    @function
    def clipped(x, y):
        return tf.clip_by_global_norm([x, None, tf.IndexedSlices(y, [2], [4])], 2.5)

    (x, nothing, rows), norm = clipped(tf.constant([3.0]), tf.constant([4.0]))
    assert plain([x, nothing, rows.values, rows.indices, norm]) == [[1.5], None, [2], [2], 5]
    (x, _, _), norm = clipped(tf.constant([3.0]), tf.constant([np.inf]))
    assert np.isnan(x).all() and np.isinf(norm)
    assert plain(tf.linalg.global_norm([])) == 0
    with pytest.raises(TypeError, match="sequence"):
        tf.linalg.global_norm(x)


def test_one_persistent_tape_around_a_compiled_call():
    x = tf.constant(0.5)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        first = tape.gradient(tf.function(lambda x: tf.exp(tf.sin(x)))(x), x)
    second = np.exp(np.sin(0.5)) * (np.cos(0.5) ** 2 - np.sin(0.5))
    np.testing.assert_allclose(tape.gradient(first, x), second, rtol=1e-5)


def test_ragged_source(function):
    @function
    def slope(rows):
        with tf.GradientTape() as tape:
            tape.watch(rows)
            total = tf.reduce_sum(rows * rows, axis=1)
        return tape.gradient(total, rows)

    assert slope(tf.ragged.constant([[1.0, 2.0], [3.0]])).to_list() == [[2, 4], [6]]
