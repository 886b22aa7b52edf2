"""A model's step, traced apart from the loop that repeats it, as Keras's users expect."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from headrace._src.core import profiling
from headrace._src.data.engine.structure import Structure
from headrace._src.function.arguments import Arguments, abstract_tensor
from headrace._src.function.tracing import Traced, record, record_with_variables
from headrace._src.ir.nodes import Effect
from headrace._src.ir.types import TensorType
from headrace._src.keras import building
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.trace import Trace

Types = tuple[TensorType, ...]


class Step(NamedTuple):
    """Both take a batch's tensors. `first` is there if the first step does more than the others."""

    steady: Traced
    first: Traced | None


def trace_step(
    step: Callable[[Any], Any], structure: Structure, types: Types, builds_with: Types
) -> Step:
    """Traces `step` for batches of `types`. Layers that are not yet built see `builds_with`."""

    def body(*tensors: Tensor) -> Any:
        with building.tracing_a_step():
            return step(structure.build(tensors))

    def trace(order: Iterator[Types]) -> Step:
        return Step(
            *record_with_variables(
                lambda: Trace(step.__name__, next(order)),
                lambda trace: record(trace, body, arguments, False),
            )
        )

    arguments = Arguments([abstract_tensor(type_.dtype, type_.shape) for type_ in types])
    with profiling.compiling():
        steady, first = trace(itertools.chain([builds_with], itertools.repeat(types)))
        if tuple(steady.argument_types) != types:  # It made no Variables, so it was traced once.
            steady, first = trace(itertools.repeat(types)).steady, steady
    if first is not None and builds_with != types and not any(x.is_pending for x in first.births):
        # Their shapes differ, and so do their other ops.
        first = None if _effects(first) == _effects(steady) else first
    return Step(steady, first)


def _effects(traced: Traced) -> list[Any]:
    lasting_ops = (op for op in traced.function.walk() if op.effects & Effect.WRITES)
    return [op.primitive for op in lasting_ops if not op.regions]
