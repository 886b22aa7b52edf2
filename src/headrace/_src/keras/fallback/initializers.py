"""Keras's initializers: callables that make a tensor of a given shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from headrace._src.core import dtypes
from headrace._src.core.sites import public
from headrace._src.ops.creation import cast, eye
from headrace._src.ops.indexing import where
from headrace._src.ops.linear.decompositions import qr
from headrace._src.ops.linear.diagonals import diag_part
from headrace._src.ops.randomness import stateful, stateless
from headrace._src.ops.shapes import broadcast_to, reshape, transpose
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.shaping import to_dims
from headrace._src.tensor.trace import suspended
from headrace._src.train.configuration import as_dtype, by_name, dtype_or_float32, look_up
from headrace._src.train.plain_initializers import Initializer, Ones, Zeros

# The standard deviation of a unit normal that is cut off at -2 and 2.
_TRUNCATED_STDDEV = 0.87962566103423978


class Constant(Initializer):
    """`value`, broadcast to the shape."""

    def __init__(self, value: TensorLike = 0.0) -> None:
        self.value = value

    @public
    def __call__(self, shape: Any, dtype: Any = None) -> Tensor:
        return broadcast_to(as_dtype(self.value, dtype_or_float32(dtype)), to_dims(shape))


class Identity(Initializer):
    """The identity matrix times `gain`."""

    def __init__(self, gain: float = 1.0) -> None:
        self.gain = gain

    @public
    def __call__(self, shape: Any, dtype: Any = None) -> Tensor:
        dims = to_dims(shape)
        if len(dims) != 2:
            raise ValueError(f"Identity makes matrices, and the shape has rank {len(dims)}.")
        return self.gain * eye(dims[0], dims[1], dtype=dtype_or_float32(dtype))


class _Random(Initializer):
    """As in Keras, one initializer draws the same numbers every time, even with no `seed`."""

    def __init__(self, seed: int | None = None) -> None:
        self.seed = seed
        if seed is None:
            with suspended():
                seed = int(stateful.uniform([], 0, dtypes.int64.max, dtypes.int64))
        self._seeds = [seed, 0]

    def _uniform(self, shape: Any, low: TensorLike, high: TensorLike, dtype: Any) -> Tensor:
        return stateless.stateless_uniform(shape, self._seeds, low, high, dtype_or_float32(dtype))

    def _normal(
        self, shape: Any, mean: TensorLike, stddev: TensorLike, dtype: Any, truncated: bool = False
    ) -> Tensor:
        draw = stateless.stateless_truncated_normal if truncated else stateless.stateless_normal
        return draw(shape, self._seeds, mean, stddev, dtype_or_float32(dtype))


class RandomUniform(_Random):
    """Draws evenly from `[minval, maxval)`."""

    def __init__(
        self, minval: TensorLike = -0.05, maxval: TensorLike = 0.05, seed: int | None = None
    ) -> None:
        super().__init__(seed)
        self.minval, self.maxval = minval, maxval

    @public
    def __call__(self, shape: Any, dtype: Any = None) -> Tensor:
        return self._uniform(shape, self.minval, self.maxval, dtype)


class RandomNormal(_Random):
    """Draws from a normal distribution."""

    def __init__(
        self, mean: TensorLike = 0.0, stddev: TensorLike = 0.05, seed: int | None = None
    ) -> None:
        super().__init__(seed)
        self.mean, self.stddev = mean, stddev

    @public
    def __call__(self, shape: Any, dtype: Any = None) -> Tensor:
        return self._normal(shape, self.mean, self.stddev, dtype)


class TruncatedNormal(RandomNormal):
    """Draws from the part of a normal distribution within two deviations of its mean."""

    @public
    def __call__(self, shape: Any, dtype: Any = None) -> Tensor:
        return self._normal(shape, self.mean, self.stddev, dtype, truncated=True)


def _known_dims(shape: Any) -> list[int]:
    return [int(dim) for dim in to_dims(shape)]


class Orthogonal(_Random):
    """A random matrix with orthonormal rows or columns. All axes but the last count as rows."""

    def __init__(self, gain: float = 1.0, seed: int | None = None) -> None:
        super().__init__(seed)
        self.gain = gain

    @public
    def __call__(self, shape: Any, dtype: Any = None) -> Tensor:
        dims, dtype = _known_dims(shape), dtype_or_float32(dtype)
        if len(dims) < 2:
            raise ValueError(f"Orthogonal needs a shape of rank 2 or more, and got {dims}.")
        rows, columns = math.prod(dims[:-1]), dims[-1]
        tall = [max(rows, columns), min(rows, columns)]
        q, r = qr(self._normal(tall, 0.0, 1.0, dtypes.float32 if dtype.is_half else dtype))
        q = where(diag_part(r) < 0, -q, q)  # So that every orthogonal matrix is equally likely.
        return cast(self.gain * reshape(transpose(q) if rows < columns else q, dims), dtype)


class VarianceScaling(_Random):
    """Draws with variance `scale / n`, where `n` counts a unit's inputs, outputs or their mean."""

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: int | None = None,
        input_axes: Sequence[int] | None = None,
        output_axes: Sequence[int] | None = None,
    ) -> None:
        distribution = distribution.lower()
        if distribution == "normal":
            distribution = "truncated_normal"
        if scale <= 0:
            raise ValueError(f"`scale` must be positive, and is {scale}.")
        if mode not in ("fan_in", "fan_out", "fan_avg"):
            raise ValueError(f"`mode` must be fan_in, fan_out or fan_avg, and is {mode!r}.")
        if distribution not in ("uniform", "truncated_normal", "untruncated_normal"):
            raise ValueError(
                "`distribution` must be uniform, truncated_normal or untruncated_normal, "
                f"and is {distribution!r}."
            )
        if (input_axes is None) != (output_axes is None):
            raise ValueError("Give both of `input_axes` and `output_axes`, or neither.")
        super().__init__(seed)
        self.scale, self.mode, self.distribution = scale, mode, distribution
        self.input_axes, self.output_axes = input_axes, output_axes

    def _fans(self, dims: list[int]) -> tuple[int, int]:
        if self.input_axes is not None and self.output_axes is not None:
            return (
                math.prod(dims[axis] for axis in self.input_axes),
                math.prod(dims[axis] for axis in self.output_axes),
            )
        if len(dims) < 2:
            return math.prod(dims), math.prod(dims)
        window = math.prod(dims[:-2])  # That of a convolution's kernel.
        return dims[-2] * window, dims[-1] * window

    @public
    def __call__(self, shape: Any, dtype: Any = None) -> Tensor:
        dims = _known_dims(shape)
        inputs, outputs = self._fans(dims)
        fan = {"fan_in": inputs, "fan_out": outputs, "fan_avg": (inputs + outputs) / 2}[self.mode]
        stddev = math.sqrt(self.scale / max(1, fan))
        if self.distribution == "uniform":
            limit = math.sqrt(3) * stddev
            return self._uniform(dims, -limit, limit, dtype)
        if self.distribution == "truncated_normal":
            return self._normal(dims, 0.0, stddev / _TRUNCATED_STDDEV, dtype, truncated=True)
        return self._normal(dims, 0.0, stddev, dtype)


class _NamedScaling(VarianceScaling):
    _recipe: ClassVar[tuple[float, str, str]]

    def __init__(
        self,
        seed: int | None = None,
        input_axes: Sequence[int] | None = None,
        output_axes: Sequence[int] | None = None,
    ) -> None:
        super().__init__(*self._recipe, seed, input_axes, output_axes)


class GlorotUniform(_NamedScaling):
    """Uniform, with variance `2 / (inputs + outputs)`."""

    _recipe = 1.0, "fan_avg", "uniform"


class GlorotNormal(_NamedScaling):
    """Truncated normal, with variance `2 / (inputs + outputs)`."""

    _recipe = 1.0, "fan_avg", "truncated_normal"


class HeUniform(_NamedScaling):
    """Uniform, with variance `2 / inputs`."""

    _recipe = 2.0, "fan_in", "uniform"


class HeNormal(_NamedScaling):
    """Truncated normal, with variance `2 / inputs`."""

    _recipe = 2.0, "fan_in", "truncated_normal"


class LecunUniform(_NamedScaling):
    """Uniform, with variance `1 / inputs`."""

    _recipe = 1.0, "fan_in", "uniform"


class LecunNormal(_NamedScaling):
    """Truncated normal, with variance `1 / inputs`."""

    _recipe = 1.0, "fan_in", "truncated_normal"


_BY_NAME = by_name(
    [
        *(Zeros, Ones, Constant, Identity, RandomUniform, RandomNormal, TruncatedNormal),
        *(Orthogonal, VarianceScaling, GlorotUniform, GlorotNormal, HeUniform, HeNormal),
        *(LecunUniform, LecunNormal),
    ]
)


def get(identifier: Any) -> Any:
    """The initializer that a name, such as `"he_normal"`, a class or a callable stands for."""
    found = look_up(identifier, _BY_NAME, "initializer")
    return found() if isinstance(found, type) else found
