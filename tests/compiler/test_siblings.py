"""Neighbouring elementwise values that one loop stores."""

import os

import numpy as np
import pytest

import headrace as tf
from headrace._src.passes import siblings

SIDE = 32


def with_row(x, row, values):
    return np.where(np.arange(SIDE)[:, None] == row, values, x)


# Each takes two matrices and a row's number, and is given for Headrace and for NumPy.
STEPS = [
    *[(lambda a, b, n: tf.tanh(a), lambda a, b, n: np.tanh(a))] * 3,
    (lambda a, b, n: tf.sigmoid(a - b), lambda a, b, n: 1 / (1 + np.exp(b - a))),
    *[(lambda a, b, n: a * b + 0.5,) * 2] * 2,
    (lambda a, b, n: a[::-1] - b[n],) * 2,
    (lambda a, b, n: a @ b / SIDE,) * 2,
    (lambda a, b, n: tf.transpose(a) + b, lambda a, b, n: a.T + b),
    (lambda a, b, n: a - tf.reduce_max(b, 1), lambda a, b, n: a - b.max(1)),
    (lambda a, b, n: tf.where(a < 9, a, b), lambda a, b, n: np.where(a < 9, a, b)),
    (
        lambda a, b, n: tf.tensor_scatter_nd_update(a, [[n]], b[:1]),
        lambda a, b, n: with_row(a, n, b[0]),
    ),
]


@pytest.mark.parametrize("seed", range(int(os.environ.get("HEADRACE_SIBLINGS", 12))))
def test_any_mix_of_formulas_and_other_ops(seed):
    rng = np.random.default_rng(seed)
    given = rng.uniform(-1, 1, (2, SIDE, SIDE)).astype("f")
    plan = [(rng.integers(len(STEPS)), *-rng.integers(1, min(n + 3, 5), 2)) for n in range(14)]
    kept, stored_at = rng.random(16) < 0.6, rng.integers(20)
    state = tf.Variable(given[0])

    def run(values, row, side):
        for place, (step, a, b) in enumerate(plan):
            values.append(STEPS[step][side](values[a], values[b], row))
            if place == stored_at and side == 0:
                state.assign(values[-1])
        return [x for x, is_kept in zip(values, kept, strict=True) if is_kept]

    found = tf.function(lambda x, row: run([state.read_value(), x], row, 0))(given[1], np.int32(3))
    for a, b in zip(found, run(list(given.astype(float)), 3, 1), strict=True):
        np.testing.assert_allclose(a, b, 1e-4, 1e-4)


def test_the_gates_of_a_recurrent_step_are_one_loop():
    @tf.function
    def step(z, cell):
        i, f, g, o = tf.split(z, 4, axis=1)
        gates = tf.sigmoid(i), tf.sigmoid(f), tf.tanh(g), tf.sigmoid(o)
        cell = gates[1] * cell + gates[0] * gates[2]
        return *gates, cell, gates[3] * tf.tanh(cell)

    z, cell = (np.random.default_rng(0).normal(size=(50, n)).astype("f") for n in (400, 100))
    i, f, _, o = np.split(1 / (1 + np.exp(-z)), 4, axis=1)
    g = np.tanh(z[:, 200:300])
    wanted = i, f, g, o, f * cell + i * g, o * np.tanh(f * cell + i * g)
    np.testing.assert_allclose(step(z, cell), wanted, 0, 1e-6)
    lines = step.explain(z, cell).splitlines()
    assert sum("siblings(" in line for line in lines) == 1
    assert all("fused" in line for line in lines if " tanh(" in line or " sigmoid(" in line)


def test_irregular_code_gets_only_so_many_loops_of_its_own(monkeypatch):
    monkeypatch.setattr(siblings, "_MOST_SEQUENCES", 2)
    pairs = [(tf.tanh, tf.exp), (tf.exp, tf.tanh), (tf.exp, tf.sigmoid), (tf.tanh, tf.exp)]

    def run(*xs):
        return [[f(x) for f in pair] for pair, x in zip(pairs, xs, strict=True)]

    xs, compiled = np.random.default_rng(0).random((4, SIDE, SIDE), "f"), tf.function(run)
    np.testing.assert_allclose(compiled(*xs), run(*xs), 1e-6)
    assert compiled.explain(*xs).count("siblings(") == 3
