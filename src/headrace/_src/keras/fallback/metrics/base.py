"""The base class of metrics, and sums and means of given values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import trees
from headrace._src.core.names import snake_case
from headrace._src.core.sites import public
from headrace._src.keras.fallback import initializers
from headrace._src.keras.fallback.samples import as_dtype, same_rank
from headrace._src.ops.creation import cast, zeros
from headrace._src.ops.elementwise import divide_no_nan
from headrace._src.ops.reductions import reduce_mean, reduce_sum
from headrace._src.ops.unknown_rank import at_any_rank
from headrace._src.pylang.conversion import hook
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import broadcast, dim_tensor, dims_of, rank_of
from headrace._src.tensor.variable import Variable
from headrace._src.train.configuration import Configurable, dtype_or_float32
from headrace._src.train.trackable import Trackable


class Metric(Configurable, Trackable):
    """A subclass makes its state with `add_variable`, and defines `update_state` and `result`."""

    def __init__(self, dtype: Any = None, name: str | None = None) -> None:
        self.name = name or snake_case(type(self).__name__)
        self.dtype = dtype_or_float32(dtype).name
        self._variables: list[Variable] = []

    @public
    def add_variable(
        self, shape: Any, initializer: Any, dtype: Any = None, name: str | None = None
    ) -> Variable:
        """Makes a Variable that `reset_state` sets to zero."""
        initial = initializers.get(initializer)(shape, dtype_or_float32(dtype or self.dtype))
        variable = Variable(initial, trainable=False, name=f"{self.name}/{name or 'variable'}")
        self._variables.append(variable)
        return variable

    def add_weight(
        self,
        shape: Any = (),
        initializer: Any = "zeros",
        dtype: Any = None,
        name: str | None = None,
    ) -> Variable:
        """The same as `add_variable`, with defaults."""
        return self.add_variable(shape, initializer, dtype, name)

    @property
    def variables(self) -> list[Variable]:
        """Its own Variables, then those of the metrics that it holds."""
        held = trees.flatten(vars(self), composites=False)[0]
        inner = [v for metric in held if isinstance(metric, Metric) for v in metric.variables]
        return self._variables + inner

    def update_state(self, *args: Any, **kwargs: Any) -> None:
        """Takes in one batch. A subclass defines it."""
        raise NotImplementedError(f"{type(self).__name__} must define `update_state`.")

    def result(self) -> Tensor:
        """The value for all updates since the last reset. A subclass defines it."""
        raise NotImplementedError(f"{type(self).__name__} must define `result`.")

    @public
    def reset_state(self) -> None:
        """Forgets every batch so far."""
        for variable in self.variables:
            variable.assign(zeros(variable.shape, variable.dtype))

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        hook(self.update_state)(*args, **kwargs)
        return hook(self.result)()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} name={self.name}>"


def _per_sample(
    values: Tensor, sample_weight: TensorLike, reduce: Callable[..., Tensor]
) -> tuple[Tensor, Tensor | None]:
    """Weighted values and their weights, each reduced to at most the batch axis."""

    def down_to(x: Tensor, rank: int) -> Tensor:
        return reduce(x, list(range(rank, rank_of(x)))) if rank_of(x) > rank else x

    if sample_weight is None:
        return down_to(values, 1), None
    values, weights = same_rank(values, as_dtype(sample_weight, values.dtype))
    values = down_to(values, rank_of(weights))
    weights = broadcast(weights, dims_of(values))
    return down_to(values * weights, 1), down_to(weights, 1)


def _sum(values: Tensor, sample_weight: TensorLike) -> Tensor:
    return reduce_sum(_per_sample(values, sample_weight, reduce_sum)[0])


def _sum_and_count(values: Tensor, sample_weight: TensorLike) -> tuple[Tensor, Tensor]:
    values, weights = _per_sample(values, sample_weight, reduce_mean)
    samples = dims_of(values)[0] if rank_of(values) else 1
    count = dim_tensor(samples, values.dtype) if weights is None else reduce_sum(weights)
    return reduce_sum(values), count


class Sum(Metric):
    """The weighted sum of all values."""

    def __init__(self, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(dtype, name)
        self.total = self.add_weight(name="total")

    @public
    def update_state(self, values: TensorLike, sample_weight: TensorLike = None) -> None:
        """Adds a batch."""
        self.total.assign_add(at_any_rank(_sum, as_dtype(values, self.total.dtype), sample_weight))

    @public
    def result(self) -> Tensor:
        """The sum so far."""
        return convert(self.total)


class Mean(Metric):
    """The weighted mean over all samples, which lie along the first axis."""

    def __init__(self, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(dtype, name)
        self.total = self.add_weight(name="total")
        self.count = self.add_weight(name="count")

    @public
    def update_state(self, values: TensorLike, sample_weight: TensorLike = None) -> None:
        """Adds a batch."""
        values = as_dtype(values, self.total.dtype)
        total, count = at_any_rank(_sum_and_count, values, sample_weight)
        self.total.assign_add(total)
        self.count.assign_add(count)

    @public
    def result(self) -> Tensor:
        """The mean so far, or 0 before any sample."""
        dtype = self.total.dtype if self.total.dtype.is_floating else dtype_or_float32(None)
        return divide_no_nan(cast(self.total, dtype), cast(self.count, dtype))


class MeanMetricWrapper(Mean):
    """The mean of `fn(y_true, y_pred, **kwargs)`."""

    def __init__(
        self, fn: Callable[..., Tensor], name: str | None = None, dtype: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(name, dtype)
        self.fn, self._options = fn, kwargs

    @public
    def update_state(  # type: ignore[override]
        self, y_true: TensorLike, y_pred: TensorLike, sample_weight: TensorLike = None
    ) -> None:
        """Adds a batch."""
        super().update_state(at_any_rank(self._values, y_true, y_pred), sample_weight)

    def _values(self, y_true: TensorLike, y_pred: TensorLike) -> Tensor:
        return hook(self.fn)(*self._operands(y_true, y_pred), **self._options)

    def _operands(self, y_true: TensorLike, y_pred: TensorLike) -> tuple[Tensor, Tensor]:
        return as_dtype(y_true, self.total.dtype), as_dtype(y_pred, self.total.dtype)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | self._options
