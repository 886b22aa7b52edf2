"""Window functions. They are computed in float64, and rounded once."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.sites import public
from headrace._src.ops.cumulative import cumsum
from headrace._src.ops.elementwise import maximum, select, sqrt
from headrace._src.ops.higher_functions import bessel_i0e
from headrace._src.ops.transcendental import cos, exp, sin
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert


def _window(window_length: TensorLike, dtype: Any, formula: Callable[..., Tensor]) -> Tensor:
    """`formula(places, length)` takes float64 tensors."""
    dtype = dtypes.as_dtype(dtype)
    if not dtype.is_floating:
        raise ValueError(f"A window's dtype must be a float, not {dtype.name}.")
    length = shaping.to_dim(window_length)
    places = cast(shaping.iota(length), dtypes.float64)
    return cast(formula(places, shaping.dim_tensor(length, dtypes.float64)), dtype)


def _wide(number: TensorLike) -> Tensor:
    return cast(convert(number, hint=dtypes.float64), dtypes.float64)


def _raised_cosine(window_length: TensorLike, periodic: Any, dtype: Any, middle: float) -> Tensor:
    def formula(places: Tensor, length: Tensor) -> Tensor:
        # As in TensorFlow, a window of odd length is symmetric whatever `periodic` says.
        period = length - 1 + cast(convert(periodic), dtypes.float64) * (1 - length % 2)
        return select(length == 1, 1, middle - (1 - middle) * cos(2 * math.pi * places / period))

    return _window(window_length, dtype, formula)


@public
def hann_window(
    window_length: TensorLike,
    periodic: bool = True,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """A raised cosine from 0 to 1 and back. A `periodic` one of even length omits the last 0."""
    return _raised_cosine(window_length, periodic, dtype, 0.5)


@public
def hamming_window(
    window_length: TensorLike,
    periodic: bool = True,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """As `hann_window`, from 0.08."""
    return _raised_cosine(window_length, periodic, dtype, 0.54)


@public
def kaiser_window(
    window_length: TensorLike,
    beta: TensorLike = 12.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Kaiser's window, which a larger `beta` makes narrower."""

    def formula(places: Tensor, length: Tensor) -> Tensor:
        half, top = (length - 1) / 2, abs(_wide(beta))
        offsets = (places - half) / maximum(half, 0.5)
        heights = top * sqrt(1 - offsets * offsets)
        return exp(heights - top) * bessel_i0e(heights) / bessel_i0e(top)

    return _window(window_length, dtype, formula)


@public
def kaiser_bessel_derived_window(
    window_length: TensorLike,
    beta: TensorLike = 12.0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """A window of even length whose halves' squares add up to 1, from sums of `kaiser_window`."""
    totals = cumsum(kaiser_window(shaping.to_dim(window_length) // 2 + 1, beta, dtypes.float64))
    rising = sqrt(totals[:-1] / totals[-1])
    return cast(shaping.concat([rising, rising[::-1]]), dtypes.as_dtype(dtype))


@public
def vorbis_window(
    window_length: TensorLike, dtype: Any = dtypes.float32, name: str | None = None
) -> Tensor:
    """The window of the Vorbis codec, whose halves' squares add up to 1."""

    def formula(places: Tensor, length: Tensor) -> Tensor:
        return sin(math.pi / 2 * sin(math.pi * (places + 0.5) / length) ** 2)

    return _window(window_length, dtype, formula)
