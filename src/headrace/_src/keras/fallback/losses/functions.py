"""Losses as functions of labels and predictions. Each reduces the last axis, or `axis`."""

from __future__ import annotations

import math

from headrace._src.core import shapes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.keras.fallback.samples import as_floats, class_numbers, same_rank
from headrace._src.ops.creation import cast
from headrace._src.ops.elementwise import clip_by_value, maximum, square
from headrace._src.ops.indexing import where
from headrace._src.ops.linear.norms import l2_normalize
from headrace._src.ops.neural.activations import log_softmax, softplus
from headrace._src.ops.neural.losses import (
    sigmoid_cross_entropy_with_logits,
    sparse_softmax_cross_entropy_with_logits,
)
from headrace._src.ops.reductions import reduce_all, reduce_mean, reduce_sum
from headrace._src.ops.transcendental import log
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import dim_tensor, dims_of, rank_of, transpose

EPSILON = 1e-7  # How near a probability may come to 0 or 1.


def _aligned(y_true: TensorLike, y_pred: TensorLike) -> tuple[Tensor, Tensor]:
    return same_rank(*as_floats(y_true, y_pred))


def _of_one_shape(y_true: TensorLike, y_pred: TensorLike, hint: str = "") -> tuple[Tensor, Tensor]:
    y_true, y_pred = as_floats(y_true, y_pred)
    if not shapes.are_compatible(y_true._type.shape, y_pred._type.shape):
        raise ShapeError(
            f"Labels of shape {y_true.shape} do not fit predictions of shape {y_pred.shape}.{hint}"
        )
    return y_true, y_pred


def _probabilities(x: Tensor) -> Tensor:
    return clip_by_value(x, EPSILON, 1.0 - EPSILON)


@public
def mean_squared_error(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """The mean of the squared differences."""
    y_true, y_pred = _aligned(y_true, y_pred)
    return reduce_mean(square(y_true - y_pred), -1)


@public
def mean_absolute_error(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """The mean of the absolute differences."""
    y_true, y_pred = _aligned(y_true, y_pred)
    return reduce_mean(abs(y_true - y_pred), -1)


@public
def mean_absolute_percentage_error(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """The mean of the absolute differences, as percentages of the labels."""
    y_true, y_pred = _aligned(y_true, y_pred)
    return 100.0 * reduce_mean(abs((y_true - y_pred) / maximum(abs(y_true), EPSILON)), -1)


@public
def mean_squared_logarithmic_error(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """The mean squared error of `log(y + 1)`."""
    return mean_squared_error(*(log(maximum(y, EPSILON) + 1.0) for y in _aligned(y_true, y_pred)))


@public
def huber(y_true: TensorLike, y_pred: TensorLike, delta: TensorLike = 1.0) -> Tensor:
    """The mean of half the squared differences, going on linearly beyond `delta`."""
    y_true, y_pred = _aligned(y_true, y_pred)
    error, delta = y_pred - y_true, convert(delta, y_pred.dtype)
    size = abs(error)
    linear = delta * size - 0.5 * square(delta)
    return reduce_mean(where(size <= delta, 0.5 * square(error), linear), -1)


@public
def log_cosh(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """The mean of `log(cosh(y_pred - y_true))`."""
    y_true, y_pred = _aligned(y_true, y_pred)
    error = y_pred - y_true
    return reduce_mean(error + softplus(-2.0 * error) - math.log(2.0), -1)


def _margins(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    y_true, y_pred = as_floats(y_true, y_pred)
    signs = where(reduce_all((y_true == 0) | (y_true == 1)), 2.0 * y_true - 1.0, y_true)
    return maximum(1.0 - signs * y_pred, 0.0)


@public
def hinge(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """The mean of `max(1 - y_true * y_pred, 0)`. Labels are -1 and 1, or else all 0 and 1."""
    return reduce_mean(_margins(y_true, y_pred), -1)


@public
def squared_hinge(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """Like `hinge`, with each term squared."""
    return reduce_mean(square(_margins(y_true, y_pred)), -1)


@public
def kl_divergence(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """The sum of `y_true * log(y_true / y_pred)`."""
    y_true, y_pred = (clip_by_value(y, EPSILON, 1.0) for y in as_floats(y_true, y_pred))
    return reduce_sum(y_true * log(y_true / y_pred), -1)


@public
def poisson(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """The mean of `y_pred - y_true * log(y_pred)`."""
    y_true, y_pred = as_floats(y_true, y_pred)
    return reduce_mean(y_pred - y_true * log(y_pred + EPSILON), -1)


@public
def cosine_similarity(y_true: TensorLike, y_pred: TensorLike, axis: int = -1) -> Tensor:
    """Minus the cosine of the angle between labels and predictions."""
    y_true, y_pred = _aligned(y_true, y_pred)
    return -reduce_sum(l2_normalize(y_true, axis) * l2_normalize(y_pred, axis), axis)


@public
def binary_crossentropy(
    y_true: TensorLike,
    y_pred: TensorLike,
    from_logits: bool = False,
    label_smoothing: TensorLike = 0.0,
    axis: int = -1,
) -> Tensor:
    """The mean cross-entropy of independent yes-or-no labels."""
    y_true, y_pred = _of_one_shape(y_true, y_pred)
    if _smooths(label_smoothing):
        y_true = y_true * (1.0 - label_smoothing) + 0.5 * label_smoothing
    if from_logits:
        return reduce_mean(sigmoid_cross_entropy_with_logits(y_true, y_pred), axis)
    y_pred = _probabilities(y_pred)
    return reduce_mean(-(y_true * log(y_pred) + (1.0 - y_true) * log(1.0 - y_pred)), axis)


def _smooths(label_smoothing: TensorLike) -> bool:
    return not isinstance(label_smoothing, int | float) or label_smoothing != 0


def _log_probabilities(y_pred: Tensor, from_logits: bool, axis: int) -> Tensor:
    if from_logits:
        return log_softmax(y_pred, axis)
    return log(_probabilities(y_pred / reduce_sum(y_pred, axis, keepdims=True)))


@public
def categorical_crossentropy(
    y_true: TensorLike,
    y_pred: TensorLike,
    from_logits: bool = False,
    label_smoothing: TensorLike = 0.0,
    axis: int = -1,
) -> Tensor:
    """The cross-entropy of labels that are one-hot, or distributions, along `axis`."""
    hint = " For class numbers, use the sparse categorical cross-entropy."
    y_true, y_pred = _of_one_shape(y_true, y_pred, hint)
    log_probabilities = _log_probabilities(y_pred, from_logits, axis)
    if _smooths(label_smoothing):
        classes = dim_tensor(dims_of(y_true)[axis], y_true.dtype)
        y_true = y_true * (1.0 - label_smoothing) + label_smoothing / classes
    return -reduce_sum(y_true * log_probabilities, axis)


@public
def sparse_categorical_crossentropy(
    y_true: TensorLike,
    y_pred: TensorLike,
    from_logits: bool = False,
    ignore_class: int | None = None,
    axis: int = -1,
    label_smoothing: TensorLike = 0.0,
) -> Tensor:
    """The cross-entropy of labels that are class numbers. It is 0 for `ignore_class`."""
    y_pred = as_floats(0.0, y_pred)[1]
    last = shapes.normalize_axis(axis, rank_of(y_pred))
    labels = class_numbers(y_true, y_pred, axis)
    if last != rank_of(y_pred) - 1:
        y_pred = transpose(y_pred, [*(a for a in range(rank_of(y_pred)) if a != last), last])
    if not shapes.are_compatible(labels._type.shape, y_pred._type.dims[:-1]):
        raise ShapeError(
            f"Labels of shape {labels.shape} do not fit predictions of shape {y_pred.shape}. "
            "For one-hot labels, use the categorical cross-entropy."
        )
    if ignore_class is not None:
        counts = labels != ignore_class
        labels = labels * cast(counts, labels.dtype)
    logits = y_pred if from_logits else log(_probabilities(y_pred))
    losses = sparse_softmax_cross_entropy_with_logits(labels, logits)
    if _smooths(label_smoothing):
        uniform = -reduce_mean(_log_probabilities(y_pred, from_logits, -1), -1)
        losses = losses * (1.0 - label_smoothing) + uniform * label_smoothing
    return losses if ignore_class is None else where(counts, losses, 0.0)
