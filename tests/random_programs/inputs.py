"""What a random program imports: its data, and a way to leave a trace of its effects."""

import functools
import math

import numpy as np

import headrace as tf

_STOCK = 9973  # A prime, so that the rows of a large tensor differ.
_WORDS = [b"", b"a", b"a", b"b c", b"12", b"-7", b"\xc3\xa9\xff", b"\0", b"long enough " * 30]
_FLOATS = [math.nan, math.inf, -math.inf, -0.0, 1e-40, 6e-8, 65520.0, 2.0**31, -(2.0**63), 1e19]


def _array(random, dtype, shape, extreme):
    if dtype == tf.string:
        return np.array(_WORDS, object)[random.integers(len(_WORDS), size=shape)]
    if dtype == tf.bool:
        return random.integers(2, size=shape) == 1
    if dtype.is_complex:
        parts = [_array(random, dtype.real_dtype, shape, extreme) for _ in range(2)]
        return np.stack(parts, -1).view(dtype.as_numpy_dtype)[..., 0]
    if dtype.is_integer:
        values = random.integers(0 if dtype.is_unsigned else -3, 8, shape)
        edges = np.array([dtype.min, dtype.max, dtype.max - 1, 8 * dtype.size], dtype.name)
        edges = np.append(edges, np.array(-1).astype(dtype.name))
    else:
        values, edges = random.integers(-12, 25, shape) / random.choice([1, 2, 3]), _FLOATS
    values = values.astype(dtype.as_numpy_dtype)
    chosen = random.choice(edges, shape).astype(values.dtype)
    return np.where(random.random(shape) < 0.3, chosen, values) if extreme else values


@functools.cache
def _stock(dtype, extreme):
    with np.errstate(all="ignore"):
        return _array(np.random.default_rng(extreme), dtype, (_STOCK,), extreme)


def data(seed, dtype, shape):
    """Small values. For every fourth seed, some are at the edges of the dtype."""
    places = np.arange(math.prod(shape)) + 97 * seed
    return tf.constant(_stock(dtype, int(seed % 4 == 0))[places % _STOCK].reshape(shape), dtype)


def note(log, value):
    """Appends to a list when the program runs, by a host call."""
    dtype = value.dtype
    tf.numpy_function(lambda array: log.append(tf.constant(array, dtype)), [value], [])


def drained(iterator):
    """The next few elements, or errors."""
    found = []
    for _ in range(3):
        try:
            found.append(next(iterator))
        except (StopIteration, tf.errors.InvalidArgumentError) as error:
            found.append(isinstance(error, StopIteration))
    return found
