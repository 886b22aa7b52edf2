"""Losses, averaged over many batches."""

from __future__ import annotations

from typing import Any

from headrace._src.core.sites import public
from headrace._src.keras.fallback.losses import functions
from headrace._src.keras.fallback.metrics.base import MeanMetricWrapper
from headrace._src.keras.fallback.samples import same_rank
from headrace._src.ops.elementwise import sqrt, square
from headrace._src.tensor.box import Tensor


class MeanSquaredError(MeanMetricWrapper):
    """The mean of the squared differences."""

    def __init__(self, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(functions.mean_squared_error, name, dtype)


class MeanAbsoluteError(MeanMetricWrapper):
    """The mean of the absolute differences."""

    def __init__(self, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(functions.mean_absolute_error, name, dtype)


def _squared_errors(y_true: Tensor, y_pred: Tensor) -> Tensor:
    y_true, y_pred = same_rank(y_true, y_pred)
    return square(y_pred - y_true)


class RootMeanSquaredError(MeanMetricWrapper):
    """The root of the mean of the squared differences."""

    def __init__(self, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(_squared_errors, name, dtype)

    @public
    def result(self) -> Tensor:
        """The error so far."""
        return sqrt(super().result())


class BinaryCrossentropy(MeanMetricWrapper):
    """The mean cross-entropy of yes-or-no labels."""

    def __init__(
        self,
        name: str | None = None,
        dtype: Any = None,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
    ) -> None:
        options = {"from_logits": from_logits, "label_smoothing": label_smoothing}
        super().__init__(functions.binary_crossentropy, name, dtype, **options)


class CategoricalCrossentropy(MeanMetricWrapper):
    """The mean cross-entropy of one-hot labels."""

    def __init__(
        self,
        name: str | None = None,
        dtype: Any = None,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
        axis: int = -1,
    ) -> None:
        options = {"from_logits": from_logits, "label_smoothing": label_smoothing, "axis": axis}
        super().__init__(functions.categorical_crossentropy, name, dtype, **options)


class SparseCategoricalCrossentropy(MeanMetricWrapper):
    """The mean cross-entropy of labels that are class numbers."""

    def __init__(
        self, name: str | None = None, dtype: Any = None, from_logits: bool = False, axis: int = -1
    ) -> None:
        options = {"from_logits": from_logits, "axis": axis}
        super().__init__(functions.sparse_categorical_crossentropy, name, dtype, **options)
