"""The special functions that have no machine code: SciPy computes each for a whole tensor."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from headrace._src.autodiff.overrides import with_gradient
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import select
from headrace._src.ops.transcendental import cos, exp, log, sin
from headrace._src.ops.versions import UNARY
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.notes import noted

Slope = Callable[[Tensor, Tensor], Tensor]  # The derivative, from the argument and the result.


def _op(name: str, what: str, compute: Callable[..., Any], slope: Slope) -> Callable[..., Tensor]:
    def on_array(x: np.ndarray) -> list[np.ndarray]:
        return [np.asarray(compute(x.astype(np.float64))).astype(x.dtype)]

    @noted(name)
    @with_gradient(lambda upstream, result, x: [upstream * slope(x, result)])
    def apply(x: Tensor) -> Tensor:
        return host_call(on_array, [x], [x._type])[0]

    def op(x: TensorLike, name: str | None = None) -> Tensor:
        values = convert(x)
        values._type.require("f", op.__name__)
        return apply(values)

    op.__name__ = op.__qualname__ = name
    op.__doc__ = f"Returns {what}."
    return public(ragged=UNARY)(op)


def _over(a: Tensor, b: Tensor, limit: float) -> Tensor:
    """`a / b`, with its limit where both are 0."""
    return select(b == 0, limit, a / select(b == 0, 1, b))


def _bessel(name: str, kind: str, slope: Slope) -> Callable[..., Tensor]:
    what = f"the {kind}, of order {name[1]}" + ", times `exp(x)`" * name.endswith("e")
    return _op(f"bessel_{name}", what, getattr(special, name), slope)


_FIRST, _SECOND = (f"Bessel function of the {kind} kind" for kind in ("first", "second"))
_MODIFIED = f"modified {_SECOND}"
bessel_j0: Any = _bessel("j0", _FIRST, lambda x, y: -bessel_j1(x))
bessel_j1: Any = _bessel("j1", _FIRST, lambda x, y: bessel_j0(x) - _over(y, x, 0.5))
bessel_y0: Any = _bessel("y0", _SECOND, lambda x, y: -bessel_y1(x))
bessel_y1: Any = _bessel("y1", _SECOND, lambda x, y: bessel_y0(x) - y / x)
bessel_k0: Any = _bessel("k0", _MODIFIED, lambda x, y: -bessel_k1(x))
bessel_k1: Any = _bessel("k1", _MODIFIED, lambda x, y: -bessel_k0(x) - y / x)
bessel_k0e: Any = _bessel("k0e", _MODIFIED, lambda x, y: y - bessel_k1e(x))
bessel_k1e: Any = _bessel("k1e", _MODIFIED, lambda x, y: y - y / x - bessel_k0e(x))

dawsn = _op("dawsn", "Dawson's integral", special.dawsn, lambda x, y: 1 - 2 * x * y)
expint = _op("expint", "the exponential integral Ei", special.expi, lambda x, y: exp(x) / x)
spence = _op("spence", "Spence's integral", special.spence, lambda x, y: _over(log(x), 1 - x, -1))
fresnel_sin = _op(
    "fresnel_sin",
    "the integral of `sin(pi * t**2 / 2)` from 0 to `x`",
    lambda x: special.fresnel(x)[0],
    lambda x, y: sin(math.pi / 2 * x * x),
)
fresnel_cos = _op(
    "fresnel_cos",
    "the integral of `cos(pi * t**2 / 2)` from 0 to `x`",
    lambda x: special.fresnel(x)[1],
    lambda x, y: cos(math.pi / 2 * x * x),
)
