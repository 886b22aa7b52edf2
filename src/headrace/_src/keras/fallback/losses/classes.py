"""Losses as objects, which weight each sample's loss and reduce them all to one number."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from headrace._src.core.names import snake_case
from headrace._src.core.sites import public
from headrace._src.keras.fallback.losses import functions
from headrace._src.keras.fallback.samples import as_dtype, class_numbers, same_rank
from headrace._src.ops.creation import cast
from headrace._src.ops.elementwise import divide_no_nan
from headrace._src.ops.reductions import reduce_sum
from headrace._src.ops.shapes import size
from headrace._src.pylang.conversion import hook
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import rank_of
from headrace._src.train.configuration import Configurable, dtype_or_float32

_MEAN = "sum_over_batch_size"
_REDUCTIONS = (_MEAN, "mean", "mean_with_sample_weight", "sum", "none", None)


class Reduction:
    """Names for the `reduction` argument."""

    NONE = "none"
    SUM = "sum"
    SUM_OVER_BATCH_SIZE = AUTO = _MEAN


class Loss(Configurable):
    """The base class of losses. A subclass defines `call(y_true, y_pred)`, a loss per sample."""

    def __init__(
        self, name: str | None = None, reduction: str | None = _MEAN, dtype: Any = None
    ) -> None:
        if reduction not in _REDUCTIONS:
            raise ValueError(f"`reduction` must be one of {_REDUCTIONS}, and is {reduction!r}.")
        self.name = name or snake_case(type(self).__name__)
        self.reduction = reduction
        self.dtype = dtype_or_float32(dtype).name

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        """The loss of each sample, before weights and reduction. A subclass defines it."""
        raise NotImplementedError(f"{type(self).__name__} must define `call(y_true, y_pred)`.")

    @property
    def _is_plain_op(self) -> bool:
        """Whether a call runs none of the user's code."""
        return type(self).__module__ == __name__

    @public
    def __call__(
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike = None
    ) -> Tensor:
        dtype = dtype_or_float32(self.dtype)
        y_pred = as_dtype(y_pred, dtype)
        y_true = self._labels(y_true, y_pred)
        losses = as_dtype(hook(self.call)(y_true, y_pred), dtype)
        weights = None if sample_weight is None else as_dtype(sample_weight, dtype)
        counted = self._counted(y_true)
        if weights is not None:
            losses, weights = same_rank(losses, weights)
            losses = losses * weights
        if self.reduction in ("none", None) or rank_of(losses) == 0:
            return losses
        if self.reduction == "sum":
            return reduce_sum(losses)
        if self.reduction == "mean_with_sample_weight" and weights is not None:
            if counted is not None:
                counted, weights = same_rank(counted, weights)
                weights = weights * cast(counted, dtype)
            return divide_no_nan(reduce_sum(losses), reduce_sum(weights))
        count = cast(size(losses), dtype) if counted is None else reduce_sum(cast(counted, dtype))
        return divide_no_nan(reduce_sum(losses), count)

    def _labels(self, y_true: TensorLike, y_pred: Tensor) -> Tensor:
        return as_dtype(y_true, y_pred.dtype)

    def _counted(self, y_true: Tensor) -> Tensor | None:
        """Which samples count towards a mean, or None for all."""
        return None


class _FunctionLoss(Loss):
    """Calls `_function`, with the attributes that `_options` names as its keywords."""

    _function: ClassVar[Callable[..., Tensor]]
    _options: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self, reduction: str | None = _MEAN, name: str | None = None, dtype: Any = None
    ) -> None:
        super().__init__(name, reduction, dtype)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        options = {name: getattr(self, name) for name in self._options}
        return type(self)._function(*self._aligned(convert(y_true), convert(y_pred)), **options)

    def _aligned(self, y_true: Tensor, y_pred: Tensor) -> tuple[Tensor, Tensor]:
        return same_rank(y_true, y_pred)


class MeanSquaredError(_FunctionLoss):
    """The mean of the squared differences."""

    _function = functions.mean_squared_error


class MeanAbsoluteError(_FunctionLoss):
    """The mean of the absolute differences."""

    _function = functions.mean_absolute_error


class MeanAbsolutePercentageError(_FunctionLoss):
    """The mean of the absolute differences, as percentages of the labels."""

    _function = functions.mean_absolute_percentage_error


class MeanSquaredLogarithmicError(_FunctionLoss):
    """The mean squared error of `log(y + 1)`."""

    _function = functions.mean_squared_logarithmic_error


class LogCosh(_FunctionLoss):
    """The mean of `log(cosh(y_pred - y_true))`."""

    _function = functions.log_cosh


class Hinge(_FunctionLoss):
    """The mean of `max(1 - y_true * y_pred, 0)`."""

    _function = functions.hinge


class SquaredHinge(_FunctionLoss):
    """The mean of `max(1 - y_true * y_pred, 0) ** 2`."""

    _function = functions.squared_hinge


class KLDivergence(_FunctionLoss):
    """The sum of `y_true * log(y_true / y_pred)`."""

    _function = functions.kl_divergence


class Poisson(_FunctionLoss):
    """The mean of `y_pred - y_true * log(y_pred)`."""

    _function = functions.poisson


class Huber(_FunctionLoss):
    """The mean of half the squared differences, going on linearly beyond `delta`."""

    _function, _options = functions.huber, ("delta",)

    def __init__(
        self,
        delta: float = 1.0,
        reduction: str | None = _MEAN,
        name: str = "huber_loss",
        dtype: Any = None,
    ) -> None:
        super().__init__(reduction, name, dtype)
        self.delta = delta


class CosineSimilarity(_FunctionLoss):
    """Minus the cosine of the angle between labels and predictions."""

    _function, _options = functions.cosine_similarity, ("axis",)

    def __init__(
        self,
        axis: int = -1,
        reduction: str | None = _MEAN,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(reduction, name, dtype)
        self.axis = axis


class _Crossentropy(_FunctionLoss):
    _options = ("from_logits", "label_smoothing", "axis")

    def __init__(
        self,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
        axis: int = -1,
        reduction: str | None = _MEAN,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(reduction, name, dtype)
        self.from_logits, self.label_smoothing, self.axis = from_logits, label_smoothing, axis


class BinaryCrossentropy(_Crossentropy):
    """The cross-entropy of independent yes-or-no labels."""

    _function = functions.binary_crossentropy


class CategoricalCrossentropy(_Crossentropy):
    """The cross-entropy of labels that are one-hot, or distributions."""

    _function = functions.categorical_crossentropy


class SparseCategoricalCrossentropy(_FunctionLoss):
    """The cross-entropy of labels that are class numbers. A mean leaves out `ignore_class`."""

    _function = functions.sparse_categorical_crossentropy
    _options = ("from_logits", "ignore_class", "axis", "label_smoothing")

    def __init__(
        self,
        from_logits: bool = False,
        ignore_class: int | None = None,
        reduction: str | None = _MEAN,
        axis: int = -1,
        label_smoothing: float = 0.0,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(reduction, name, dtype)
        self.from_logits, self.ignore_class = from_logits, ignore_class
        self.axis, self.label_smoothing = axis, label_smoothing

    def _labels(self, y_true: TensorLike, y_pred: Tensor) -> Tensor:
        return class_numbers(y_true, y_pred, self.axis)

    def _aligned(self, y_true: Tensor, y_pred: Tensor) -> tuple[Tensor, Tensor]:
        return y_true, y_pred

    def _counted(self, y_true: Tensor) -> Tensor | None:
        return None if self.ignore_class is None else y_true != self.ignore_class
