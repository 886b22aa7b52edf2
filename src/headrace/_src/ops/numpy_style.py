"""Ops that follow NumPy's rules for dtypes, where the others refuse to mix them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.sites import public
from headrace._src.ops import elementwise
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert


def finfo(dtype: Any) -> Any:
    """The limits of a float dtype, as `numpy.finfo` gives them."""
    return ml_dtypes.finfo(dtypes.as_dtype(dtype).numpy)


def _promoted(values: Sequence[TensorLike]) -> list[Tensor]:
    """Values in their common dtype, in which Python's numbers follow the tensors."""
    items = [x if type(x) in (bool, int, float, complex) else convert(x) for x in values]
    common = np.result_type(*(x.dtype.numpy if isinstance(x, Tensor) else x for x in items))
    dtype = dtypes.as_dtype(common)
    return [cast(x, dtype) if isinstance(x, Tensor) else convert(x, dtype) for x in items]


@public
def select(
    condlist: Sequence[TensorLike], choicelist: Sequence[TensorLike], default: TensorLike = 0
) -> Tensor:
    """For each element, the choice of the first condition that holds, or else `default`."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("`condlist` and `choicelist` must be equally long, and not empty.")
    *choices, result = _promoted([*choicelist, default])
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = elementwise.select(cast(convert(condition), dtypes.bool_), choice, result)
    return result
