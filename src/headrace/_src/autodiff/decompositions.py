"""Runs, traces and differentiates the `decompose` rules of primitives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.autodiff.emitter import Emitter
from headrace._src.autodiff.tape import GradientTape
from headrace._src.backends.cpu.program import is_interpreting
from headrace._src.backends.cpu.single_ops import compiled_op
from headrace._src.core import dtypes
from headrace._src.ir.nodes import Function, Op
from headrace._src.ir.types import TensorType
from headrace._src.prims.decomposable import Decomposable
from headrace._src.prims.interfaces import Step
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import value_of
from headrace._src.tensor.box import Tensor, staged
from headrace._src.tensor.trace import Trace, suspended

# With parts of so many elements, one eager call takes as long as compiling a call of a kernel.
_LEAST_FOR_A_KERNEL = 1 << 22


def _apply(
    primitive: Decomposable, operands: Sequence[Tensor], attrs: dict[str, Any]
) -> list[Tensor]:
    results = primitive.decompose(Emitter(), *operands, **attrs)
    return list(results) if primitive.multiple_results else [results]


def evaluate(primitive: Decomposable, arrays: Sequence[np.ndarray], attrs: dict[str, Any]) -> Any:
    types = [TensorType(dtypes.BY_NUMPY[array.dtype], array.shape) for array in arrays]
    is_large = primitive.room_for_parts(types, attrs) >= _LEAST_FOR_A_KERNEL
    if is_large and primitive.has_kernel(types, attrs) and not is_interpreting():
        found = compiled_op(primitive, tuple(types), tuple(attrs.items())).run(arrays)
        return found if primitive.multiple_results else found[0]
    with suspended():
        results = _apply(primitive, [Tensor(a, dtypes.BY_NUMPY[a.dtype]) for a in arrays], attrs)
    found = [x._concrete("an eager value") for x in results]
    return found if primitive.multiple_results else found[0]


def traced(op: Op) -> Function:
    """A function of the op's operands that gives its results."""
    assert isinstance(op.primitive, Decomposable)
    trace = Trace(op.primitive.name, [value.type for value in op.operands])
    with trace.active():
        results = _apply(op.primitive, [*map(staged, trace.function.parameters)], op.attrs)
        trace.function.results = [
            value_of(shaping.as_shape(x, wanted.shape))
            for x, wanted in zip(results, op.results, strict=True)
        ]
    assert not trace.captures, f"`{op.primitive}` decomposes to a large constant"
    return trace.function


def differentiate(primitive: Decomposable, step: Step, upstream: Sequence[Any]) -> list[Any]:
    with GradientTape(watch_accessed_variables=False) as tape:
        tape._warns_of_zeros = False
        # Each gets an identity of its own, as one tensor may be two of the operands.
        operands = [
            x + 0 if wanted else x for x, wanted in zip(step.operands, step.wanted, strict=True)
        ]
        sources = [x for x, wanted in zip(operands, step.wanted, strict=True) if wanted]
        tape.watch(sources)
        results = _apply(primitive, operands, step.attrs)
    pairs = [(x, weight) for x, weight in zip(results, upstream, strict=True) if weight is not None]
    found = iter(tape.gradient([x for x, _ in pairs], sources, [weight for _, weight in pairs]))
    return [next(found) if wanted else None for wanted in step.wanted]
