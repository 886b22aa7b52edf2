"""The table of public ops. Each file in `rows/` has a list `ROWS`, and is found by itself.

    ROWS = [
        *(row("math.add", sample(d, 2, 3), sample(d, 3)) for d in NUMBERS),
        row("math.reduce_sum", sample("float32", 0, 3), axis=0).with_gradient(),
        row("math.add", sample("int32", 2), sample("int32", 3)).raises("InvalidArgumentError"),
    ]

A NumPy array, also within a list, tuple or dict, becomes a tensor and an argument of the compiled
function. Anything else reaches the op as it is. Real TensorFlow runs the same rows, so neither
this file nor a file of rows imports Headrace. After adding or changing a row, run `record.py`.
"""

import dataclasses
import functools
import importlib
import itertools
import zlib
from collections.abc import Callable
from pathlib import Path

import ml_dtypes
import numpy as np

SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = SIGNED + UNSIGNED
HALVES = ("float16", "bfloat16")
FLOATS = (*HALVES, "float32", "float64")
COMPLEX = ("complex64", "complex128")
REALS = INTEGERS + FLOATS
NUMBERS = REALS + COMPLEX
EVERY_DTYPE = (*NUMBERS, "bool", "string")


def array(values, dtype):
    """An input with these values. `dtype` is a name, such as "bfloat16" or "string"."""
    if dtype == "string":
        return np.char.encode(np.array(values, str), "utf-8").astype(object)
    return np.array(values, ml_dtypes.bfloat16 if dtype == "bfloat16" else dtype)


def sample(dtype, *shape, low=-4, high=4, seed=0):
    """An input drawn from `[low, high)`. Equal arguments give equal values."""
    random = np.random.default_rng([zlib.crc32(repr((dtype, shape)).encode()), seed])
    if dtype == "bool":
        return np.array(random.random(shape) < 0.5)
    if dtype == "string":
        return array(random.choice(["", "a", "b", "ab", "née", "a long word"], shape), dtype)
    if dtype in INTEGERS:
        return array(random.integers(max(low, 0) if dtype in UNSIGNED else low, high, shape), dtype)
    values = random.uniform(low, high, shape)
    if dtype in COMPLEX:
        values = values + 1j * random.uniform(low, high, shape)
    return array(values, dtype)


class _Fixed(np.ndarray):
    pass


def fixed(values):
    """An input whose shape is always known, such as a vector whose length sets a rank."""
    return np.asarray(values).view(_Fixed)


def is_fixed(values):
    return isinstance(values, _Fixed)


@dataclasses.dataclass(frozen=True)
class Named:
    """An argument that is an attribute of the library under test, as in `Named("int64")`."""

    path: str

    def find(self, tf):
        return functools.reduce(getattr, self.path.split("."), tf)


def _mapped(change, value):
    if type(value) in (list, tuple):
        return type(value)(_mapped(change, item) for item in value)
    if type(value) is dict:
        return {key: _mapped(change, item) for key, item in value.items()}
    return change(value)


def _leaves(result):
    """A result's tensors, with ragged and sparse ones taken apart."""
    if result is None:
        return []
    if isinstance(result, dict):
        result = [result[key] for key in sorted(result)]
    elif hasattr(result, "row_splits"):
        result = [result.values, result.row_splits]
    elif hasattr(result, "dense_shape"):
        result = [result.indices, result.values, result.dense_shape]
    if isinstance(result, list | tuple):
        return [leaf for item in result for leaf in _leaves(item)]
    return [result]


@dataclasses.dataclass(frozen=True, eq=False)
class Row:
    op: str
    args: tuple
    kwargs: dict
    error: str | None = None
    tolerance: float | None = None
    caller: Callable | None = None
    has_gradient: bool = False
    gradient_is_numeric: bool = False
    needs_static_shapes: bool = False
    is_compiled: bool = True
    difference: str | None = None
    expected: tuple = ()

    def raises(self, error):
        """It must raise the class of this name, from `tf.errors` or the builtins."""
        return dataclasses.replace(self, error=error)

    def within(self, tolerance):
        """Floats may differ by `tolerance * (1 + abs(expected))`. 0 asks for equality."""
        return dataclasses.replace(self, tolerance=tolerance)

    def through(self, caller):
        """Runs `caller(tf, op, *args, **kwargs)`, to prepare arguments or digest results."""
        return dataclasses.replace(self, caller=caller)

    def with_gradient(self):
        """Also checks the gradient of the results with respect to each float input."""
        return dataclasses.replace(self, has_gradient=True)

    def with_numeric_gradient(self):
        """As `with_gradient`, where TensorFlow has none: differences of its values stand in."""
        return dataclasses.replace(self, has_gradient=True, gradient_is_numeric=True)

    def eager(self):
        """It is not compiled: a cheap way to try more values on what another row compiles."""
        return dataclasses.replace(self, is_compiled=False)

    def static(self):
        """It is not compiled with unknown dimensions, as a dimension sets its results' number."""
        return dataclasses.replace(self, needs_static_shapes=True)

    def differs(self, reason, *expected):
        """TensorFlow does otherwise, and is not asked. Unless the row raises, `expected` has an
        array for each result, worked out without Headrace."""
        return dataclasses.replace(self, difference=reason, expected=expected)

    @property
    def inputs(self):
        leaves = []
        _mapped(leaves.append, (self.args, self.kwargs))
        return [leaf for leaf in leaves if isinstance(leaf, np.ndarray)]

    def tensors(self, tf):
        return [tf.convert_to_tensor(np.asarray(values)) for values in self.inputs]

    def run(self, tf, tensors):
        """The op's results as a flat list of tensors, given a tensor for each of `inputs`."""
        if not self.has_gradient:
            return self.results(tf, tensors)
        results, found = self.differentiate(tf, tensors, tf.UnconnectedGradients.ZERO)
        return results + [tf.convert_to_tensor(gradient) for gradient in found]

    def differentiate(self, tf, tensors, unconnected):
        """The results, and a gradient for each float or complex input."""
        sources = list(filter(_is_inexact, tensors))
        with tf.GradientTape() as tape:
            tape.watch(sources)
            results = self.results(tf, tensors)
            targets = targets_of(tf, results)
        return results, tape.gradient(targets, sources, unconnected_gradients=unconnected)

    def results(self, tf, tensors):
        unused = iter(tensors)

        def argument(value):
            if isinstance(value, np.ndarray):
                return next(unused)
            return value.find(tf) if isinstance(value, Named) else value

        args, kwargs = _mapped(argument, (self.args, self.kwargs))
        op = Named(self.op).find(tf)
        result = self.caller(tf, op, *args, **kwargs) if self.caller else op(*args, **kwargs)
        return [tf.convert_to_tensor(leaf) for leaf in _leaves(result)]


def _is_inexact(x):
    return x.dtype.is_floating or x.dtype.is_complex


def targets_of(tf, results):
    """The results with unequal weights, so that a gradient sent to the wrong element shows."""

    def weighted(x):
        weights = tf.cast(tf.reshape(tf.range(tf.size(x)) % 5 + 1, tf.shape(x)), x.dtype)
        return x * (weights + 2j if x.dtype.is_complex else weights)

    return [weighted(x) for x in results if _is_inexact(x)]


def row(op, /, *args, **kwargs):
    """A call of the op with this name, less its `tf.`."""
    return Row(op, args, kwargs)


def outcome(compute):
    """The arrays of the tensors that `compute` returns, or the exception that it raises."""
    try:
        tensors = compute()
    except Exception as error:
        return error
    return [np.array(x.numpy(), object if x.dtype.name == "string" else None) for x in tensors]


def files():
    return sorted(path.stem for path in (Path(__file__).parent / "rows").glob("*.py"))


@functools.cache
def rows_of(file):
    """A file's rows by name: the op, the first input's type, and a number among those alike."""
    named = {}
    for each in importlib.import_module(f"ops.rows.{file}").ROWS:
        types = [f"{x.dtype}{list(x.shape)}".replace(" ", "") for x in each.inputs[:1]]
        names = ("-".join([file, each.op, *types, str(number)]) for number in itertools.count())
        named[next(name for name in names if name not in named)] = each
    return named
