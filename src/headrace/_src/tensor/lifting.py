"""Computes a staged value ahead of the program, so that it can start a lasting Variable."""

from __future__ import annotations

from typing import cast

import numpy as np

from headrace._src.backends.cpu.single_ops import run_kernel
from headrace._src.ir.interpreter import Interpreter
from headrace._src.ir.nodes import Effect, Op, Region, Value
from headrace._src.ir.primitive import Primitive
from headrace._src.prims.cells import Read, Write
from headrace._src.prims.layout import AsShape
from headrace._src.tensor.trace import Trace


def lift(trace: Trace, value: Value, may_reorder_draws: bool) -> np.ndarray | None:
    """The value now, or None if it depends on an argument or on what the program has yet to do.

    A random draw that it uses is made now, and so leaves the program. That puts it ahead of the
    draws traced before it, which is allowed only with `may_reorder_draws`.
    """
    traces = [trace]
    while traces[-1].parent is not None:
        traces.append(traces[-1].parent)
    program = [op for t in reversed(traces) for region in t.regions for op in region.ops]
    sources = _Sources()
    if not sources.include(value):
        return None
    draws = [op for op in program if _advances_a_stream(op, sources.ops)]
    if not all(sources.include(operand) for op in draws for operand in op.operands):
        return None
    streams = {id(op.operands[0].concrete) for op in draws}
    sources.ops.update(draws)
    ops = [op for op in program if op in sources.ops]
    reads = [op for op in ops if op.primitive is Read]
    for read in reads:
        cells = read.operands[0].concrete
        if not (may_reorder_draws and id(cells) in streams):
            if sources.may_have_changed(read, program[: program.index(read)]):
                return None
    lifted = Region()
    lifted.parameters, lifted.ops = list(sources.arrays), ops
    lifted.results = [value, *(read.results[0] for read in reads)]
    result, *states = Interpreter(run_kernel).run(lifted, list(sources.arrays.values()))
    for read, state in zip(reads, states, strict=True):
        if id(read.operands[0].concrete) in streams:
            _freeze(traces, read, state)
    for op in draws:
        for region in (region for t in traces for region in t.regions if op in region.ops):
            region.ops.remove(op)
    return result


class _Sources:
    """The ops and the known arrays that some values are computed from."""

    def __init__(self) -> None:
        self.ops: set[Op] = set()
        self.arrays: dict[Value, np.ndarray] = {}

    def include(self, value: Value) -> bool:
        pending = [value]
        while pending:
            value = pending.pop()
            op = value.op
            if value.concrete is not None:
                self.arrays[value] = value.concrete
            elif op is None or (op.effects & ~Effect.RAISES and op.primitive is not Read):
                return False
            elif op not in self.ops:
                self.ops.add(op)
                pending += op.inputs()
        return True

    def may_have_changed(self, read: Op, earlier: list[Op]) -> bool:
        """Whether an op that stays in the program may write the cell before `read`."""
        cells = read.operands[0]
        for outer in earlier:
            for op in outer.walk():
                if op.primitive is Write and op not in self.ops:
                    target = op.operands[0]
                    if target.type.dtype is cells.type.dtype and (
                        target.concrete is None or target.concrete is cells.concrete
                    ):
                        return True
        return False


def _advances_a_stream(op: Op, needed: set[Op]) -> bool:
    """Whether a write belongs to the public op that made a needed read of the same cell."""
    if op.primitive is not Write:
        return False
    return any(
        read.primitive is Read
        and read.site == op.site
        and read.operands[0] is op.operands[0]
        and _is_computed_from(op.operands[1], read)
        for read in needed
    )


def _is_computed_from(value: Value, read: Op) -> bool:
    op = value.op
    return op is not None and (op is read or any(_is_computed_from(v, read) for v in op.operands))


def _freeze(traces: list[Trace], read: Op, state: np.ndarray) -> None:
    """Makes a read give `state`, so that the program's other uses of the draw agree with it."""
    result = read.results[0]
    trace = next(trace for trace in traces if result.region in trace.regions)
    read.primitive, read.attrs = cast(Primitive, AsShape), {"shape": result.shape}
    read.operands = [trace.value_of(state, result.type.dtype)]
