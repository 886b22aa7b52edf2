"""Counter-based random numbers: element `i` of a key's sequence is a function of the two alone.

The words are those of SplitMix64. Floats are made from them by integer ops, `+ - * /` and `sqrt`
only, in formulas that NumPy and machine code share, so both give the same bits on every CPU.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.ir.primitive import primitive
from headrace._src.ir.types import TensorType
from headrace._src.prims.interfaces import Lowering
from headrace._src.prims.pointwise import Pointwise

Lanes = Any

STRIDE = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio.
MASK = 2**64 - 1
_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
_LAST_SHIFT = 31
_FEW = 8  # So few words are quicker in Python's integers.
_CHUNK = 1 << 14  # NumPy makes many passes, so it works on what stays in the cache.

_FRACTION_BITS = {dtypes.bfloat16: 7, dtypes.float16: 10, dtypes.float32: 23, dtypes.float64: 52}
_SAME_WIDTH = {dtypes.float32: dtypes.int32, dtypes.float64: dtypes.int64}
_SQRT_HALF_BITS = {dtypes.float32: 0x3F3504F3, dtypes.float64: 0x3FE6A09E667F3BCD}
_SERIES_TERMS = {dtypes.float32: 5, dtypes.float64: 11}
_ATANH_SERIES = [2 / (2 * n + 1) for n in range(11)]
_SINE_SERIES = [(-1) ** n / math.factorial(2 * n + 1) for n in range(12)]
_EXP_SERIES = [1 / math.factorial(n) for n in range(8)]
LOWEST_LOG_ODDS = -87.0  # Its `exp` is still a normal float32.
# The mass within two deviations, less a hair, so that rounding cannot carry a value past 2.
_CENTRAL_MASS = 0.9544996
# The normal quantile of `(1 + x) / 2`, over `x`, as a polynomial in `-log(1 - x * x)`: a Chebyshev
# interpolant over the central mass, good to 1e-8.
_QUANTILE_SERIES = (
    *(1.25331413145, 0.32811718358, 0.0163305642942, -0.00329360703942),
    *(-0.000194921351599, 7.75728391742e-05, -2.2682054449e-06, -4.99204067376e-07),
)


def word(key: int, counter: int) -> int:
    """One word, in Python's integers."""
    bits = (key + (counter + 1) * STRIDE) & MASK
    for shift, factor in _ROUNDS:
        bits = ((bits ^ (bits >> shift)) * factor) & MASK
    return bits ^ (bits >> _LAST_SHIFT)


class _OnArrays:
    """What the formulas need apart from operators."""

    def __init__(self, xp: Any) -> None:
        self.sqrt = xp.sqrt

    def large(self, number: int) -> Any:
        return np.uint64(number)

    def cast(self, x: Any, dtype: DType) -> Any:
        return x.astype(dtype.numpy)

    def bitcast(self, x: Any, source: DType, dtype: DType) -> Any:
        return x.view(dtype.numpy)


class _OnLanes:
    def __init__(self, k: Lowering) -> None:
        self._k = k
        self.bitcast = k.reinterpret

    def sqrt(self, x: Lanes) -> Lanes:
        return x.intrinsic("sqrt")

    def large(self, number: int) -> int:
        return number

    def cast(self, x: Lanes, dtype: DType) -> Lanes:
        return x.to(self._k.lane_type(dtype))


_On = _OnArrays | _OnLanes


def _scrambled(on: _On, bits: Any) -> Any:
    for shift, factor in _ROUNDS:
        bits = (bits ^ (bits >> shift)) * on.large(factor)
    return bits ^ (bits >> _LAST_SHIFT)


def _polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    total: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = x * total + coefficient
    return total


def _log(on: _On, x: Any, dtype: DType) -> Any:
    """For positive normal numbers: splits off a power of 2, which leaves a fraction near 1."""
    integer, places = _SAME_WIDTH[dtype], _FRACTION_BITS[dtype]
    bits = on.bitcast(x, dtype, integer)
    exponent = (bits - _SQRT_HALF_BITS[dtype]) >> places
    fraction = on.bitcast(bits - (exponent << places), integer, dtype)
    ratio = (fraction - 1.0) / (fraction + 1.0)
    series = _polynomial(ratio * ratio, _ATANH_SERIES[: _SERIES_TERMS[dtype]])
    return on.cast(on.cast(exponent, dtypes.int32), dtype) * math.log(2) + ratio * series


def _working(dtype: DType) -> DType:
    return dtypes.float32 if dtype.is_half else dtype


def _words(on: _On, words: Any, dtype: DType) -> Any:
    return words


def _uniform(on: _On, words: Any, dtype: DType) -> Any:
    """In [0, 1), with no more digits than `dtype` holds, so that rounding cannot give 1."""
    places = _FRACTION_BITS[dtype]
    top = words >> (64 - places)
    if dtype is dtypes.float64:
        return on.bitcast(top | (0x3FF << places), dtypes.uint64, dtype) - 1.0
    return on.cast(on.cast(top, dtypes.int32), dtypes.float32) * 2.0**-places


def _normal(on: _On, words: Any, dtype: DType) -> Any:
    """Box and Muller's method. Half a turn of the sine takes each value as often as a whole."""
    dtype = _working(dtype)
    if dtype is dtypes.float64:
        tail = (_uniform(on, words, dtype) - 1.0) * -1.0
        angle = (_uniform(on, _scrambled(on, words), dtype) - 0.5) * math.pi
    else:
        tail = (on.cast(on.cast(words >> 33, dtypes.int32), dtype) + 0.5) * 2.0**-31
        angle = on.cast(on.cast(words, dtypes.int32), dtype) * (math.pi * 2.0**-32)
    sine = angle * _polynomial(angle * angle, _SINE_SERIES[: _SERIES_TERMS[dtype] + 1])
    return on.sqrt(_log(on, tail, dtype) * -2.0) * sine


def _truncated_normal(on: _On, words: Any, dtype: DType) -> Any:
    dtype = _working(dtype)
    x = (_uniform(on, words, dtype) - 0.5) * (2 * _CENTRAL_MASS)
    return x * _polynomial(_log(on, (x - 1.0) * (-1.0 - x), dtype) * -1.0, _QUANTILE_SERIES)


_DISTRIBUTIONS = {
    "words": _words,
    "uniform": _uniform,
    "normal": _normal,
    "truncated_normal": _truncated_normal,
}


def _draw(on: _On, key: Any, counter: Any, distribution: str, dtype: DType) -> Any:
    place = (on.cast(counter, dtypes.uint64) + 1) * on.large(STRIDE) + key
    return _DISTRIBUTIONS[distribution](on, _scrambled(on, place), dtype)


@primitive
class Random(Pointwise):
    """Takes uint64 keys and integer counters. "words" are uint64; the others are floats."""

    def result_dtype(
        self, key: TensorType, counter: TensorType, *, distribution: str, dtype: DType
    ) -> DType:
        assert key.dtype is dtypes.uint64
        counter.require("iu", "a random counter")
        return dtype

    def evaluate(self, xp: Any, key: Any, counter: Any, *, distribution: str, dtype: DType) -> Any:
        on = _OnArrays(xp)
        if xp is np and key.ndim == 0:
            if counter.ndim == 0:  # NumPy's scalars are much quicker than its arrays.
                single = np.uint64(word(int(key), int(counter)))
                return np.asarray(_DISTRIBUTIONS[distribution](on, single, dtype), dtype.numpy)
            if counter.ndim == 1 and len(counter) <= _FEW:
                base = int(key)
                few = np.array([word(base, place) for place in counter.tolist()], np.uint64)
                return np.asarray(_DISTRIBUTIONS[distribution](on, few, dtype), dtype.numpy)
            if counter.ndim == 1 and len(counter) > _CHUNK:
                result = np.empty(counter.shape, dtype.numpy)
                for start in range(0, len(counter), _CHUNK):
                    chunk = slice(start, start + _CHUNK)
                    result[chunk] = _draw(on, key, counter[chunk], distribution, dtype)
                return result
        return _draw(on, key, counter, distribution, dtype).astype(dtype.numpy, copy=False)

    def lanes(self, k: Lowering, key: Lanes, counter: Lanes, **how: Any) -> Lanes:
        return _draw(_OnLanes(k), key, counter, **how)


def _odds(on: _On, x: Any) -> Any:
    exponent = on.cast(x * math.log2(math.e) - 0.5, dtypes.int32)
    rest = x - on.cast(exponent, dtypes.float32) * math.log(2)
    scale = on.bitcast((exponent + 127) << 23, dtypes.int32, dtypes.float32)
    return _polynomial(rest, _EXP_SERIES) * scale


@primitive
class Odds(Pointwise):
    """`exp` of float32 in [LOWEST_LOG_ODDS, 0], with the same bits everywhere, for sampling."""

    cost = None  # type: ignore[assignment]  # In a running total it would be scalar.

    def result_dtype(self, x: TensorType) -> DType:
        assert x.dtype is dtypes.float32
        return x.dtype

    def evaluate(self, xp: Any, x: Any) -> Any:
        return _odds(_OnArrays(xp), x)

    def lanes(self, k: Lowering, x: Lanes) -> Lanes:
        return _odds(_OnLanes(k), x)
