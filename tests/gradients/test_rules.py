"""Every gradient rule against finite differences."""

import numpy as np
import pytest
from gradient_checks import check_many, gradient_of

import headrace as tf
from headrace._src.tensor import shaping

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.normal(size=shape)


def unit(*shape):
    return RNG.uniform(0.2, 0.8, shape)


def complex_normal(*shape):
    return normal(*shape) + 1j * normal(*shape)


def assigned(x, y):
    x = tf.identity(x)
    x[1, ::-2] = y
    return x


def scattering(op):
    return lambda x, updates: op(x, [[2], [0], [2]], updates)


def restacked(x):
    rows = shaping.rows_of(tf.ensure_shape(x, [32]))
    return tf.stack([rows[0] * rows[1], *rows[:1:-1], rows[5]])


def running_maximum(x):
    return tf.math.cumulative_logsumexp(x, axis=1)


UNARY = "exp log tanh erf erfc expm1 log1p sin cos tan sinh cosh asin acos atan asinh atanh".split()
UNARY += "lgamma sqrt abs negative sign".split()
BINARY = "add subtract multiply divide maximum minimum pow atan2 floormod".split()

POINTWISE = {
    **{name: (getattr(tf.math, name), unit(3)) for name in UNARY},
    **{name: (getattr(tf.math, name), unit(2, 1), unit(3)) for name in BINARY},
    "acosh": (tf.math.acosh, 1 + unit(3)),
    "lgamma below zero": (tf.math.lgamma, -unit(3)),
    "where": (lambda x, y: tf.where([True, False, True], x, y), normal(2, 3), normal(1, 3)),
    "sigmoid": (tf.sigmoid, normal(3)),
    "relu": (tf.nn.relu, [-1, 2]),
    "own gradient": (tf.nn.softplus, normal(3)),
}
COMPLEX = {
    "parts": (lambda x, y: tf.abs(tf.complex(x, y) ** 2), normal(2), normal(2)),
    "cast": (lambda x: tf.exp(tf.cast(x, tf.complex128) * 1j), normal(2)),
    "quotient": (lambda x, y: tf.math.conj(x) * y / (x + 3), complex_normal(2), complex_normal(2)),
    "matmul": (tf.matmul, complex_normal(2, 3), complex_normal(3, 1)),
    "prod": (tf.reduce_prod, complex_normal(3)),
}
LAYOUT = {
    "reshape": (lambda x: tf.reshape(x, [3, -1]), normal(2, 3)),
    "ensure_shape": (lambda x: tf.ensure_shape(x, [2]), normal(2)),
    "identity": (tf.identity, normal(2)),
    "broadcast": (lambda x: tf.broadcast_to(x, [2, 2, 3]), normal(2, 1)),
    "transpose": (lambda x: tf.transpose(x, [1, 2, 0]), normal(1, 2, 3)),
    "many scalars": (restacked, normal(32)),
    "concat": (lambda x, y: tf.concat([x, y, x], 1), normal(2, 1), normal(2, 2)),
    "slices": (lambda x: [x[1:, ::-1], x[0], x[::2, 1], x], normal(3, 2)),
    "empty slice": (lambda x: x[2:1], normal(3)),
    "assignment": (assigned, normal(2, 3), normal(2)),
    "gather": (lambda x: tf.gather(x, [[2, 0], [2, 2]]), normal(3, 2)),
    "gather columns": (lambda x: tf.gather(x, [1, 1], axis=1), normal(3, 2)),
    "gather_nd": (lambda x: tf.gather_nd(x, [[2, 0], [0, 1], [2, 0]]), normal(3, 2)),
    "update": (lambda x, y: tf.tensor_scatter_nd_update(x, [[2], [0]], y), normal(3), normal(2)),
    "scatter add": (scattering(tf.tensor_scatter_nd_add), normal(3, 2), normal(3, 2)),
    "scatter max": (scattering(tf.tensor_scatter_nd_max), normal(3, 2), normal(3, 2)),
    "segment prod": (lambda x: tf.math.unsorted_segment_prod(x, [0, 2, 0, 2], 3), [0, 2, 3, 4]),
}
REDUCTIONS = {
    "sum": (lambda x: tf.reduce_sum(x, [0, 2]), normal(2, 3, 2)),
    "max": (lambda x: tf.reduce_max(x, 1), normal(2, 3)),
    "min": (tf.reduce_min, normal(2, 3)),
    "prod": (lambda x: tf.reduce_prod(x, [0, 2]), normal(2, 3, 2)),
    "prod with zeros": (lambda x: tf.reduce_prod(x, 1), [[0, 2, 3], [0, 0, 4]]),
    "cumsum": (lambda x: tf.cumsum(x, 1), normal(2, 3)),
    "cumprod": (lambda x: tf.math.cumprod(x, 1), [[2, 0, 3, 0, 5], [1, 2, 3, 4, 5]]),
    "running maximum": (running_maximum, normal(2, 3)),
}
PRODUCTS = {
    f"{a} x {b}, transposed {flip_a} {flip_b}": (
        lambda x, y, flip_a=flip_a, flip_b=flip_b: tf.matmul(x, y, flip_a, flip_b),
        normal(*a, *((3, 2) if flip_a else (2, 3))),
        normal(*b, *((1, 3) if flip_b else (3, 1))),
    )
    for a, b in [((), ()), ((2,), ()), ((1,), (2,))]
    for flip_a in (False, True)
    for flip_b in (False, True)
}
SECOND_ORDER = {
    "broadcast": (gradient_of(lambda x, y: tf.sin(x * y)), normal(2, 1), normal(1, 3)),
    "prod with a zero": (gradient_of(tf.reduce_prod), [0, 2, 3]),
    "slices": (gradient_of(lambda x: x[1:] ** 3 * tf.gather(x, [0, 0])), normal(3)),
    "matmul": (gradient_of(lambda x: tf.tanh(x @ x)), normal(2, 2)),
}
GROUPS = {
    "pointwise": POINTWISE,
    "complex": COMPLEX,
    "layout": LAYOUT,
    "reductions": REDUCTIONS,
    "products": PRODUCTS,
    "second order": SECOND_ORDER,
}


@pytest.mark.parametrize("group", GROUPS)
def test_rules_match_finite_differences(function, group):
    check_many(function, GROUPS[group])


@pytest.mark.staged
@pytest.mark.parametrize("group", GROUPS)
def test_rules_with_unknown_dimensions(function, group):
    check_many(function, GROUPS[group], open_shapes=True)


def test_ties_share_the_gradient(function):
    @function
    def slopes(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            top = tf.reduce_max(x)
        return tape.gradient(top, x)

    assert slopes(tf.constant([2.0, 1.0, 2.0])).numpy().tolist() == [0.5, 0, 0.5]
