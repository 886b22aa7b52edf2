"""Running totals."""

from __future__ import annotations

import math

from headrace._src.autodiff.emitter import Emitter
from headrace._src.autodiff.overrides import with_gradient
from headrace._src.core.sites import public
from headrace._src.ops.axes import along_axis
from headrace._src.ops.elementwise import select
from headrace._src.ops.transcendental import exp, log
from headrace._src.ops.versions import ragged_ops
from headrace._src.prims.reductions import Cumulate, flipped, identity
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import block, broadcast, concat, dims_of


def _flipped(x: Tensor, axis: int) -> Tensor:
    return flipped(Emitter(), x, axis)


def _shifted(x: Tensor, axis: int, first: float) -> Tensor:
    """`x` moved one place along `axis`, with `first` in the gap."""
    dims = dims_of(x)
    gap = broadcast(convert(first, x._dtype), [*dims[:axis], 1, *dims[axis + 1 :]])
    return block(concat([gap, x], axis), [0] * len(dims), dims)


def _log_totals_gradient(upstream: Tensor, totals: Tensor, x: Tensor, *, axis: int) -> list[Tensor]:
    """Sums `upstream * exp(x - totals)` over the later totals: as logarithms, a sign at a time."""

    def of_positive(weights: Tensor) -> Tensor:
        counts = (weights > 0) & (totals > -math.inf)
        terms = select(counts, log(select(counts, weights, 1)) - totals, -math.inf)
        return exp(x + _cumulate("logsumexp", terms, axis, exclusive=False, reverse=True))

    return [of_positive(upstream) - of_positive(-upstream)]


@with_gradient(_log_totals_gradient)
def _log_totals(x: Tensor, *, axis: int) -> Tensor:
    return bind(Cumulate, x, axis=axis, kind="logsumexp")


def _cumulate(kind: str, x: Tensor, axis: TensorLike, exclusive: bool, reverse: bool) -> Tensor:
    along = along_axis(x, axis)
    (axis,) = along.axes
    terms = _flipped(along.x, axis) if reverse else along.x
    if kind == "logsumexp":
        totals = _log_totals(terms, axis=axis)
    else:
        totals = bind(Cumulate, terms, axis=axis, kind=kind)
    if exclusive:
        totals = _shifted(totals, axis, identity(kind, x._dtype))
    return along.whole(_flipped(totals, axis) if reverse else totals)


@public(ragged=ragged_ops.derived.cumsum)
def cumsum(
    x: TensorLike,
    axis: TensorLike = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns running sums. `exclusive` leaves each element out of its own."""
    return _cumulate("sum", convert(x), axis, exclusive, reverse)


@public
def cumprod(
    x: TensorLike,
    axis: TensorLike = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns running products. `exclusive` leaves each element out of its own."""
    return _cumulate("prod", convert(x), axis, exclusive, reverse)


@public
def cumulative_logsumexp(
    x: TensorLike,
    axis: TensorLike = 0,
    exclusive: bool = False,
    reverse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Returns `log(cumsum(exp(x)))`, without overflow."""
    return _cumulate("logsumexp", convert(x), axis, exclusive, reverse)
