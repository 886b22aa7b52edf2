"""Machine code for matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace.native.arrays import Array, Buffer
from headrace.native.indices import Index


def multiply(
    k: Any, a: Array, b: Array, dims: Sequence[Any], inner: Any, flip_a: bool, flip_b: bool
) -> Buffer:
    target: Buffer = k.allocate(dims)
    k.spend(target.size * inner)

    def compute(place: Index) -> None:
        *batch, row, column = place[:]
        total = k.code.variable(k.literal(0, a.dtype).splat(place.width))
        with k.code.loop(inner) as step:
            here = place.inside(batch)
            left = k.unbroadcast(here, a.dims[:-2], dims[:-2])[:]
            right = k.unbroadcast(here, b.dims[:-2], dims[:-2])[:]
            x = a.at(here.at([*left, *((step, row) if flip_a else (row, step))]))
            y = b.at(here.at([*right, *((column, step) if flip_b else (step, column))]))
            total.value += x * y
        k.store(target, place, total.value)

    k.each(dims, compute, [a, b])
    return target
