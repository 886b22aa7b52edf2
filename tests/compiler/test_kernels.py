"""Large functions, which become schedules of shared kernels."""

import io
import re
import sys
import time
from unittest import mock

import numpy as np
import pytest
from kernels_everywhere import kernels_everywhere, optimise_some

import headrace as tf
from headrace._src.backends.cpu import kernel_code
from headrace._src.kernel import cache, progress


def counts(report):
    kernels, launches = re.match(r"Kernels: (\d+)(?:, in (\d+) launches)?", report).groups()
    return int(kernels), int(launches or 0)


class Network:
    def __init__(self, depth, odd_one=tf.tanh):
        random = np.random.default_rng(0)
        self.layers = [
            [
                tf.Variable(random.normal(size=shape) / 8, dtype="float32")
                for shape in [(64, 64), 64]
            ]
            for _ in range(depth)
        ]
        self.activations = [tf.tanh] * (depth - 1) + [odd_one]

    def step(self, x):
        weights = [weight for layer in self.layers for weight in layer]
        with tf.GradientTape() as tape:
            for (kernel, bias), activation in zip(self.layers, self.activations, strict=True):
                y = x @ kernel + bias
                x = x + activation(y - tf.reduce_mean(y, 0)) / 4
            loss = tf.reduce_mean(tf.nn.softmax(x)[:, 0])
        for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
            weight.assign_sub(gradient)
        return loss


X = np.random.default_rng(1).normal(size=(70, 64)).astype("float32")
ANY_BATCH = [tf.TensorSpec([None, 64])]


@pytest.mark.parametrize("signature", [None, ANY_BATCH])
def test_a_deep_network_trains_as_it_does_eagerly_and_its_layers_share_kernels(signature):
    eager, network = Network(12), Network(12)
    step = tf.function(network.step, input_signature=signature)
    for _ in range(3):
        np.testing.assert_allclose(step(X), eager.step(tf.constant(X)), rtol=1e-4)
    np.testing.assert_allclose(network.layers[0][0], eager.layers[0][0], atol=1e-6)
    kernels, launches = counts(step.explain(X))
    deeper = counts(tf.function(Network(24).step, input_signature=signature).explain(X))
    assert kernels > 0 and deeper[0] == kernels and deeper[1] > 1.8 * launches


def test_kernels_run_in_a_branch_of_a_loop_over_a_dataset():
    batches = tf.data.Dataset.from_tensor_slices(X).batch(32)

    def train(network):
        total = 0.0
        for x in batches:
            if tf.shape(x)[0] > 1:
                total += network.step(x)
        return total

    network, compiled = Network(12), tf.function(train)
    np.testing.assert_allclose(compiled(network), train(Network(12)), rtol=1e-4)
    report = compiled.explain(network)
    assert counts(report)[0] > 0 and "Host calls: 0" in report


def test_a_small_function_stays_inline():
    assert counts(tf.function(Network(2).step).explain(X)) == (0, 0)


def test_editing_one_layer_compiles_only_that_layer():
    first = tf.function(Network(12).step)
    first(X)
    with mock.patch.object(cache, "load", lambda key: None):
        with mock.patch.object(kernel_code, "lower_kernel", wraps=kernel_code.lower_kernel) as made:
            tf.function(Network(12, odd_one=tf.math.asinh).step)(X)
    assert 1 <= made.call_count <= 4 < counts(first.explain(X))[0] / 2


def test_an_update_of_many_variables_of_many_shapes_is_a_few_kernels():
    shapes = [(1 + n % 50, 2 + n % 7)[: 1 + n % 2] for n in range(1, 300)]
    weights = [tf.Variable(np.full(shape, 2.0, "float32")) for shape in shapes]
    speeds = [tf.Variable(np.ones(shape, "float32")) for shape in shapes]

    @tf.function
    def update(rate):
        for weight, speed in zip(weights, speeds, strict=True):
            speed.assign(0.5 * speed + weight)
            weight.assign_sub(rate * speed)

    before = weights[5].read_value()
    update(tf.constant(0.5))
    assert counts(update.explain(tf.constant(0.5)))[0] <= 6
    for weight, shape in zip(weights, shapes, strict=True):
        np.testing.assert_array_equal(weight, np.full(shape, 0.75, "float32"), strict=True)
    np.testing.assert_array_equal(before, np.full(shapes[5], 2.0))


def test_better_code_changes_no_bit():
    def work(x):
        y = tf.math.erf(x @ tf.transpose(x)) * tf.sin(x[:, :1]) + tf.exp(x[:, 1:2]) / 3.0
        return tf.nn.log_softmax(y), tf.reduce_sum(tf.math.log1p(tf.abs(y)) ** 1.7, 0)

    with kernels_everywhere(joins=False), mock.patch.object(cache, "load", lambda key: None):
        compiled = tf.function(work)
        quick = compiled(X)
        assert optimise_some() >= 3
    for a, b in zip(quick, compiled(X), strict=True):
        assert a.numpy().tobytes() == b.numpy().tobytes()


def test_an_error_in_a_shared_kernel_has_its_own_line_and_keeps_the_order_of_effects():
    count = tf.Variable(0)

    def work(x, first, second):
        a = tf.gather(x, first)
        count.assign_add(1)
        b = tf.gather(x, second)
        count.assign_add(1)
        return a, b

    good, bad = np.array([0, 1]), np.array([0, 70])
    with kernels_everywhere(joins=False):
        compiled = tf.function(work)
        one, other = re.findall(r"= gather.*; (kernel \d+)", compiled.explain(X, good, good))
        assert one == other
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)70.*b = tf.gather"):
            compiled(X, good, bad)
        assert count == 1
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)70.*a = tf.gather"):
            compiled(X, bad, bad)
        assert count == 1


def test_a_kernel_updates_a_variable_in_place():
    table = tf.Variable(tf.zeros([1000, 64]))

    def work(ids):
        old = tf.gather(table, ids)
        table.scatter_nd_add(ids[:, None], tf.ones_like(old))
        return old * 2

    def address():
        return table.read_value()._value.ctypes.data

    with kernels_everywhere(joins=False):
        compiled = tf.function(work)
        compiled(tf.constant([3, 5]))
        before = address()
        np.testing.assert_array_equal(compiled(tf.constant([3, 4]))[:, 0], [2, 0])
    assert address() == before and tf.reduce_sum(table) == 4 * 64


def test_a_profile_reuses_the_kernels_and_still_tells_their_lines_apart():
    step = tf.function(Network(12).step)
    step(X)
    with mock.patch.object(kernel_code, "lower_kernel", side_effect=AssertionError):
        with tf.profile() as profile:
            for _ in range(100):
                step(X)
    assert "y = x @ kernel + bias" in str(profile)


def test_explain_begins_with_a_summary():
    @tf.function
    def work(x):
        small = tf.cumsum(x[0])
        large = tf.transpose(x) @ x
        return tf.numpy_function(np.sum, [large + small], tf.float32)

    summary = work.explain(tf.ones([2000, 500])).partition("\n\n")[0]
    assert re.search(
        r"^Kernels: 0.*\nHost calls: 1\n.*numpy_function.*\nMemory: about 2 MB", summary
    )
    assert "large = " in summary.partition("Costliest")[2].splitlines()[1]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_compile_shows_a_line_on_a_terminal_and_wipes_it(monkeypatch, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)

    def slow_miss(key):
        while is_terminal and not screen.getvalue():
            time.sleep(0.001)

    def lengthy(x):
        return x + 0.123456 + is_terminal

    monkeypatch.setattr(cache, "load", slow_miss)
    tf.function(lengthy)(tf.constant(1.0))
    pattern = r"(\rCompiling `lengthy`: \d+ s *)+\r +\r" if is_terminal else ""
    assert re.fullmatch(pattern, screen.getvalue())


def test_a_row_that_outlives_an_update_is_copied_alone():
    """Left as a view, it would make each step copy the whole table."""

    def rotate(table):
        carried = tf.zeros([64])
        for i in tf.range(70):
            row = table[i]
            table[i] = carried
            carried = row * 2 + tf.reduce_sum(row)
        return table, carried

    with kernels_everywhere(joins=False):
        compiled = tf.function(rotate)
        found = compiled(tf.constant(X))
        assert compiled.explain(tf.constant(X)).count("detach(") == 1
    steps = X * 2 + X.sum(1, keepdims=True)
    np.testing.assert_allclose(found[0], [np.zeros(64), *steps[:-1]], atol=1e-5)
    np.testing.assert_allclose(found[1], steps[-1], atol=1e-5)
