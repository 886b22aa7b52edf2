"""Applies a primitive of `prims/filling.py`."""

from __future__ import annotations

from headrace._src.prims.filling import Filling
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.shaping import Dim, dim_tensor


def filled(primitive: Filling, *operands: Tensor | Dim, work: Dim) -> list[Tensor]:
    """`work` is about how many steps the kernel takes."""
    given = [x if isinstance(x, Tensor) else dim_tensor(x) for x in (*operands, work)]
    return bind(primitive, *given)
