"""The iterations of a long Python loop become one loop again, with the same results."""

import re

import numpy as np
import pytest

import headrace as tf

STEPS = 300
total = tf.Variable(0.0)


def same_step(x):
    for _ in range(STEPS):
        x = x * 0.5 + 1.0
    return x


def own_numbers(x):
    for step in range(STEPS):
        x = x * 0.5 + float(step * step % 7) + x[step % 3]
    return x


def two_back(x):
    before, now = x, x + 1
    for _ in range(STEPS):
        before, now = now, (before + now) * 0.5 + 1
    return before - now


def every_result(x):
    history = []
    for _ in range(STEPS):
        x = x * 0.9 + 1
        history.append(x)
    return tf.stack(history) + history[17]


def separate_inputs(x):
    result = 0.0
    for item in tf.unstack(tf.tile(x, [STEPS])):
        result = result * 0.5 + item
    return result


def branches_and_variables(x):
    total.assign(0.0)
    for step in range(STEPS):
        if x[step % 3] > 1:
            total.assign_add(x[0] + total * 0.25 - total * 0.5)
    return total.read_value()


def pulls(x):
    iterator, result = iter(tf.data.Dataset.from_tensors(x).repeat()), 0.0
    for _ in range(STEPS):
        result = result * 0.5 + next(iterator)
    return result


def gradient_through_time(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        state = x
        for _ in range(STEPS):
            state = state * x * 0.125 + x
    return tape.gradient(state, x)


@pytest.mark.parametrize(
    "program",
    [
        *(same_step, own_numbers, two_back, every_result, separate_inputs),
        *(branches_and_variables, pulls, gradient_through_time),
    ],
)
def test_a_long_loop_makes_short_code(program):
    x, compiled = tf.constant([1.0, 2.0, 3.0]), tf.function(program)
    np.testing.assert_allclose(compiled(x), program(x), rtol=1e-6)
    assert len(compiled.explain(x).splitlines()) < STEPS // 2


def test_many_steps_over_large_tensors_are_rolled_and_carry_no_view_of_a_stack():
    @tf.function
    def gradient(xs):
        with tf.GradientTape() as tape:
            tape.watch(xs)
            state = xs[0]
            for step in range(1, len(xs)):
                state = state * xs[step] + 0.5
        return tape.gradient(state, xs)

    xs = np.ones((120, 33_000), "f")
    np.testing.assert_array_equal(gradient(xs)[:, -1], [1, *np.arange(119) / 2 + 1])
    text = gradient.explain(xs)
    assert text.count(" multiply(") < 20
    carried = re.search(r"body\(.*?yield ([^\n]*)", text, re.DOTALL)[1].split(", ")
    assert not any(re.search(rf"{name}: \S+ = (reshape|slice)\(", text) for name in carried)


def test_an_error_leaves_the_effects_of_earlier_iterations():
    count = tf.Variable(0)

    @tf.function
    def drain(iterator):
        for _ in range(STEPS):
            count.assign_add(tf.cast(iterator.get_next(), tf.int32))

    with pytest.raises(tf.errors.OutOfRangeError):
        drain(iter(tf.data.Dataset.range(100)))
    assert count.numpy() == sum(range(100))


def test_iterations_keep_their_own_callbacks():
    seen = []

    @tf.function
    def report(x):
        for step in range(STEPS):
            tf.numpy_function(lambda value, step=step: seen.append(step), [x], [])

    report(tf.constant(0))
    assert seen == list(range(STEPS))
