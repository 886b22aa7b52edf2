"""The gradient of a recursive call: a recursive function that runs each level again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from headrace._src.autodiff import residuals
from headrace._src.autodiff.cotangents import Cotangent
from headrace._src.autodiff.steps import (
    Step,
    cotangent_type,
    has_cotangent,
    is_variable,
    key_of,
    steps_of,
)
from headrace._src.control.regions import active_trace
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import explained
from headrace._src.ir.clone import clone_into
from headrace._src.ir.nodes import Effect, Function, Op, Value
from headrace._src.ir.types import TensorType
from headrace._src.prims.cells import NewCells, Read
from headrace._src.prims.control import Call
from headrace._src.tensor.binding import bind, value_of
from headrace._src.tensor.box import Tensor, staged
from headrace._src.tensor.trace import Trace

if TYPE_CHECKING:
    from headrace._src.autodiff.backward import Backward


def differentiate(
    backward: Backward, step: Step, upstream: Sequence[Cotangent | None]
) -> list[Any]:
    op: Op = step.op
    callee: Function = op.attrs["callee"]
    if callee not in backward.memory.reversals:
        _require_repeatable(op, callee, set())
        _trace_reversal(backward, callee, op.attrs["types"])
    seeds = [
        (cotangent or Cotangent()).as_carried(result)
        for cotangent, result in zip(upstream, step.results, strict=True)
        if has_cotangent(result.dtype)
    ]
    reversal, types = backward.memory.reversals[callee], _cotangent_types(callee.parameters)
    arguments = [_as_it_was(backward, op, value) for value in op.operands]
    found = iter(bind(Call, *arguments, *seeds, callee=reversal, types=types))
    return [next(found) if has_cotangent(x.dtype) else None for x in step.operands]


def _cotangent_types(values: Sequence[Value]) -> tuple[TensorType, ...]:
    return tuple(cotangent_type(v.type) for v in values if has_cotangent(v.type.dtype))


def _as_it_was(backward: Backward, op: Op, value: Value) -> Tensor:
    """An argument. A Variable is copied, as it may be assigned before the level runs again."""
    if not is_variable(value.type):
        return staged(value)
    copies = backward.memory.copies
    if (op, value) not in copies:
        with residuals.before(op):
            held = bind(Read, staged(value), field=0)
            copies[op, value] = bind(NewCells, held, dtype=value.type.dtype)
    return residuals.standing_for(copies[op, value], staged(value))


def _require_repeatable(call: Op, callee: Function, seen: set[Function]) -> None:
    seen.add(callee)
    trace: Trace | None = active_trace()
    while trace is not None and trace.function is not callee:
        trace = trace.parent
    if trace is not None:
        what = f"A tape inside `{callee.name}` cannot follow that function's calls to itself."
        raise StagingError(explained(what, "Open the tape outside it.", site=call.site))
    for op in callee.walk():
        if op.primitive is Call:
            if op.attrs["callee"] not in seen:
                _require_repeatable(op, op.attrs["callee"], seen)
        elif op.primitive.effects_of(op) & (Effect.WRITES | Effect.HOST):
            raise StagingError(
                explained(
                    f"The gradient of the recursive function `{callee.name}` would repeat this:",
                    "Move it out of the function, or write the recursion as a loop.",
                    site=op.site,
                )
            )


def _trace_reversal(backward: Backward, callee: Function, results: Sequence[TensorType]) -> None:
    """It takes the callee's arguments and its results' cotangents, and gives the arguments'."""
    seed_types = [cotangent_type(type_) for type_ in results if has_cotangent(type_.dtype)]
    trace = Trace(f"{callee.name}_gradient", [*(p.type for p in callee.parameters), *seed_types])
    function = backward.memory.reversals[callee] = trace.function
    count = len(callee.parameters)
    arguments, seeds = function.parameters[:count], function.parameters[count:]
    inputs = [value for value in arguments if has_cotangent(value.type.dtype)]
    with trace.active():
        outputs = clone_into(function, callee, arguments, {})
        walk = type(backward)(backward.memory)
        steps = steps_of(function)
        outputs = [value for value in outputs if has_cotangent(value.type.dtype)]
        for output, seed in zip(outputs, seeds, strict=True):
            walk.add(key_of(output), staged(seed))
        walk.run(steps, set(map(key_of, inputs)))
        found = [walk.cotangents.get(key_of(value), Cotangent()) for value in inputs]
        function.results = [
            value_of(cotangent.as_carried(staged(value)))
            for cotangent, value in zip(found, inputs, strict=True)
        ]
    assert not trace.captures, "gradient rules use only their step's values and small constants"
