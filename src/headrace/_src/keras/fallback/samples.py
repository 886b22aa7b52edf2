"""How losses and metrics line up labels, predictions and sample weights."""

from __future__ import annotations

from headrace._src.core import dtypes
from headrace._src.ops.creation import cast
from headrace._src.ops.shapes import expand_dims, squeeze
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import rank_of
from headrace._src.train.configuration import as_dtype


def as_floats(y_true: TensorLike, y_pred: TensorLike) -> tuple[Tensor, Tensor]:
    """Both in the predictions' dtype, or in float32 if that is not a float."""
    y_pred = convert(y_pred)
    dtype = y_pred.dtype if y_pred.dtype.is_floating else dtypes.float32
    return as_dtype(y_true, dtype), cast(y_pred, dtype)


def same_rank(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Reconciles shapes that differ by a last axis of 1, which broadcasting would get wrong."""
    if rank_of(a) < rank_of(b):
        b, a = same_rank(b, a)
    elif rank_of(a) == rank_of(b) + 1 and a.shape[-1] == 1:
        return (a, expand_dims(b, -1)) if rank_of(b) == 1 else (squeeze(a, -1), b)
    return a, b


def class_numbers(y_true: TensorLike, scores: Tensor, axis: int = -1) -> Tensor:
    """Labels as integers with one axis fewer than `scores`."""
    labels = convert(y_true)
    if rank_of(labels) == rank_of(scores) and labels.shape[axis] in (1, None):
        labels = squeeze(labels, axis)
    return labels if labels.dtype in (dtypes.int32, dtypes.int64) else cast(labels, dtypes.int64)
