"""Checks each row of the table: eager against TensorFlow's answer, and compiled against eager."""

import builtins
import dataclasses
import functools

import numpy as np
import pytest
from ops import recorded, table

import headrace as tf

ROWS_PER_FUNCTION = 24
TOLERANCES = {
    **{"bfloat16": 2e-2, "float16": 3e-3, "float32": 1e-5, "float64": 1e-11},
    **{"complex64": 1e-5, "complex128": 1e-11},
}

FILE_OF = {name: file for file in table.files() for name in table.rows_of(file)}
ROWS = {name: table.rows_of(file)[name] for name, file in FILE_OF.items()}


def run_eagerly(row):
    return table.outcome(lambda: row.run(tf, row.tensors(tf)))


def run_compiled(rows, shapes):
    """Each row's outcome, from one function. If that fails, each has a function of its own."""

    def spec(values, tensor):
        is_known = shapes == "static" or table.is_fixed(values)
        return tf.TensorSpec(values.shape if is_known else [None] * values.ndim, tensor.dtype)

    @tf.autograph.experimental.do_not_convert
    def run_all(inputs):
        return [row.run(tf, tensors) for row, tensors in zip(rows, inputs, strict=True)]

    inputs = [row.tensors(tf) for row in rows]
    specs = [list(map(spec, row.inputs, each)) for row, each in zip(rows, inputs, strict=True)]
    try:
        results = tf.function(run_all, input_signature=[specs], jit_compile=True)(inputs)
    except Exception as error:
        return [error] if len(rows) == 1 else [run_compiled([row], shapes)[0] for row in rows]
    return [table.outcome(tensors.copy) for tensors in results]


@functools.cache
def batches(file):
    """The rows that share a compiled function with each row of a file."""
    rows = [row for row in table.rows_of(file).values() if row.is_compiled]
    rows = [row for row in rows if not (row.error or row.needs_static_shapes)]
    starts = range(0, len(rows), ROWS_PER_FUNCTION)
    groups = [tuple(rows[start : start + ROWS_PER_FUNCTION]) for start in starts]
    return {row: group for group in groups for row in group}


@functools.lru_cache(maxsize=4)
def batch_outcomes(rows, shapes):
    return dict(zip(rows, run_compiled(rows, shapes), strict=True))


def assert_outcome(row, found, expected):
    if row.error:
        error = getattr(tf.errors, row.error, None) or getattr(builtins, row.error)
        assert isinstance(found, error), f"expected {row.error}, and got {found!r}"
        return
    for outcome in (expected, found):
        if isinstance(outcome, Exception):
            raise outcome
    assert [(x.dtype, x.shape) for x in found] == [(x.dtype, x.shape) for x in expected]
    for actual, wanted in zip(found, expected, strict=True):
        if actual.dtype.name in TOLERANCES:
            limit = TOLERANCES[actual.dtype.name] if row.tolerance is None else row.tolerance
            wide = np.complex128 if actual.dtype.kind == "c" else np.float64
            np.testing.assert_allclose(actual.astype(wide), wanted.astype(wide), limit, limit)
        else:
            np.testing.assert_array_equal(actual, wanted)


@pytest.mark.parametrize("name", [name for name, row in ROWS.items() if row.is_compiled])
def test_compiled_agrees_with_eager(name):
    row = ROWS[name]
    eager = run_eagerly(row)
    if row.error:
        assert_outcome(row, eager, None)
    batch = batches(FILE_OF[name]).get(row, (row,))
    for shapes in ["static"] if row.needs_static_shapes else ["static", "unknown"]:
        try:
            assert_outcome(row, batch_outcomes(batch, shapes)[row], eager)
        except Exception as error:
            error.add_note(f"Compiled with {shapes} shapes.")
            raise


@pytest.mark.parametrize("file", table.files())
def test_eager_short_cuts_change_no_bit(file, request):
    """An open tape makes every op take its general path."""
    request.addfinalizer(lambda: tf.random.set_seed(None))
    for name, row in table.rows_of(file).items():
        row = dataclasses.replace(row, has_gradient=False)
        tf.random.set_seed(0)
        with tf.GradientTape():
            expected = run_eagerly(row)
        tf.random.set_seed(0)
        found = run_eagerly(row)
        if isinstance(expected, Exception):
            assert repr(found) == repr(expected), name
            continue
        assert [(x.dtype, x.shape) for x in found] == [(x.dtype, x.shape) for x in expected], name
        assert [repr(x.tolist()) for x in found] == [repr(x.tolist()) for x in expected], name


@pytest.mark.parametrize("name", ROWS)
def test_eager_agrees_with_tensorflow(name):
    row = ROWS[name]
    if row.difference:
        assert row.error or row.expected, "A row that differs needs its expected results."
        assert_outcome(row, run_eagerly(row), row.expected)
        return
    answer = recorded.answers_to(FILE_OF[name]).get(recorded.key_of(row))
    assert answer is not None, f"This row is new or changed. Run `{recorded.COMMAND}`."
    if isinstance(answer, dict):
        assert row.error in answer["raises"], f"TensorFlow raises {answer['raises'][0]}."
        assert_outcome(row, run_eagerly(row), None)
    else:
        assert not row.error, f"TensorFlow gives {recorded.decoded(answer)}."
        assert_outcome(row, run_eagerly(row), recorded.decoded(answer))
