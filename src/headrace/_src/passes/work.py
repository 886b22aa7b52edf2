"""Estimates work, to tell whether an accelerator would pay for its launches.

The unit is one element of a simple op, which takes the host about half a nanosecond.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from headrace._src.ir.nodes import Function
from headrace._src.ir.primitive import Primitive
from headrace._src.prims.cells import Write

_TERMS_PER_UNIT = 16  # The host multiplies and adds so many in a product.
_PER_LAUNCH, _PER_OP, _PER_ELEMENT_SENT = 200_000, 4_000, 2
_TYPICAL_SIZE = 32  # Of a dimension that only the run will know, such as a batch's.
Shapes = Sequence[Sequence[int]]


class Estimate(NamedTuple):
    work: int
    overhead: int  # What a device would spend on starting it.

    @property
    def pays(self) -> bool:
        return self.work > self.overhead


def _terms(primitive: Primitive, operands: Shapes, results: Shapes, attrs: Any) -> int:
    """How many products it sums."""
    if primitive.name == "matmul":
        return math.prod(results[0]) * operands[0][-2 if attrs["transpose_a"] else -1]
    if primitive.name.startswith("convolution"):
        x, filters = primitive.input_and_filters  # type: ignore[attr-defined]
        shapes = [*operands[:2], results[0]]
        return math.prod(shapes[3 - x - filters]) * math.prod(shapes[filters][:-1])
    return 0


def of_eager_op(primitive: Primitive, operands: Shapes, results: Shapes, attrs: Any) -> Estimate:
    """Its operands would have to be sent, so only a product can pay."""
    work = _terms(primitive, operands, results, attrs) // _TERMS_PER_UNIT
    sent = sum(map(math.prod, operands)) if work else 0
    return Estimate(work, _PER_LAUNCH + _PER_ELEMENT_SENT * sent)


def of_function(function: Function, open_sizes: Sequence[int]) -> Estimate:
    """For one step of each loop. A tensor's unknown dimensions are taken to be `open_sizes`."""

    def filled(shape: Any) -> list[int]:
        sizes = iter(open_sizes)
        return [next(sizes, _TYPICAL_SIZE) if dim is None else dim for dim in shape or ()]

    work = count = 0
    for op in function.walk():
        numbers = [value for value in (*op.operands, *op.results) if not value.type.dtype.is_handle]
        if op.regions or op.primitive.cost == 0 or not any(value.shape for value in numbers):
            continue
        operands, results = ([filled(v.shape) for v in each] for each in (op.operands, op.results))
        if all(value.shape is not None for value in numbers):
            work += _terms(op.primitive, operands, results, op.attrs) // _TERMS_PER_UNIT
        # A gather or a slice touches only a part of its operand.
        touched = operands if op.primitive is Write or op.primitive.cost is None else results
        work += max(map(math.prod, touched), default=0)
        count += 1
    return Estimate(work, _PER_LAUNCH + _PER_OP * count)
