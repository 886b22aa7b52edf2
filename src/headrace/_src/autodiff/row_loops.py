"""A loop over rows that stacks its results: what vectorising falls back on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from headrace._src.autodiff.cotangents import dims_like
from headrace._src.autodiff.steps import cotangent_type
from headrace._src.control import regions
from headrace._src.core.dtypes import DType
from headrace._src.ir.types import INDEX
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import Dim, dim_tensor
from headrace._src.tensor.trace import current


class RowShape(NamedTuple):
    dims: Sequence[Dim]
    dtype: DType

    @staticmethod
    def of_cotangent(primal: Tensor) -> RowShape:
        return RowShape(dims_like(primal), cotangent_type(primal._type).dtype)


def stack_rows(
    one_row: Callable[[Dim], Sequence[Any]], count: Dim, rows: Sequence[RowShape]
) -> list[Any]:
    """Stacks each result of `one_row(place)`. One that is always None stays None."""
    if current.trace is None and count:
        columns = zip(*map(one_row, range(count)), strict=True)
        return [None if c[0] is None else shaping.stack([*map(convert, c)]) for c in columns]
    start = [shaping.zeros([count, *row.dims], row.dtype) for row in rows]
    if current.trace is None:
        return start
    present: list[bool] = []

    def step(place: Tensor, *stacks: Tensor) -> list[Tensor]:
        pairs = list(zip(stacks, one_row(place), strict=True))
        present.extend(row is not None for _, row in pairs)
        written = [
            x if row is None else shaping.with_row(x, place, convert(row)) for x, row in pairs
        ]
        return [place + 1, *written]

    types = [INDEX, *(stack._type for stack in start)]
    _, *stacks = regions.repeat(
        lambda place, *_: place < count, step, [dim_tensor(0), *start], types
    )
    return [stack if is_there else None for stack, is_there in zip(stacks, present, strict=True)]
