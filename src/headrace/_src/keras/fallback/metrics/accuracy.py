"""How often predictions are right."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.sites import public
from headrace._src.keras.fallback.metrics.base import MeanMetricWrapper
from headrace._src.keras.fallback.samples import as_floats, class_numbers, same_rank
from headrace._src.ops.creation import cast
from headrace._src.ops.indexing import gather
from headrace._src.ops.reductions import argmax, reduce_sum
from headrace._src.ops.shapes import expand_dims
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import dims_of, rank_of


def _scores(is_right: Tensor) -> Tensor:
    return cast(is_right, dtypes.float32)


def _equality(y_true: Tensor, y_pred: Tensor) -> Tensor:
    if y_true.dtype is not y_pred.dtype:
        y_true, y_pred = as_floats(y_true, y_pred)
    y_true, y_pred = same_rank(y_true, y_pred)
    return _scores(y_true == y_pred)


@public
def binary_accuracy(y_true: TensorLike, y_pred: TensorLike, threshold: float = 0.5) -> Tensor:
    """1 where `y_pred > threshold` agrees with the label, else 0."""
    y_true, y_pred = as_floats(y_true, y_pred)
    return _equality(y_true, cast(y_pred > threshold, y_true.dtype))


@public
def sparse_categorical_accuracy(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """1 where the highest score along the last axis is that of the class `y_true`, else 0."""
    y_pred = convert(y_pred)
    labels = class_numbers(y_true, y_pred)
    return _scores(labels == argmax(y_pred, -1, labels.dtype))


@public
def categorical_accuracy(y_true: TensorLike, y_pred: TensorLike) -> Tensor:
    """Like `sparse_categorical_accuracy`, for one-hot labels."""
    return sparse_categorical_accuracy(argmax(y_true, -1), y_pred)


@public
def sparse_top_k_categorical_accuracy(y_true: TensorLike, y_pred: TensorLike, k: int = 5) -> Tensor:
    """1 where fewer than `k` classes score higher than the class `y_true`, else 0."""
    y_pred = as_floats(0.0, y_pred)[1]
    labels = class_numbers(y_true, y_pred)
    is_class = (labels >= 0) & (labels < cast(dims_of(y_pred)[-1], labels.dtype))
    own = gather(y_pred, labels * cast(is_class, labels.dtype), batch_dims=rank_of(labels))
    higher = reduce_sum(cast(y_pred > expand_dims(own, -1), dtypes.int32), -1)
    return _scores(is_class & (own == own) & (higher < k))  # A NaN is never right.


@public
def top_k_categorical_accuracy(y_true: TensorLike, y_pred: TensorLike, k: int = 5) -> Tensor:
    """Like `sparse_top_k_categorical_accuracy`, for one-hot labels."""
    return sparse_top_k_categorical_accuracy(argmax(y_true, -1), y_pred, k)


class _Accuracy(MeanMetricWrapper):
    def _operands(self, y_true: TensorLike, y_pred: TensorLike) -> tuple[Tensor, Tensor]:
        return convert(y_true), convert(y_pred)  # As floats, large class numbers would merge.


class Accuracy(_Accuracy):
    """How often predictions equal labels."""

    def __init__(self, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(_equality, name, dtype)


class BinaryAccuracy(_Accuracy):
    """How often `y_pred > threshold` agrees with a label of 0 or 1."""

    def __init__(self, name: str | None = None, dtype: Any = None, threshold: float = 0.5) -> None:
        super().__init__(binary_accuracy, name, dtype, threshold=threshold)


class CategoricalAccuracy(_Accuracy):
    """How often the highest score is that of a one-hot label's class."""

    def __init__(self, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(categorical_accuracy, name, dtype)


class SparseCategoricalAccuracy(_Accuracy):
    """How often the highest score is that of the label, a class number."""

    def __init__(self, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(sparse_categorical_accuracy, name, dtype)


class TopKCategoricalAccuracy(_Accuracy):
    """How often a one-hot label's class is among the `k` highest scores."""

    def __init__(self, k: int = 5, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(top_k_categorical_accuracy, name, dtype, k=k)


class SparseTopKCategoricalAccuracy(_Accuracy):
    """How often the label, a class number, is among the `k` highest scores."""

    def __init__(self, k: int = 5, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(sparse_top_k_categorical_accuracy, name, dtype, k=k)
