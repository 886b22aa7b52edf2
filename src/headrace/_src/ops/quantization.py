"""Rounding floats to the levels of a narrow integer type, for models that will be quantized."""

from __future__ import annotations

from typing import Any, NamedTuple

from headrace._src.autodiff.overrides import with_gradient
from headrace._src.core import dtypes
from headrace._src.core.errors import InvalidArgumentError, ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import floor, maximum, minimum, select
from headrace._src.ops.reductions import reduce_sum
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.notes import noted
from headrace._src.tensor.shaping import as_shape, rank_of


class _Grid(NamedTuple):
    """Evenly spaced levels, moved from the range that was asked for so that one of them is 0."""

    first: Tensor
    last: Tensor
    step: Tensor
    per_unit: Tensor


def _grid(low: Tensor, high: Tensor, levels: range) -> _Grid:
    bottom, top = float(levels[0]), float(levels[-1])
    step = (high - low) / (top - bottom)
    zero = floor(minimum(maximum(bottom - low / step, bottom), top) + 0.5)
    return _Grid((bottom - zero) * step, (top - zero) * step, step, (top - bottom) / (high - low))


def _is_unset(low: Tensor, high: Tensor) -> Tensor:
    """Limits start at 0 in a model that has seen no data yet."""
    return (low == 0) & (high == 0)


def _straight_through(
    upstream: Tensor, result: Tensor, x: Tensor, low: Tensor, high: Tensor, levels: range
) -> list[Any]:
    """Each element's gradient goes to itself, or to the limit that it was clipped to."""
    grid, is_set = _grid(low, high, levels), ~_is_unset(low, high)
    is_below, is_above = is_set & (x < grid.first), is_set & (x > grid.last)
    others = list(range(rank_of(x) - rank_of(low)))
    return [
        select(is_below | is_above, 0, upstream),
        lambda: reduce_sum(select(is_below, upstream, 0), others),
        lambda: reduce_sum(select(is_above, upstream, 0), others),
    ]


@noted("fake_quant")
@with_gradient(_straight_through)
def _rounded(x: Tensor, low: Tensor, high: Tensor, levels: range) -> Tensor:
    grid = _grid(low, high, levels)
    above_first = minimum(maximum(x, grid.first), grid.last) - grid.first
    zero = floor(0.5 - grid.first * grid.per_unit)
    level = floor(above_first * grid.per_unit - zero + 0.5)
    return select(_is_unset(low, high), 0, level * grid.step)


def _fake_quant(
    x: Tensor, limits: tuple[TensorLike, TensorLike], shape: Any, num_bits: int, narrow_range: bool
) -> Tensor:
    if not 2 <= num_bits <= 16:
        raise InvalidArgumentError(f"`num_bits` must be between 2 and 16, and is {num_bits}.")
    low, high = (as_shape(convert(limit, dtypes.float32), shape) for limit in limits)
    return _rounded(x, low, high, levels=range(int(narrow_range), 2**num_bits))


@public
def fake_quant_with_min_max_args(
    inputs: TensorLike,
    min: float = -6,
    max: float = 6,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """Rounds float32 `inputs` to `2 ** num_bits` levels over about `[min, max]`, one of which is 0.

    `narrow_range` leaves out the lowest level. The gradient is 1 inside the range and 0 outside.
    """
    check(min < max, "`min` must be smaller than `max`, and they are {} and {}.", min, max)
    return _fake_quant(convert(inputs, dtypes.float32), (min, max), (), num_bits, narrow_range)


@public
def fake_quant_with_min_max_vars(
    inputs: TensorLike,
    min: TensorLike,
    max: TensorLike,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """As `fake_quant_with_min_max_args`, with scalar limits that can be trained."""
    return _fake_quant(convert(inputs, dtypes.float32), (min, max), (), num_bits, narrow_range)


@public
def fake_quant_with_min_max_vars_per_channel(
    inputs: TensorLike,
    min: TensorLike,
    max: TensorLike,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Tensor:
    """As `fake_quant_with_min_max_vars`, with limits for each place on the last axis."""
    x = convert(inputs, dtypes.float32)
    if not rank_of(x):
        raise ShapeError("`inputs` must have an axis of channels, and is a scalar.")
    return _fake_quant(x, (min, max), x._type.dims[-1:], num_bits, narrow_range)
