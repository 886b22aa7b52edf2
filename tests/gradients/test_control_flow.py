"""Gradients through staged branches, loops, lists and calls."""

import numpy as np
import pytest
from gradient_checks import check_gradients, finite_differences, gradient_of

import headrace as tf

RNG = np.random.default_rng(1)


def branch(x, y):
    if tf.reduce_sum(x) > 0:
        z = tf.sin(x) * y
    else:
        z = tf.exp(x)
    return z * x


def branch_not_taken_has_no_slope(x):
    if x > 0:
        return tf.sqrt(x)
    return x * x


def loop_of_unknown_length(x):
    size = tf.constant(1.0, tf.float64)
    while size < 20:
        size = size * x + tf.sin(size)
    return size


def loop_that_never_runs(x):
    y = x * x
    while tf.reduce_sum(y) < 0:
        y = tf.exp(y) * x
    return y


def swapping(x, y):
    for _ in tf.range(3):
        x, y = y, tf.tanh(x) * y
    return x


def growing(x):
    items = x
    while tf.size(items) < 9:
        items = tf.concat([tf.sin(items), items[:2] * x], 0)
    return items


def nested_loops(x):
    total = x
    for i in tf.range(3):
        for j in tf.range(i + 1):
            if j % 2 == 0:
                total = tf.sin(total) * x[i] + x[j]
            else:
                total = total * total
    return total


def early_exits(x):
    total = x[0]
    for i in tf.range(10):
        if i == 1:
            continue
        total = tf.cos(total * x[i % 3])
        if i >= 3:
            break
    return total


def recurrent(steps, weights):
    state = tf.zeros([2, 2], tf.float64)
    states = tf.TensorArray(tf.float64, size=3)
    for t in tf.range(3):
        state = tf.tanh(tf.concat([steps[t], state], -1) @ weights)
        states = states.write(t, state)
    return states.stack()


def appended(x):
    items = []
    for value in x:
        if value > -1:
            items.append(value * value)
    return tf.stack(items)


def uneven_array(x):
    pieces = tf.TensorArray(tf.float64, size=0, dynamic_size=True, infer_shape=False)
    for i in tf.range(3):
        pieces = pieces.write(i, tf.sin(x[: i + 1]))
    return pieces.concat()


def filling_in_place(x):
    table = tf.zeros([4], tf.float64)
    table[0] = x[0]
    for i in tf.range(1, 4):
        table[i] = tf.sin(table[i - 1]) * x[i % 3]
    return table


def unchanged_loop_variable(x, w):
    return tf.while_loop(
        lambda i, x, w: i < 3, lambda i, x, w: (i + 1, tf.sin(x * w), w), (0, x, w)
    )[1]


def scanned(x):
    return tf.scan(lambda total, row: tf.sin(total) * row, x), tf.map_fn(tf.exp, x)


@tf.function
def cubed(x):
    return x * x * x


def calling(x):
    for _ in tf.range(2):
        x = tf.sin(cubed(x))
    return x


def guarded(x, place):
    try:
        y = tf.sin(x) * tf.gather(x, tf.cast(tf.round(place), tf.int32))
    except tf.errors.InvalidArgumentError:
        y = x * x
    return y * x


def guarded_halfway(x, place):
    y = x
    try:
        y = tf.exp(y) * x
        y = y * tf.gather(x, tf.cast(tf.round(place), tf.int32))
        y = tf.sin(y) * tf.gather(x, tf.cast(tf.round(place), tf.int32) + 1)
    except tf.errors.InvalidArgumentError:
        y = y * y
    return y * x


def until_it_raises(x):
    total, i = x[0], tf.constant(0)
    try:
        while True:
            total = tf.sin(total)
            if i != 1:
                total = total * tf.gather(x, i)
            i += 1
    except tf.errors.InvalidArgumentError:
        pass
    return total


def nested_guards(x):
    y = x
    for i in tf.range(4):
        try:
            try:
                y = tf.sin(y) * x
                y = y + tf.gather(x, i + 1)
            except tf.errors.InvalidArgumentError:
                y = y * y
                y = y * tf.gather(x, i)
        except tf.errors.InvalidArgumentError:
            y = tf.exp(y)
    return y


@tf.function
def power(x, n):
    if n == 0:
        return tf.ones_like(x)
    return tf.sin(x * power(x, n - 1))


def recursive(x):
    return power(x, tf.constant(3))


def through_python(x):
    y = tf.py_function(lambda a: tf.sin(a) * float(len(a.numpy())), [x * x], tf.float64)
    return y * x


def python_in_a_loop(x):
    for _ in tf.range(2):
        x = tf.reshape(tf.sin(tf.py_function(tf.exp, [x], tf.float64)), [3])
    return x


VECTOR = np.array([0.3, -0.7, 0.9])
CASES = {
    "then": (branch, VECTOR, 2.0),
    "otherwise": (branch, -VECTOR, 2.0),
    "branch not taken": (branch_not_taken_has_no_slope, -1.0),
    "unknown length": (loop_of_unknown_length, 1.7),
    "never runs": (loop_that_never_runs, VECTOR),
    "swapping": (swapping, 0.4, 1.2),
    "growing": (growing, VECTOR[:2]),
    "nested": (nested_loops, VECTOR),
    "early exits": (early_exits, VECTOR),
    "recurrent": (recurrent, RNG.normal(size=(3, 2, 1)), RNG.normal(size=(3, 2))),
    "appended": (appended, [0.5, -2, 1.5]),
    "uneven": (uneven_array, VECTOR),
    "in place": (filling_in_place, VECTOR),
    "unchanged": (unchanged_loop_variable, VECTOR, VECTOR + 1),
    "scanned": (scanned, RNG.normal(size=(3, 2))),
    "calling": (calling, VECTOR),
    "try": (guarded, VECTOR, 1.0),
    "except": (guarded, VECTOR, 5.0),
    "try to the end": (guarded_halfway, VECTOR, 0.0),
    "except early": (guarded_halfway, VECTOR, 5.0),
    "except late": (guarded_halfway, VECTOR, 2.0),
    "loop until it raises": (until_it_raises, VECTOR),
    "try in a try in a loop": (nested_guards, VECTOR),
    "recursive": (recursive, VECTOR),
    "py_function": (through_python, VECTOR),
    "py_function in a loop": (python_in_a_loop, VECTOR),
}


@pytest.mark.parametrize("case", CASES)
def test_tape_inside(function, case):
    check_gradients(function, *CASES[case])


@pytest.mark.staged
@pytest.mark.parametrize("case", ["then", "nested", "in place", "scanned"])
def test_unknown_dimensions(function, case):
    check_gradients(function, *CASES[case], open_shapes=True)


@pytest.mark.parametrize(
    "case", ["then", "unknown length", "growing", "in place", "recursive", "loop until it raises"]
)
def test_second_order(function, case):
    f, *inputs = CASES[case]
    check_gradients(function, gradient_of(f), *inputs, tolerance=1e-5)


@pytest.mark.parametrize(
    "case", ["then", "unknown length", "recurrent", "except late", "py_function"]
)
@pytest.mark.parametrize("order", [1, 2])
def test_eager_tape_around_a_compiled_call(case, order):
    f, *inputs = CASES[case]
    inputs, compiled = [np.array(x, np.float64) for x in inputs], tf.function(f)
    if order == 2:
        f, compiled = gradient_of(f), gradient_of(compiled)
    found = gradient_of(compiled)(*map(tf.constant, inputs))
    for actual, expected in zip(found, finite_differences(f, inputs), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-5, 1e-5)


def test_outer_tape_sees_variables_and_leaves_the_unconnected_alone(function):
    rate, unused = tf.Variable(0.0), tf.Variable(1.0)

    @function
    def grow():
        size = tf.constant(1.0)
        while size < 20.0:
            size *= rate
        return size, unused * 2, tf.sqrt(rate - rate)

    for start, expected in [(2.0, [32, 80]), (3.0, [27, 27])]:
        rate.assign(start)
        with tf.GradientTape() as tape:
            size, _, _ = grow()
        rate.assign(0.0)
        by_rate, by_unused = tape.gradient(size, [rate, unused])
        assert [float(size), float(by_rate), by_unused] == [*expected, None]


def test_effects_happen_once_and_each_read_keeps_its_value(function):
    factor, runs = tf.Variable(2.0), tf.Variable(0)

    @function
    def product(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x
            for _ in tf.range(3):
                y = y * factor
                factor.assign_add(1.0)
                runs.assign_add(1)
        return tape.gradient(y, [x, factor])

    assert [float(g) for g in product(tf.constant(1.0))] == [24, 12 + 8 + 6]
    assert (int(runs), float(factor)) == (3, 5)


def test_variable_assigned_between_the_loop_and_its_gradient(function):
    w = tf.Variable(2.0)

    @function
    def slopes(n):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                y = tf.constant(1.0)
                for _ in tf.range(n):
                    y *= w
            w.assign(100.0)
            first = inner.gradient(y, w)
        return first, outer.gradient(first, w)

    assert [float(g) for g in slopes(tf.constant(3))] == [12, 12]


def test_random_draws_are_not_repeated(function):
    @function
    def noisy(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x
            for _ in tf.range(3):
                y = y * tf.random.uniform([2], 1, 2)
        return y, tape.gradient(y, x)

    np.testing.assert_allclose(*noisy(tf.ones(2)), rtol=1e-6)


def test_loop_over_a_dataset(function):
    slope = tf.Variable(2.0)
    points = tf.data.Dataset.from_tensor_slices(([1.0, 2.0, 3.0], [1.0, 1.0, 1.0]))

    @function
    def loss_and_gradient():
        with tf.GradientTape() as tape:
            loss = 0.0
            for x, y in points:
                loss += tf.square(slope * x - y)
        return loss, tape.gradient(loss, slope)

    assert [float(x) for x in loss_and_gradient()] == [35, 44]


def test_watched_constant_in_a_branch(function):
    @function
    def slope(flag):
        x = tf.constant(3.0)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x * x if flag else x
        return tape.gradient(y, x)

    assert [float(slope(tf.constant(flag))) for flag in (True, False)] == [6, 1]


def test_variable_chosen_by_a_branch(function):
    a, b = tf.Variable(2.0), tf.Variable(5.0)

    @function
    def slopes(flag):
        chosen = a if flag else b
        with tf.GradientTape() as tape:
            y = chosen * chosen
        return tape.gradient(y, [a, b], unconnected_gradients="zero")

    assert [float(g) for g in slopes(tf.constant(False))] == [0, 10]


def test_what_a_loop_does_not_connect_has_no_gradient(function):
    a, b = tf.Variable(2.0), tf.Variable(3.0)

    @function
    def slopes():
        with tf.GradientTape() as tape:
            x = y = tf.constant(1.0)
            for _ in tf.range(2):
                x, y = x * a * tf.stop_gradient(b), y * b
                with tape.stop_recording():
                    hidden = b * 1.0
                x *= hidden
        return tape.gradient(x, [a, b])

    by_a, by_b = slopes()
    assert (float(by_a), by_b) == (4 * 81, None)


def test_gradient_taken_in_either_branch(function):
    w = tf.Variable(3.0)

    @function
    def slope(flag):
        with tf.GradientTape() as tape:
            y = w * w
            if flag:
                found = tape.gradient(y * w, w)
            else:
                found = tape.gradient(y, w)
        return found

    assert [float(slope(tf.constant(flag))) for flag in (True, False)] == [27, 6]


def test_rows_gathered_in_a_loop_stay_sparse(function):
    table = tf.Variable(tf.ones([1000, 2]))

    @function
    def rows(ids):
        with tf.GradientTape() as tape:
            total = 0.0
            for i in ids:
                if i > 0:
                    total += tf.reduce_sum(tf.gather(table, [i, 1])) * tf.cast(i, tf.float32)
        return tape.gradient(total, table)

    found = rows(tf.constant([7, 0, 9]))
    assert isinstance(found, tf.IndexedSlices)
    assert found.indices.numpy().tolist() == [9, 1, 7, 1]
    assert found.values.numpy()[:, 0].tolist() == [9, 9, 7, 7]


def test_a_loop_saves_neither_its_weights_nor_a_buffer_that_it_updates():
    weights = tf.Variable(tf.ones([7, 7]))

    @tf.function
    def slope(n):
        with tf.GradientTape() as tape:
            table = tf.ones([101, 7])
            for i in tf.range(n):
                table[i + 1] = tf.tanh(table[i][None] @ weights)[0]
        return tape.gradient(table, weights)

    text = slope.get_concrete_function(tf.constant(3)).as_text()
    assert "[?,1,7]" in text  # The rows that were read, and those that were made.
    assert "[?,101,7]" not in text and "[?,7,7]" not in text


def test_recursion_with_effects_is_refused():
    calls = tf.Variable(0)

    @tf.function
    def counted(x, n):
        calls.assign_add(1)
        return x if n == 0 else x * counted(x, n - 1)

    with pytest.raises(ValueError, match=r"would repeat this:\n.*calls.assign_add"):
        gradient_of(lambda x: counted(x, tf.constant(2)))(tf.constant(1.0))


def test_tape_inside_a_loop_inside_a_tape(function):
    curvature = tf.Variable(2.0)

    @function
    def slopes(start):
        with tf.GradientTape() as outer:
            outer.watch(start)
            point = start
            for _ in tf.range(2):
                with tf.GradientTape() as inner:
                    inner.watch(point)
                    loss = curvature * point * point
                point -= 0.125 * (lambda: inner.gradient(loss, point))()
        return outer.gradient(point, [start, curvature])

    assert [float(g) for g in slopes(tf.constant(1.0))] == [0.25, -0.25]


def test_list_of_variables_indexed_by_a_tensor(function):
    weights = [tf.Variable(2.0), tf.Variable(3.0), tf.Variable(5.0)]

    @function
    def product(count):
        y = 1.0
        for i in tf.range(count):
            y *= weights[i]
        return y

    with tf.GradientTape() as tape:
        y = product(tf.constant(3))
    assert [float(g) for g in tape.gradient(y, weights)] == [15, 10, 6]


def test_whole_gradient_inside_a_try(function):
    @function
    def slope(x, place):
        found = x
        try:
            found = x * 2
            (found,) = gradient_of(filling_in_place)(x)
            found *= tf.gather(x, place)
        except tf.errors.InvalidArgumentError:
            found = -found
        return found

    (expected,) = finite_differences(filling_in_place, [VECTOR])
    np.testing.assert_allclose(slope(tf.constant(VECTOR), tf.constant(7)), -expected, 1e-6)


def test_tape_that_outlives_its_loop_is_refused():
    weight = tf.Variable(1.0)

    @tf.function
    def slope():
        for _ in tf.range(2):
            with tf.GradientTape() as tape:
                y = weight * 2
        return tape.gradient(y, weight)

    with pytest.raises(ValueError, match="has ended|cannot"):
        slope()


def test_large_variable_that_a_loop_assigns(function):
    weights = tf.Variable(tf.fill([100], 2.0))

    @function
    def slopes():
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                y = tf.ones([100])
                for _ in tf.range(3):
                    y *= weights
                    weights.assign_add(tf.ones([100]))
            first = inner.gradient(y, weights)
        return first, outer.gradient(first, weights)

    np.testing.assert_array_equal(slopes(), [[12 + 8 + 6] * 100, [2 * (2 + 3 + 4)] * 100])


@pytest.mark.parametrize("is_wide", [True, False])
def test_indexed_slices_may_have_indices_of_another_width_on_each_path(is_wide):
    def pick(is_wide):
        return tf.cond(
            is_wide,
            lambda: tf.IndexedSlices([[1.0], [2.0]], tf.constant([0, 2], tf.int64), [3, 1]),
            lambda: tf.IndexedSlices([[5.0]], tf.constant([1], tf.int32), [3, 1]),
        )

    found = tf.convert_to_tensor(tf.function(pick)(tf.constant(is_wide)))
    assert found.numpy().tolist() == ([[1], [0], [2]] if is_wide else [[0], [5], [0]])


@pytest.mark.parametrize(("count", "most"), [(3, 5), (5, 2), (0, 4), (4, -1), (2, 2**40)])
def test_a_counted_loop_with_maximum_iterations_makes_room_for_its_residuals_once(count, most):
    @tf.function
    def slope(x, count, most):
        with tf.GradientTape() as tape:
            tape.watch(x)
            test, step = (lambda i, _: i < count), (lambda i, y: (i + 1, y * x))
            y = tf.while_loop(test, step, (tf.constant(0), x), maximum_iterations=most)[1]
        return tape.gradient(y, x)

    given = tf.constant([2.0, 3.0]), tf.constant(count), tf.constant(most, tf.int64)
    power = max(min(count, most), 0)
    assert slope(*given).numpy().tolist() == [(power + 1) * x**power for x in (2, 3)]
    assert "concat(" not in slope.explain(*given)


@pytest.mark.parametrize("count", [0, 3])
def test_two_derivatives_of_a_counted_loop_with_large_residuals(count):
    @tf.function
    def derivatives(x, count):
        with tf.GradientTape() as outer:
            outer.watch(x)
            with tf.GradientTape() as inner:
                inner.watch(x)
                y = x * x
                for _ in tf.range(count):
                    y *= x
            slope = inner.gradient(y, x)
        return slope, outer.gradient(slope, x)

    x, n = np.linspace(1, 2, 100), count + 2
    wanted = n * x ** (n - 1), n * (n - 1) * x ** (n - 2)
    np.testing.assert_allclose(derivatives(x, tf.constant(count)), wanted)
