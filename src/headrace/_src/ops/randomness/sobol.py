"""Sobol's low-discrepancy sequence."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.errors import InvalidArgumentError
from headrace._src.core.sites import public
from headrace._src.ir.types import TensorType
from headrace._src.ops.randomness.distributions import float_dtype
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.conversion import cast
from headrace._src.tensor.notes import noted

_MOST_DIMENSIONS = 21200
_BITS = 31


def _points(*numbers: np.ndarray) -> list[np.ndarray]:
    from scipy.stats import qmc

    count, dim, skip = map(int, numbers)
    if not (0 < dim <= _MOST_DIMENSIONS and count > 0 and 0 <= skip < 2**_BITS - 1 - count):
        raise InvalidArgumentError(
            f"`dim` must be in [1, {_MOST_DIMENSIONS}], `num_results` positive, and `skip` not "
            f"negative, within the first 2**{_BITS} points. They are {dim}, {count} and {skip}."
        )
    return [qmc.Sobol(dim, scramble=False, bits=_BITS).fast_forward(skip + 1).random(count)]


@noted("sobol")
def _sampled(*numbers: Tensor) -> Tensor:
    return host_call(_points, numbers, [TensorType(dtypes.float64, (None, None))])[0]


@public
def sobol_sample(
    dim: TensorLike,
    num_results: TensorLike,
    skip: TensorLike = 0,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """`[num_results, dim]` points of Sobol's sequence, after the origin and `skip` more."""
    dims = [shaping.to_dim(num_results), shaping.to_dim(dim)]
    numbers = [shaping.dim_tensor(x) for x in (*dims, shaping.to_dim(skip))]
    return cast(shaping.reshape(_sampled(*numbers), dims), float_dtype(dtype))
