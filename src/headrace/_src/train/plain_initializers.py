"""`tf.*_initializer`, which differ a little from Keras's initializers of the same names."""

from __future__ import annotations

from typing import Any

from headrace._src.core.sites import public
from headrace._src.ops.creation import constant, ones, zeros
from headrace._src.ops.randomness import stateful, stateless
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.train.configuration import Configurable, dtype_or_float32


class Initializer(Configurable):
    """The base class of initializers. A subclass defines `__call__(shape, dtype=None)`."""

    def __call__(self, shape: Any, dtype: Any = None) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define `__call__(shape, dtype)`.")


class Zeros(Initializer):
    """All zeros."""

    @public
    def __call__(self, shape: Any, dtype: Any = None) -> Tensor:
        return zeros(shape, dtype_or_float32(dtype))


class Ones(Initializer):
    """All ones."""

    @public
    def __call__(self, shape: Any, dtype: Any = None) -> Tensor:
        return ones(shape, dtype_or_float32(dtype))


zeros_initializer, ones_initializer = Zeros, Ones


class constant_initializer(Initializer):
    """A scalar repeated, or a list of exactly enough values reshaped."""

    def __init__(self, value: TensorLike = 0, support_partition: bool = False) -> None:
        self.value = value

    @public
    def __call__(self, shape: Any, dtype: Any = None) -> Tensor:
        return constant(self.value, dtype, shape)


class random_uniform_initializer(Initializer):
    """Draws evenly from `[minval, maxval)`: afresh each time, unless it has a `seed`."""

    def __init__(
        self, minval: TensorLike = -0.05, maxval: TensorLike = 0.05, seed: int | None = None
    ) -> None:
        self.minval, self.maxval, self.seed = minval, maxval, seed

    @public
    def __call__(self, shape: Any, dtype: Any = None) -> Tensor:
        arguments = self.minval, self.maxval, dtype_or_float32(dtype)
        if self.seed is None:
            return stateful.uniform(shape, *arguments)
        return stateless.stateless_uniform(shape, [self.seed, 0], *arguments)


class random_normal_initializer(Initializer):
    """Draws from a normal distribution: afresh each time, unless it has a `seed`."""

    def __init__(
        self, mean: TensorLike = 0.0, stddev: TensorLike = 0.05, seed: int | None = None
    ) -> None:
        self.mean, self.stddev, self.seed = mean, stddev, seed

    @public
    def __call__(self, shape: Any, dtype: Any = None) -> Tensor:
        arguments = self.mean, self.stddev, dtype_or_float32(dtype)
        if self.seed is None:
            return stateful.normal(shape, *arguments)
        return stateless.stateless_normal(shape, [self.seed, 0], *arguments)
