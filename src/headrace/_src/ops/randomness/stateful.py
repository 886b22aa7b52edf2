"""Draws that advance the global stream, or the stream of their own `seed`."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import explained, public
from headrace._src.ops.randomness import distributions, rejection
from headrace._src.tensor import random_keys, shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import dims_of, to_dim, to_dims


def _seed_number(seed: TensorLike) -> Any:
    return None if seed is None else int(seed) if isinstance(seed, float) else to_dim(seed)


def next_key(seed: TensorLike) -> Tensor:
    number = _seed_number(seed)
    if isinstance(number, Tensor):
        raise StagingError(
            explained(
                "The `seed` of a stateful random op picks its stream, so it cannot be staged.",
                "Pass a Python int, or use a stateless op: `tf.random.stateless_uniform(shape, "
                "[seed, 0])`.",
            )
        )
    return random_keys.next_key(number)


@public
def set_seed(seed: TensorLike) -> None:
    """Restarts all stateful draws, eager or compiled, so that they depend on `seed` alone."""
    random_keys.set_seed(_seed_number(seed))


@public
def uniform(
    shape: Any,
    minval: TensorLike = 0,
    maxval: TensorLike = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draws evenly from `[minval, maxval)`. For floats, `maxval` is 1 by default."""
    return distributions.uniform(next_key(seed), shape, minval, maxval, dtype)


@public
def normal(
    shape: Any,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draws from a normal distribution."""
    return distributions.normal(next_key(seed), shape, mean, stddev, dtype)


@public
def truncated_normal(
    shape: Any,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draws from the part of a normal distribution that is within two deviations of its mean."""
    return distributions.normal(next_key(seed), shape, mean, stddev, dtype, "truncated_normal")


@public
def categorical(
    logits: TensorLike,
    num_samples: TensorLike,
    dtype: Any = None,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draws `num_samples` classes for each row of `logits`, which are log-odds."""
    return distributions.categorical(next_key(seed), logits, num_samples, dtype)


@public
def shuffle(value: TensorLike, seed: int | None = None, name: str | None = None) -> Tensor:
    """Returns the rows of `value` in a random order."""
    return distributions.shuffle(next_key(seed), value)


@public
def gamma(
    shape: Any,
    alpha: TensorLike,
    beta: TensorLike = None,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draws `shape` samples from each gamma distribution, whose own axes come last."""
    dtype = dtypes.as_dtype(dtype)
    both = convert(alpha, dtype) + (shaping.zeros([], dtype) if beta is None else beta)
    return rejection.gamma(next_key(seed), [*to_dims(shape), *dims_of(both)], alpha, beta, dtype)


@public
def poisson(
    shape: Any,
    lam: TensorLike,
    dtype: Any = dtypes.float32,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Draws `shape` samples from each Poisson distribution, whose own axes come last."""
    return rejection.poisson(next_key(seed), [*to_dims(shape), *dims_of(convert(lam))], lam, dtype)
