"""Metrics of a yes-or-no classifier that count its hits and misses at some thresholds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core.sites import public
from headrace._src.keras.fallback.losses.functions import EPSILON
from headrace._src.keras.fallback.metrics.base import Metric
from headrace._src.keras.fallback.samples import as_dtype, same_rank
from headrace._src.ops.creation import cast
from headrace._src.ops.elementwise import divide_no_nan
from headrace._src.ops.reductions import reduce_sum
from headrace._src.ops.shapes import reshape
from headrace._src.ops.transcendental import sigmoid
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import broadcast, dims_of


class _Confusion(Metric):
    def __init__(self, cuts: Sequence[float], name: str | None, dtype: Any) -> None:
        super().__init__(dtype, name)
        self._cuts = [float(cut) for cut in cuts]
        self.true_positives = self.add_weight([len(cuts)], name="true_positives")
        self.false_positives = self.add_weight([len(cuts)], name="false_positives")
        self.false_negatives = self.add_weight([len(cuts)], name="false_negatives")
        self.true_negatives = self.add_weight([len(cuts)], name="true_negatives")

    def _count(self, y_true: Tensor, y_pred: Tensor, sample_weight: TensorLike) -> None:
        dtype = self.true_positives.dtype
        y_true, y_pred = same_rank(as_dtype(y_true, dtype), as_dtype(y_pred, dtype))
        weights = as_dtype(1 if sample_weight is None else sample_weight, dtype)
        y_pred, weights = same_rank(y_pred, weights)
        weights = reshape(broadcast(weights, dims_of(y_pred)), [1, -1])
        is_true = reshape(y_true != 0, [1, -1])
        says_true = reshape(y_pred, [1, -1]) > reshape(convert(self._cuts, dtype), [-1, 1])
        for count, matches in (
            (self.true_positives, is_true & says_true),
            (self.false_positives, ~is_true & says_true),
            (self.false_negatives, is_true & ~says_true),
            (self.true_negatives, ~is_true & ~says_true),
        ):
            count.assign_add(reduce_sum(cast(matches, dtype) * weights, 1))

    def _share(self, part: TensorLike, rest: TensorLike) -> Tensor:
        return divide_no_nan(part, part + rest)


class _AtThresholds(_Confusion):
    def __init__(
        self,
        thresholds: float | Sequence[float] | None = None,
        *,
        class_id: int | None = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        cuts = np.ravel(0.5 if thresholds is None else thresholds).tolist()
        if not all(0 <= cut <= 1 for cut in cuts):
            raise ValueError(f"Thresholds must be between 0 and 1, and are {cuts}.")
        super().__init__(cuts, name, dtype)
        self.thresholds, self.class_id = cuts, class_id

    @public
    def update_state(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike = None
    ) -> None:
        """Adds a batch, or only its column `class_id`."""
        y_true, y_pred = convert(y_true), convert(y_pred)
        if self.class_id is not None:
            y_true, y_pred = y_true[..., self.class_id], y_pred[..., self.class_id]
        self._count(y_true, y_pred, sample_weight)

    def _per_threshold(self, misses: TensorLike) -> Tensor:
        shares = self._share(self.true_positives, misses)
        return shares[0] if len(self.thresholds) == 1 else shares


class Precision(_AtThresholds):
    """Of the samples predicted above a threshold, the share whose label is true."""

    @public
    def result(self) -> Tensor:
        """A scalar, or a vector if there are several thresholds."""
        return self._per_threshold(self.false_positives)


class Recall(_AtThresholds):
    """Of the samples whose label is true, the share predicted above a threshold."""

    @public
    def result(self) -> Tensor:
        """A scalar, or a vector if there are several thresholds."""
        return self._per_threshold(self.false_negatives)


class AUC(_Confusion):
    """The area under the ROC curve, by the trapezoid rule over evenly spaced thresholds."""

    def __init__(
        self,
        num_thresholds: int = 200,
        *,
        name: str | None = None,
        dtype: Any = None,
        from_logits: bool = False,
    ) -> None:
        if num_thresholds < 2:
            raise ValueError(f"`num_thresholds` must be at least 2, and is {num_thresholds}.")
        inner = [step / (num_thresholds - 1) for step in range(1, num_thresholds - 1)]
        super().__init__([-EPSILON, *inner, 1 + EPSILON], name, dtype)
        self.num_thresholds, self.from_logits = num_thresholds, from_logits

    @public
    def update_state(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike = None
    ) -> None:
        """Adds a batch."""
        self._count(y_true, sigmoid(y_pred) if self.from_logits else y_pred, sample_weight)

    @public
    def result(self) -> Tensor:
        """The area so far."""
        hits = self._share(self.true_positives, self.false_negatives)
        alarms = self._share(self.false_positives, self.true_negatives)
        return reduce_sum((alarms[:-1] - alarms[1:]) * (hits[:-1] + hits[1:]) / 2.0)
