"""Initializers that are given their dtype when they are made, and draw afresh at each call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.ops.creation import constant, ones, zeros
from headrace._src.ops.randomness import stateful
from headrace._src.tensor.box import Tensor, TensorLike


class _Initializer:
    def __init__(self, make: Callable[[Any, Any], Tensor], dtype: Any) -> None:
        self._make, self.dtype = make, dtypes.as_dtype(dtype)

    def __call__(self, shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
        return self._make(shape, self.dtype if dtype is None else dtype)


class zeros_initializer(_Initializer):
    """All zeros."""

    def __init__(self, dtype: Any = dtypes.float32) -> None:
        super().__init__(zeros, dtype)


class ones_initializer(_Initializer):
    """All ones."""

    def __init__(self, dtype: Any = dtypes.float32) -> None:
        super().__init__(ones, dtype)


class constant_initializer(_Initializer):
    """A scalar repeated, or a list of exactly enough values reshaped."""

    def __init__(self, value: TensorLike = 0, dtype: Any = dtypes.float32) -> None:
        super().__init__(lambda shape, dtype: constant(value, dtype, shape), dtype)


def _drawing(draw: Callable[..., Tensor], a: Any, b: Any, seed: Any) -> Callable[..., Tensor]:
    return lambda shape, dtype: draw(shape, a, b, dtype, seed)


class random_uniform_initializer(_Initializer):
    """Draws evenly from `[minval, maxval)`, by default up to 1."""

    def __init__(
        self, minval: Any = 0.0, maxval: Any = None, seed: Any = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__(_drawing(stateful.uniform, minval, maxval, seed), dtype)


class random_normal_initializer(_Initializer):
    """Draws from a normal distribution."""

    def __init__(
        self, mean: Any = 0.0, stddev: Any = 1.0, seed: Any = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__(_drawing(stateful.normal, mean, stddev, seed), dtype)


class truncated_normal_initializer(_Initializer):
    """Draws from the part of a normal distribution within two deviations of its mean."""

    def __init__(
        self, mean: Any = 0.0, stddev: Any = 1.0, seed: Any = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__(_drawing(stateful.truncated_normal, mean, stddev, seed), dtype)
