"""Draws that depend on their `seed`, a pair of integers, and on nothing else."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.randomness import distributions, rejection
from headrace._src.ops.versions import ragged_ops
from headrace._src.tensor import random_keys, shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.notes import noted
from headrace._src.tensor.shaping import to_dim, to_dims

_ALGORITHMS = ("philox", "threefry", "auto_select")


def algorithm_number(alg: Any) -> int:
    """TensorFlow's number for an algorithm's name. All of them draw alike here."""
    if alg is None:
        return 1
    name = alg.lower().replace("autoselect", "auto_select") if isinstance(alg, str) else None
    number = _ALGORITHMS.index(name) + 1 if name in _ALGORITHMS else getattr(alg, "value", alg)
    if isinstance(number, str) or int(number) not in (1, 2, 3):
        raise ValueError(f"The algorithm must be one of {_ALGORITHMS}, and is {alg!r}.")
    return int(number)


def _seed_pair(seed: TensorLike) -> Tensor:
    pair = convert(seed)
    pair._type.require("iu", "a seed")
    if not shapes.are_compatible(pair._value.shape, (2,)):
        raise ShapeError(f"A stateless seed must have shape [2], and has shape {pair.shape}.")
    return shaping.as_shape(pair, (2,))


def key_of_seed(seed: TensorLike, alg: Any = None) -> Tensor:
    """The key of a stateless seed."""
    algorithm_number(alg)
    return _key_of_pair(_seed_pair(seed))


@noted("seed_key")
def _key_of_pair(pair: Tensor) -> Tensor:
    return random_keys.key_of(pair[0], pair[1])


@public(ragged=ragged_ops.derived.split)
def split(seed: TensorLike, num: TensorLike = 2, alg: Any = "auto_select") -> Tensor:
    """Returns `num` new seeds, a row each, that are independent of each other and of `seed`."""
    pair = _seed_pair(seed)
    key = random_keys.mix(key_of_seed(pair, alg), -1)
    return cast(distributions.draw(key, [to_dim(num), 2], "words", dtypes.uint64), pair.dtype)


@public
def fold_in(seed: TensorLike, data: TensorLike, alg: Any = "auto_select") -> Tensor:
    """Returns a new seed for each integer `data`, of that integer's dtype."""
    number = shaping.as_shape(convert(data), ())
    key = random_keys.mix(key_of_seed(seed, alg), -2, number)
    return cast(distributions.draw(key, [2], "words", dtypes.uint64), number.dtype)


@public
def stateless_uniform(
    shape: Any,
    seed: TensorLike,
    minval: TensorLike = 0,
    maxval: TensorLike = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Draws evenly from `[minval, maxval)`, or from all integers of `dtype` if both are None."""
    return distributions.uniform(key_of_seed(seed, alg), shape, minval, maxval, dtype)


@public
def stateless_normal(
    shape: Any,
    seed: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Draws from a normal distribution."""
    return distributions.normal(key_of_seed(seed, alg), shape, mean, stddev, dtype)


@public
def stateless_truncated_normal(
    shape: Any,
    seed: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
    alg: Any = "auto_select",
) -> Tensor:
    """Draws from the part of a normal distribution that is within two deviations of its mean."""
    key = key_of_seed(seed, alg)
    return distributions.normal(key, shape, mean, stddev, dtype, "truncated_normal")


@public
def stateless_categorical(
    logits: TensorLike,
    num_samples: TensorLike,
    seed: TensorLike,
    dtype: Any = dtypes.int64,
    name: str | None = None,
) -> Tensor:
    """Draws `num_samples` classes for each row of `logits`, which are log-odds."""
    return distributions.categorical(key_of_seed(seed), logits, num_samples, dtype)


@public
def stateless_shuffle(
    value: TensorLike, seed: TensorLike, alg: Any = "auto_select", name: str | None = None
) -> Tensor:
    """Returns the rows of `value` in a random order."""
    return distributions.shuffle(key_of_seed(seed, alg), value)


@public
def stateless_gamma(
    shape: Any,
    seed: TensorLike,
    alpha: TensorLike,
    beta: TensorLike = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Draws from gamma distributions. `alpha` and `beta` broadcast to `shape`."""
    return rejection.gamma(key_of_seed(seed), to_dims(shape), alpha, beta, dtype)


@public
def stateless_poisson(
    shape: Any,
    seed: TensorLike,
    lam: TensorLike,
    dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Draws from Poisson distributions. `lam` broadcasts to `shape`."""
    return rejection.poisson(key_of_seed(seed), to_dims(shape), lam, dtype)


@public
def stateless_binomial(
    shape: Any,
    seed: TensorLike,
    counts: TensorLike,
    probs: TensorLike,
    output_dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Draws from binomial distributions. `counts` and `probs` broadcast to `shape`."""
    return rejection.binomial(key_of_seed(seed), to_dims(shape), counts, probs, output_dtype)
