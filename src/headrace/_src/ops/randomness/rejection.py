"""Distributions that are sampled by rejection, each a pure function of a key.

Every element makes a fixed number of attempts along a new last axis and keeps the first that is
accepted. That needs no loop, and all of them fail less often than once in 1e10.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.ops.indexing import gather, where
from headrace._src.ops.randomness.distributions import draw, float_dtype
from headrace._src.prims.arithmetic import Floor, Maximum, Minimum, Sqrt
from headrace._src.prims.reductions import ArgReduce, Cumulate, Reduce
from headrace._src.prims.transcendental import Exp, Lgamma, Log, Log1p
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.random_keys import mix
from headrace._src.tensor.shaping import Dim, rank_of

_WIDE = dtypes.float64
_GAMMA_ATTEMPTS = 8
_COUNT_ATTEMPTS = 20
# Below this mean, a count is found from its cumulative probabilities, of which so many matter.
_SMALL_MEAN = 10.0
_SMALL_COUNTS = 48


def _log(x: Tensor) -> Tensor:
    return bind(Log, x)


def _parameter(value: TensorLike) -> Tensor:
    """As float64, with a last axis to broadcast over the attempts."""
    x = cast(convert(value, hint=_WIDE), _WIDE)
    return shaping.expand(x, rank_of(x))


def _units(key: Tensor, use: int, dims: Sequence[Dim], attempts: int) -> Tensor:
    """Uniform in (0, 1]."""
    return 1 - draw(mix(key, use), [*dims, attempts], "uniform", _WIDE)


def _first_accepted(candidates: Tensor, accepted: Tensor) -> Tensor:
    last = rank_of(accepted) - 1
    first = bind(ArgReduce, accepted, axis=last, kind="max")
    return gather(candidates, shaping.expand(first, last), axis=last, batch_dims=last)


def gamma(key: Tensor, dims: list[Dim], alpha: TensorLike, beta: TensorLike, dtype: Any) -> Tensor:
    """Marsaglia and Tsang's method."""
    dtype, shape = float_dtype(dtype), _parameter(convert(alpha, dtypes.as_dtype(dtype)))
    is_small = shape < 1  # Then one of shape + 1 is drawn, and scaled down.
    d = where(is_small, shape + 1, shape) - 1 / 3
    x = draw(mix(key, 0), [*dims, _GAMMA_ATTEMPTS], "normal", _WIDE)
    root = 1 + x / bind(Sqrt, 9 * d)
    v = root * root * root
    bound = 0.5 * x * x + d - d * v + d * _log(v)
    sample = _first_accepted(d * v, (v > 0) & (_log(_units(key, 1, dims, _GAMMA_ATTEMPTS)) < bound))
    sample = where(is_small, sample * bind(Exp, _log(_units(key, 2, dims, 1)) / shape), sample)
    result = cast(shaping.reshape(sample, dims), dtype)
    if beta is not None:
        result = result / convert(beta, dtype)
    return bind(Maximum, result, convert(float(dtype._limits().tiny), dtype))


def _by_inversion(key: Tensor, dims: list[Dim], log_mass: Tensor) -> Tensor:
    """The count at which the cumulative probability passes a uniform draw."""
    totals = bind(Cumulate, bind(Exp, log_mass), axis=rank_of(log_mass) - 1, kind="sum")
    passed = cast(totals < _units(key, 0, dims, 1), _WIDE)
    return shaping.expand(bind(Reduce, passed, axes=(len(dims),), kind="sum"), len(dims))


def _by_transformed_rejection(key: Tensor, dims: list[Dim], a: Tensor, b: Tensor, c: Tensor) -> Any:
    """Hörmann's hat: candidate counts, and the log of a uniform height under the hat at each."""
    u = _units(key, 1, dims, _COUNT_ATTEMPTS) - 0.5
    edge = 0.5 - abs(u)
    counts = bind(Floor, (2 * a / edge + b) * u + c)
    return counts, _log(_units(key, 2, dims, _COUNT_ATTEMPTS) / (a / (edge * edge) + b))


def _times_log(count: Tensor, log: Tensor) -> Tensor:
    return where(count == 0, 0, count * log)


def poisson(key: Tensor, dims: list[Dim], lam: TensorLike, dtype: Any) -> Tensor:
    rate = _parameter(lam)
    check(rate >= 0, "The rate of a Poisson distribution must not be negative.")

    def log_mass(count: Tensor) -> Tensor:
        return _times_log(count, _log(rate)) - rate - bind(Lgamma, count + 1)

    small = _by_inversion(key, dims, log_mass(cast(shaping.iota(_SMALL_COUNTS), _WIDE)))
    b = 0.931 + 2.53 * bind(Sqrt, rate)
    counts, height = _by_transformed_rejection(key, dims, 0.02483 * b - 0.059, b, rate + 0.43)
    fits = height + _log(1.1239 + 1.1328 / (b - 3.4)) <= log_mass(counts)
    large = _first_accepted(counts, (counts >= 0) & fits)
    result = shaping.reshape(where(rate < _SMALL_MEAN, small, large), dims)
    return cast(result, dtypes.as_dtype(dtype))


def binomial(
    key: Tensor, dims: list[Dim], counts: TensorLike, probs: TensorLike, dtype: Any
) -> Tensor:
    trials, given = _parameter(counts), _parameter(probs)
    check((given >= 0) & (given <= 1) & (trials >= 0), "Need counts >= 0 and probs in [0, 1].")
    p = bind(Minimum, given, 1 - given)  # The rarer outcome is the one counted.

    def log_mass(count: Tensor) -> Tensor:
        rest = trials - count
        ways = bind(Lgamma, trials + 1) - bind(Lgamma, count + 1) - bind(Lgamma, rest + 1)
        return where(
            rest < 0, -math.inf, ways + _times_log(count, _log(p)) + rest * bind(Log1p, -p)
        )

    small = _by_inversion(key, dims, log_mass(cast(shaping.iota(_SMALL_COUNTS), _WIDE)))
    deviation = bind(Sqrt, trials * p * (1 - p))
    b = 1.15 + 2.53 * deviation
    a = 0.0248 * b + 0.01 * p - 0.0873
    found, height = _by_transformed_rejection(key, dims, a, b, trials * p + 0.5)
    peak = log_mass(bind(Floor, (trials + 1) * p))
    fits = height + _log((2.83 + 5.1 / b) * deviation) <= log_mass(found) - peak
    large = _first_accepted(found, (found >= 0) & fits)
    rarer = where(trials * p < _SMALL_MEAN, bind(Minimum, small, trials), large)
    result = shaping.reshape(where(given > 0.5, trials - rarer, rarer), dims)
    return cast(result, dtypes.as_dtype(dtype))
