"""Scaling gradients down to a norm."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.autodiff.indexed_slices import IndexedSlices
from headrace._src.core import shapes
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import maximum, minimum, sqrt
from headrace._src.ops.hot_ops import compiled_when_hot
from headrace._src.ops.reductions import reduce_sum
from headrace._src.prims.arithmetic import Select
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert


def _values(t: TensorLike) -> Tensor:
    return t.values if isinstance(t, IndexedSlices) else convert(t)


def _like(t: TensorLike, values: Tensor) -> Any:
    return t.with_values(values) if isinstance(t, IndexedSlices) else values


def _require_sequence(t_list: Any) -> None:
    if not isinstance(t_list, Sequence) or isinstance(t_list, str):
        raise TypeError(f"`t_list` must be a sequence of tensors, not a {type(t_list).__name__}.")


@public
@compiled_when_hot
def clip_by_norm(
    t: TensorLike, clip_norm: TensorLike, axes: TensorLike = None, name: str | None = None
) -> Any:
    """Scales `t` down wherever its L2 norm over `axes` (all, by default) exceeds `clip_norm`."""
    values = _values(t)
    limit = convert(clip_norm, values.dtype)
    squares = reduce_sum(values * values, axes, keepdims=True)
    # The root of 0 has no finite slope, and would spoil the gradient even if unused.
    is_positive = squares > 0
    root = sqrt(bind(Select, is_positive, squares, convert(1, values.dtype)))
    scaled = values * limit
    shapes.merge(values._type.shape, scaled._type.shape)
    return _like(t, scaled / maximum(bind(Select, is_positive, root, squares), limit))


@public
@compiled_when_hot
def global_norm(t_list: Sequence[TensorLike], name: str | None = None) -> Tensor:
    """The L2 norm of all the tensors' elements together. Nones are skipped."""
    _require_sequence(t_list)
    tensors = [_values(t) for t in t_list if t is not None]
    squares = [reduce_sum(x * x) for x in tensors] or [convert(0.0)]
    return sqrt(sum(squares[1:], squares[0]))


@public
@compiled_when_hot
def clip_by_global_norm(
    t_list: Sequence[TensorLike],
    clip_norm: TensorLike,
    use_norm: TensorLike = None,
    name: str | None = None,
) -> tuple[list[Any], Tensor]:
    """Scales all tensors by one factor, so that their global norm is at most `clip_norm`.

    Returns them and their norm before. If that is not finite, every element becomes NaN.
    """
    _require_sequence(t_list)
    norm = global_norm(t_list) if use_norm is None else convert(use_norm).__copy__()
    limit = convert(clip_norm, norm.dtype)
    scale = minimum(limit / norm, 1) + (norm - norm)

    def clipped(t: TensorLike) -> Any:
        values = _values(t)
        return _like(t, values * cast(scale, values.dtype))

    return [None if t is None else clipped(t) for t in t_list], norm
