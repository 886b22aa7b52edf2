"""Dropout."""

from __future__ import annotations

import functools
from collections.abc import Callable
from numbers import Real
from typing import Any

from headrace._src.core.shapes import TensorShape
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import select
from headrace._src.ops.neural.activations import to_floats
from headrace._src.ops.randomness.stateful import uniform
from headrace._src.ops.randomness.stateless import stateless_uniform
from headrace._src.ops.reductions import widened
from headrace._src.ops.versions import UNARY
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert


def _mask_dims(x: Tensor, noise_shape: Any) -> list[shaping.Dim]:
    dims = shaping.dims_of(x)
    if noise_shape is None:
        return dims
    if isinstance(noise_shape, list | tuple | TensorShape) and len(noise_shape) == len(dims):
        return [own if dim is None else dim for own, dim in zip(dims, noise_shape, strict=True)]
    return shaping.to_dims(noise_shape)


@public(ragged=UNARY)
def dropout(
    x: TensorLike,
    rate: TensorLike,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
) -> Tensor:
    """Zeroes each element with probability `rate`, and divides the others by `1 - rate`.

    Along the axes where `noise_shape` is 1, elements are dropped together.
    """
    return general_dropout(x, rate, functools.partial(uniform, seed=seed), noise_shape)


@public(ragged=UNARY)
def stateless_dropout(
    x: TensorLike,
    rate: TensorLike,
    seed: TensorLike,
    rng_alg: Any = None,
    noise_shape: Any = None,
    name: str | None = None,
) -> Tensor:
    """As `dropout`, where what is dropped depends only on `seed`, a pair of integers."""
    sampler = functools.partial(stateless_uniform, seed=seed, alg=rng_alg)
    return general_dropout(x, rate, sampler, noise_shape)


@public(ragged=UNARY)
def general_dropout(
    x: TensorLike,
    rate: TensorLike,
    uniform_sampler: Callable[..., Tensor],
    noise_shape: Any = None,
    name: str | None = None,
) -> Tensor:
    """As `dropout`, with numbers in `[0, 1)` from `uniform_sampler(shape=, dtype=)`."""
    given = to_floats(x, "dropout")
    wide = widened(given)
    if isinstance(rate, Real):
        if not 0 <= float(rate) < 1:
            raise ValueError(f"`rate` must be in [0, 1), and is {rate}.")
        if rate == 0:
            return given.__copy__()
    share = shaping.as_shape(cast(convert(rate, hint=wide._dtype), wide._dtype), ())
    is_kept = uniform_sampler(shape=_mask_dims(given, noise_shape), dtype=wide._dtype) >= share
    return cast(select(is_kept, wide * (1 / select(share < 1, 1 - share, 1)), 0), given._dtype)
