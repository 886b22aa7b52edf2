"""`vectorized_map` and Jacobians against a Python loop over the rows."""

import numpy as np
import pytest
from gradient_checks import gradient_of

import headrace as tf

RNG = np.random.default_rng(0)
ROWS = tf.constant(RNG.normal(size=(3, 4, 4)))
PLACES = tf.constant([2, 0, 1])
SHARED = tf.constant(RNG.normal(size=(4, 4)))
IMAGE = SHARED[None, :, :, None]


def with_item(x, i):
    y = tf.identity(SHARED)
    y[i, 1:] = x[0, :3]
    y[1] = y[1] * x[1]
    return y


def recurrence(x, i):
    state, total = tf.ones(4, tf.float64), tf.constant(0.0, tf.float64)
    for step in tf.range(3):
        total += tf.reduce_sum(state)
        state = tf.tanh(state * x[step]) if step > 0 else state + x[0]
    return total * state


def until_large(x, i):
    while tf.reduce_sum(abs(x)) < 20:
        x *= 1.5
    return x


@tf.custom_gradient
def scaled_slope(x, scale):
    return x * scale, lambda upstream: (3 * upstream * x, tf.reduce_sum(upstream))


def pooled(x, i):
    y = tf.nn.conv2d(x[None, :, :, None], tf.reshape(SHARED, [2, 2, 1, 4]), 1, "SAME")
    return tf.nn.max_pool2d(y, 2, 2, "VALID") + tf.nn.avg_pool2d(y, 3, 1, "VALID")


BY_RULES = {
    "pointwise": lambda x, i: tf.where(x[0] > SHARED, x * tf.cast(i, x.dtype), SHARED[None]),
    "layout": lambda x, i: tf.concat(
        [tf.reshape(tf.transpose(x), [2, 8]), tf.tile(SHARED, [1, 2])], 0
    ),
    "reductions": lambda x, i: tf.cumsum(x, 1)[tf.argmax(x[0])] + tf.reduce_max(x, 0),
    "gathers": lambda x, i: (
        tf.gather(x, [i, 3], axis=1) + tf.gather(SHARED, [0, i], axis=1) + tf.gather(x, [1], axis=1)
    ),
    "slices": lambda x, i: x[i] + SHARED[::-1, i] + x[1, ::-1],
    "updates": with_item,
    "scatters": lambda x, i: tf.tensor_scatter_nd_add(x, [[i], [1]], SHARED[:2]),
    "products": lambda x, i: (
        x @ SHARED + tf.matmul(SHARED, x, True, True) + x @ x + x[:, :1] @ x[:1] + x @ SHARED[None]
    ),
    "solvers": lambda x, i: tf.linalg.solve(SHARED, x) * tf.linalg.det(x) + tf.linalg.eigvalsh(x),
    "order": lambda x, i: tf.sort(x) + tf.cast(tf.searchsorted(tf.sort(SHARED), x), x.dtype),
    "transforms": lambda x, i: tf.signal.irfft(tf.signal.rfft(x) ** 2),
    "windows": pooled,
    "filters": lambda x, i: tf.nn.conv2d(IMAGE, tf.reshape(x, [2, 2, 1, 4]), 2, "VALID"),
    "own gradients": lambda x, i: (
        tf.nn.softmax(x) + scaled_slope(x, SHARED[0, 0]) + tf.stop_gradient(x)
    ),
    "same for all": lambda x, i: SHARED * tf.cast(tf.shape(x)[0], x.dtype),
}
WITH_LOOPS = {
    "shared loop": recurrence,
    "own loop": until_large,
    "own branch": lambda x, i: tf.sqrt(x[0, 0]) if x[0, 0] > 0 else x[1, 1],
    "no rule": lambda x, i: x * tf.cast(tf.strings.length(tf.as_string(10**i)), x.dtype),
    "own shapes": lambda x, i: tf.reduce_sum(x[:i]) + tf.reduce_sum(x[x > 0]),
}


def one_by_one(f, rows):
    return tf.stack([f(rows[n], PLACES[n]) for n in range(3)])


def with_gradients(f):
    """Also each row's own gradient, as for examples."""
    return lambda x, i: [f(x, i), *gradient_of(lambda x: f(x, i))(x)]


def assert_all_close(found, expected):
    for actual, wanted in zip(tf.nest.flatten(found), tf.nest.flatten(expected), strict=True):
        assert actual.shape == wanted.shape
        np.testing.assert_allclose(actual, wanted, 1e-9, 1e-9)


@pytest.mark.parametrize("name", BY_RULES | WITH_LOOPS)
def test_values_and_gradients_inside_and_outside(function, name):
    f = (BY_RULES | WITH_LOOPS)[name]

    def mapped(rows):
        values, inside = tf.vectorized_map(lambda row: with_gradients(f)(*row), (rows, PLACES))
        outside = gradient_of(lambda x: tf.vectorized_map(lambda row: f(*row), (x, PLACES)))(rows)
        return values, inside, outside

    each = [with_gradients(f)(ROWS[n], PLACES[n]) for n in range(3)]
    expected = (
        *map(tf.stack, zip(*each, strict=True)),
        gradient_of(lambda x: one_by_one(f, x))(ROWS),
    )
    assert_all_close(function(mapped)(ROWS), expected)


@pytest.mark.parametrize("shape", [[None, 4, 4], [3, None, None]])
def test_rules_need_no_loop_even_for_unknown_dimensions(shape):
    @tf.function(input_signature=[tf.TensorSpec(shape, tf.float64)])
    def mapped(rows):
        every = lambda row: [f(*row) for f in BY_RULES.values()]  # noqa: E731
        return tf.vectorized_map(every, (rows, tf.reshape(PLACES, tf.shape(rows)[:1])))

    assert "while" not in mapped.get_concrete_function().as_text()
    assert_all_close(mapped(ROWS), [one_by_one(f, ROWS) for f in BY_RULES.values()])


def test_each_row_has_its_own_random_numbers_and_effects_in_order(function):
    total = tf.Variable(0.0)

    def row(x):
        total.assign(2 * total + x)
        return tf.random.uniform([2]) * x, total + x

    noise, totals = function(lambda: tf.vectorized_map(row, tf.constant([1.0, 1.0, 2.0])))()
    assert totals.numpy().tolist() == [2, 4, 10] and total.numpy() == 8
    assert len(set(noise.numpy().ravel())) == 6


def test_a_failing_row_is_reported(function):
    def checked(x):
        tf.debugging.assert_less(x, 5)
        return x

    mapped = function(lambda rows: tf.vectorized_map(checked, rows))
    assert mapped(tf.zeros([0], tf.int32)).shape == [0]
    with pytest.raises(tf.errors.InvalidArgumentError, match="7"):
        mapped(tf.constant([1, 7, 9]))


def test_python_runs_once_for_all_rows_unless_it_needs_their_values():
    calls = []
    assert tf.vectorized_map(lambda x: calls.append(1) or x * 2, tf.range(50))[49] == 98
    assert len(calls) == 1
    assert tf.vectorized_map(lambda x: len(str(x.numpy())), tf.range(9, 11)).numpy().tolist() == [
        1,
        2,
    ]


def test_gradients_of_variables_for_each_example_and_through_the_map(function):
    weights = tf.Variable(SHARED)

    def gradient(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(tf.square(x[None] @ weights)) / 2
        return tape.gradient(loss, weights)

    @function
    def run(rows):
        with tf.GradientTape() as tape:
            each = tf.vectorized_map(gradient, rows)
        return each, tape.gradient(each, weights)

    x = ROWS[0].numpy()
    outer = np.einsum("bi,bj->bij", x, x @ SHARED.numpy())
    assert_all_close(run(ROWS[0]), (outer, (x.T @ x.sum(1))[:, None] * np.ones(4)))


@pytest.mark.parametrize(
    "options", [{}, {"parallel_iterations": 5}, {"experimental_use_pfor": False}]
)
def test_jacobians_in_groups_of_any_size(function, options):
    @function(input_signature=[tf.TensorSpec([None, 4], tf.float64)])
    def jacobians(x):
        unused = tf.ones(2)
        with tf.GradientTape(persistent=True) as tape:
            tape.watch([x, unused])
            y = tf.sin(x) @ SHARED
        return tape.jacobian(y, [x, unused], **options), tape.batch_jacobian(y, x, **options)

    (whole, unconnected), by_row = jacobians(ROWS[0, :3])
    expected = np.cos(ROWS[0, :3])[:, None, :] * SHARED.numpy().T
    assert unconnected is None
    assert_all_close([whole, by_row], [np.einsum("bij,bc->bicj", expected, np.eye(3)), expected])


@pytest.mark.parametrize("name", ["shared loop", "own loop", "own gradients", "gathers"])
def test_a_jacobian_is_the_same_as_in_a_loop(function, name):
    f = tf.function((BY_RULES | WITH_LOOPS)[name])

    def jacobian(x, **options):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.tile(tf.reshape(f(x, PLACES[0]), [-1])[:4], [2])
        return tape.jacobian(y, x, **options)

    assert_all_close(function(jacobian)(ROWS[0]), jacobian(ROWS[0], experimental_use_pfor=False))
