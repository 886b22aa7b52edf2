"""Cross-entropies, and other scores of predictions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._src.autodiff.overrides import sum_to, with_gradient
from headrace._src.core import dtypes, shapes
from headrace._src.core.errors import InvalidArgumentError, ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import select
from headrace._src.ops.hot_ops import compiled_when_hot
from headrace._src.ops.linear.products import require_same_dim
from headrace._src.ops.logic import is_finite
from headrace._src.ops.neural.activations import log_softmax, softmax, softplus, to_floats
from headrace._src.ops.operands import float32_by_default
from headrace._src.ops.reductions import reduce_all, reduce_max, reduce_sum, widened
from headrace._src.ops.transcendental import exp, log, sigmoid
from headrace._src.ops.versions import BINARY
from headrace._src.prims.indexing import Gather
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import dims_of, expand, rank_of

_MOST_STORED_POWERS = 1 << 22  # More are quicker to compute again than to fetch from memory.


def _targets_like(labels: TensorLike, logits: Tensor) -> Tensor:
    targets = convert(labels, logits._dtype)
    if not shapes.are_compatible(targets._type.shape, logits._type.shape):
        raise ShapeError(
            f"`logits` and `labels` must have the same shape, not {logits.shape} and "
            f"{targets.shape}."
        )
    for dim, other in zip(dims_of(logits), dims_of(targets), strict=True):
        require_same_dim(dim, other, "`logits` and `labels` must have the same shape")
    return shaping.as_shape(targets, shapes.merge(targets._type.shape, logits._type.shape))


def _sigmoid_gradient(upstream: Tensor, loss: Tensor, labels: Tensor, logits: Tensor) -> list[Any]:
    return [lambda: -upstream * logits, lambda: upstream * (sigmoid(logits) - labels)]


@with_gradient(_sigmoid_gradient)
def _sigmoid_cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:
    # The large terms cancel before the small one is added.
    return (select(logits >= 0, logits, 0) - logits * labels) + softplus(-abs(logits))


@public(ragged=BINARY)
@compiled_when_hot
def sigmoid_cross_entropy_with_logits(
    labels: TensorLike = None, logits: TensorLike = None, name: str | None = None
) -> Tensor:
    """The cross-entropy of each label in `[0, 1]` against `sigmoid(logits)`."""
    if labels is None or logits is None:
        raise ValueError("Both `labels` and `logits` must be given.")
    x = to_floats(logits, "sigmoid_cross_entropy_with_logits")
    return cast(_sigmoid_cross_entropy(widened(_targets_like(labels, x)), widened(x)), x._dtype)


@public
@compiled_when_hot
def weighted_cross_entropy_with_logits(
    labels: TensorLike, logits: TensorLike, pos_weight: TensorLike, name: str | None = None
) -> Tensor:
    """As `sigmoid_cross_entropy_with_logits`, with a positive's loss times `pos_weight`."""
    x = to_floats(logits, "weighted_cross_entropy_with_logits")
    targets = _targets_like(labels, x)
    weight = 1 + (convert(pos_weight, x._dtype) - 1) * targets
    return (1 - targets) * x + weight * softplus(-x)


def _dense_gradient(
    upstream: Tensor, loss: Tensor, labels: Tensor, logits: Tensor, *, axis: int
) -> list[Any]:
    scale = expand(upstream, rank_of(upstream) + 1 + axis)
    return [
        lambda: sum_to(-scale * log_softmax(logits, axis), labels),
        # As in TensorFlow, this takes the labels to add up to 1.
        lambda: sum_to(scale * (softmax(logits, axis) - labels), logits),
    ]


@with_gradient(_dense_gradient)
def _dense_cross_entropy(labels: Tensor, logits: Tensor, *, axis: int) -> Tensor:
    return reduce_sum(labels * -log_softmax(logits, axis), axis)


@public
@compiled_when_hot
def softmax_cross_entropy_with_logits(
    labels: TensorLike, logits: TensorLike, axis: TensorLike = -1, name: str | None = None
) -> Tensor:
    """The cross-entropy of the distributions `labels` against `softmax(logits, axis)`."""
    given = to_floats(logits, "softmax_cross_entropy_with_logits")
    x = widened(given)
    from_end = shaping.to_axis(-1 if axis is None else axis, rank_of(x)) - rank_of(x)
    targets = cast(convert(labels, hint=x._dtype), x._dtype)
    return cast(_dense_cross_entropy(targets, x, axis=from_end), given._dtype)


def _pick(scores: Tensor, classes: Tensor) -> Tensor:
    """`scores[..., class]` for each class, which is checked to be in range."""
    batch = dims_of(scores)[:-1]
    places = [shaping.iota_along(dim, axis, len(batch)) for axis, dim in enumerate(batch)]
    return bind(Gather, scores, *places, classes, axis=0)


def _sparse_gradient(upstream: Tensor, loss: Tensor, labels: Tensor, logits: Tensor) -> list[Any]:
    last = rank_of(labels)
    is_label = cast(shaping.iota(dims_of(logits)[-1]), labels._dtype) == expand(labels, last)
    # `softmax` would share the loss's exponentials, which must then be stored.
    is_large = shapes.typical_size(logits._type.shape) >= _MOST_STORED_POWERS
    odds = exp(log_softmax(logits)) if is_large else softmax(logits)
    return [None, expand(upstream, last) * (odds - cast(is_label, logits._dtype))]


@with_gradient(_sparse_gradient)
def _sparse_cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:
    largest = reduce_max(logits, -1, keepdims=True)
    total = reduce_sum(exp(logits - largest), -1)
    return log(total) - (_pick(logits, labels) - shaping.reshape(largest, dims_of(total)))


def _classes_for(labels: TensorLike, scores: Tensor, op: str) -> Tensor:
    classes = convert(labels)
    classes._type.require("iu", op)
    if not rank_of(scores) or not shapes.are_compatible(
        classes._type.shape, scores._type.dims[:-1]
    ):
        raise ShapeError(
            f"`{op}` needs one class number for each row of scores, and got shapes "
            f"{classes.shape} and {scores.shape}."
        )
    classes = shaping.as_shape(classes, shapes.merge(classes._type.shape, scores._type.dims[:-1]))
    for dim, other in zip(dims_of(classes), dims_of(scores), strict=False):
        require_same_dim(dim, other, "The numbers of labels and of rows differ")
    return classes if classes._dtype is dtypes.int32 else cast(classes, dtypes.int64)


def _bad_label(labels: np.ndarray, count: np.ndarray) -> InvalidArgumentError:
    label = labels[(labels < 0) | (labels >= count)].flat[0]
    return InvalidArgumentError(
        f"A label is out of range: {label} is not in [0, {count}). The scores are for {count} "
        "classes, which are numbered from 0."
    )


@public
@compiled_when_hot
def sparse_softmax_cross_entropy_with_logits(
    labels: TensorLike, logits: TensorLike, name: str | None = None
) -> Tensor:
    """Returns `-log_softmax(logits)` at each row's class. A class out of range is an error."""
    op = "sparse_softmax_cross_entropy_with_logits"
    x = to_floats(logits, op)
    classes = _classes_for(labels, x, op)
    count = cast(shaping.dim_tensor(dims_of(x)[-1]), classes._dtype)
    check((classes >= 0) & (classes < count), _bad_label, classes, count)
    return cast(_sparse_cross_entropy(classes, widened(x)), x._dtype)


@public
@compiled_when_hot
def log_poisson_loss(
    targets: TensorLike,
    log_input: TensorLike,
    compute_full_loss: bool = False,
    name: str | None = None,
) -> Tensor:
    """The negative log-likelihood of counts. In full, it has Stirling's term for `log(count!)`."""
    log_rate = to_floats(log_input, "log_poisson_loss")
    counts = _targets_like(targets, log_rate)
    loss = exp(log_rate) - log_rate * counts
    if not compute_full_loss:
        return loss
    is_small = (counts >= 0) & (counts <= 1)
    safe = select(is_small, 1, counts)
    return loss + select(is_small, 0, safe * log(safe) - safe + 0.5 * log(2 * math.pi * safe))


@public
@compiled_when_hot
def l2_loss(t: TensorLike, name: str | None = None) -> Tensor:
    """Returns `reduce_sum(t ** 2) / 2`."""
    given = to_floats(t, "l2_loss")
    x = widened(given)
    return cast(0.5 * reduce_sum(x * x), given._dtype)


@public
@compiled_when_hot
def in_top_k(
    targets: TensorLike, predictions: TensorLike, k: TensorLike, name: str | None = None
) -> Tensor:
    """Whether fewer than `k` classes score above each row's target.

    It is False for a target out of range, and for a row with a score that is not finite.
    """
    scores = to_floats(float32_by_default(predictions), "in_top_k")
    if rank_of(scores) != 2:
        raise ShapeError(f"`predictions` must be a matrix, and has shape {scores.shape}.")
    classes = cast(_classes_for(targets, scores, "in_top_k"), dtypes.int64)
    count = dims_of(scores)[1]
    own = reduce_sum(select(shaping.iota(count) == expand(classes, 1), scores, 0), 1, keepdims=True)
    above = reduce_sum(cast(scores > own, dtypes.int64), 1)
    is_valid = (classes >= 0) & (classes < count) & reduce_all(is_finite(scores), 1)
    return is_valid & (above < shaping.to_dim(k))
