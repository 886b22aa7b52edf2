"""Checks a gradient against finite differences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.autodiff.tape import GradientTape, UnconnectedGradients
from headrace._src.core.sites import public
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert

Jacobians = tuple[np.ndarray, ...]


def _reals(x: Any) -> np.ndarray:
    """A flat copy, in which a complex number is two reals."""
    tensor = convert(x)
    return np.array(tensor.numpy()).reshape(-1).view(tensor.dtype.real_dtype.numpy)


def _like(reals: np.ndarray, x: Tensor) -> Tensor:
    return convert(reals.view(x.dtype.numpy).reshape(x.shape))


def _by_tape(f: Callable[..., Any], xs: list[Tensor], place: int) -> np.ndarray:
    with GradientTape(persistent=True) as tape:
        tape.watch(xs[place])
        y = convert(f(*xs))
    seeds, zero = np.eye(_reals(y).size, dtype=_reals(y).dtype), UnconnectedGradients.ZERO
    rows = [_reals(tape.gradient(y, xs[place], _like(seed, y), zero)) for seed in seeds]
    return np.array(rows, _reals(xs[place]).dtype).reshape(len(seeds), _reals(xs[place]).size)


def _by_differences(
    f: Callable[..., Any], xs: list[Tensor], place: int, delta: float
) -> np.ndarray:
    def moved(element: int, by: float) -> np.ndarray:
        reals = _reals(xs[place])
        reals[element] += by
        return _reals(f(*xs[:place], _like(reals, xs[place]), *xs[place + 1 :]))

    start = _reals(xs[place])
    columns = [(moved(at, delta) - moved(at, -delta)) / (2 * delta) for at in range(start.size)]
    return np.array(columns, start.dtype).reshape(start.size, _reals(f(*xs)).size).T


@public
def compute_gradient(
    f: Callable[..., Any], x: Sequence[Any], delta: float | None = None
) -> tuple[Jacobians, Jacobians]:
    """The Jacobian of `f(*x)` for each argument: as a tape gives it, and by central differences.

    Each has a row for each element of the result, and a column for each of the argument.
    """
    if not isinstance(x, list | tuple):
        raise ValueError(f"`x` must be a list or tuple of arguments, not a {type(x).__name__}.")
    xs, step = [convert(each) for each in x], 2.0**-10 if delta is None else delta
    places = range(len(xs))
    return (
        tuple(_by_tape(f, xs, place) for place in places),
        tuple(_by_differences(f, xs, place, step) for place in places),
    )
