"""Special functions that would be slow, or lose their gradient, as compositions."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.prims.arithmetic import Select
from headrace._src.prims.conversion import conjugated
from headrace._src.prims.pointwise import INEXACT, REALS, pointwise
from headrace._src.prims.transcendental import Exp


def _evaluate_sigmoid(xp: Any, x: Any) -> Any:
    wide = x.astype(np.float32) if x.dtype.itemsize == 2 else x
    return (1 / (1 + xp.exp(-wide))).astype(x.dtype, copy=False)


# Where `exp` overflows the result is exactly 0, and the gradient, which uses only the result, too.
Sigmoid = pointwise(
    "sigmoid", INEXACT, _evaluate_sigmoid, lambda k, x: 1 / (1 + Exp.lanes(k, -x)),
    lambda emit, g, r, x: (g * conjugated(emit, r * (1 - r)),),
    exact=False,
)  # fmt: skip


# Its gradient needs only the result, which the next layer keeps anyway.
def _evaluate_relu(xp: Any, x: Any) -> Any:
    zero = x.dtype.type(0)
    # Which zero wins a tie depends on the dtype. Adding makes it the positive one.
    return xp.maximum(x, zero) + zero if x.dtype.itemsize == 2 else xp.maximum(x, zero)


Relu = pointwise(
    "relu", REALS, _evaluate_relu, lambda k, x: (x <= 0).select(0, x),
    lambda emit, g, r, x: (emit(Select, r > 0, g, emit.constant(0, g.dtype)),),
)  # fmt: skip
