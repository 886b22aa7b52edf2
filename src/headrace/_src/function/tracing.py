"""Tracing: running Python on stand-ins, to get an IR function that can be run or inlined."""

from __future__ import annotations

import functools
import gc
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.backends.cpu.program import Program
from headrace._src.control.deferred_errors import to_the_end
from headrace._src.core import profiling
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import explained
from headrace._src.function.arguments import Arguments, StandIns
from headrace._src.function.placement import PlacedProgram
from headrace._src.function.results import Collector, Results
from headrace._src.ir.nodes import Effect, Function, Value
from headrace._src.ir.types import TensorType
from headrace._src.pylang import container_aliases
from headrace._src.pylang.conversion import converted
from headrace._src.pylang.dynamic_shapes import note_result, with_second_try
from headrace._src.pylang.escape_analysis import outlives_trace
from headrace._src.pylang.ledger import ledger, note_birth
from headrace._src.pylang.mutation_log import ChangesCapture
from headrace._src.pylang.places import Place
from headrace._src.pylang.stale_reads import Reads
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import replay, value_of
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.trace import Trace, current
from headrace._src.tensor.variable import Variable
from headrace._src.tensor.variable_creation import Birth


class Traced:
    """A traced function. The IR function's parameters are its arguments' tensors, then `captures`.

    `variables` are the captured Variables that it reads.
    """

    def __init__(self, trace: Trace, results: Results, stand_ins: StandIns) -> None:
        self.function: Function = trace.function
        self.captures = [Tensor(payload, dtype) for payload, dtype in trace.captures]
        self.named_handles = trace.named_handles
        self.results = results
        self.reads: Reads | None = None
        self.births = trace.births
        self.makes_lasting_variables = bool(trace.births) and not trace.makes_local_variables
        places = {id(node): place for place, node in enumerate(stand_ins.nodes)}
        self.variables = [
            variable
            for key, variable in trace.variables.items()
            if key not in places and not variable._is_staged_in(trace)
        ]
        self._arguments_read = [places[key] for key in trace.variables if key in places]
        self.knows_variables_by_identity = any(
            node._identity_was_used for node in stand_ins.nodes if isinstance(node, Variable)
        )
        for node in stand_ins.nodes:
            if isinstance(node, Variable):
                node._retire()

    @property
    def argument_types(self) -> list[TensorType]:
        return [p.type for p in self.function.parameters[: self.function.argument_count]]

    @property
    def captures_staged_values(self) -> bool:
        """Whether it uses values of an outer trace, and so can only be inlined there."""
        return any(isinstance(capture._value, Value) for capture in self.captures)

    @functools.cached_property
    def program(self) -> Program:
        return PlacedProgram(self.function)

    @functools.cached_property
    def captured_arrays(self) -> list[np.ndarray]:
        return [capture._concrete("an eager value") for capture in self.captures]

    def run(self, tensors: Sequence[Tensor], once: bool = False) -> list[Tensor]:
        """Runs the compiled function on eager tensors, unseen by any tape."""
        session = profiling.session
        if session is None:
            program, arrays = self.program, [x._stored("an eager value") for x in tensors]
        else:
            program = session.program_for(self.program)
            arrays = [x._concrete("an eager value") for x in tensors]
        run: Any = program.run_once if once else program.run
        outputs = run([*arrays, *self.captured_arrays])
        return [
            Tensor(a, v.type.dtype) for a, v in zip(outputs, self.function.results, strict=True)
        ]

    def replay(self, tensors: Sequence[Tensor], captures: Sequence[Tensor] | None = None) -> Any:
        """Records the function's ops in the current trace, and gives the list of its outputs."""
        given = [*tensors, *(self.captures if captures is None else captures)]
        fitted = [
            shaping.as_shape(Tensor(tensor._value, tensor._dtype), parameter.shape)
            for tensor, parameter in zip(given, self.function.parameters, strict=True)
        ]
        return [output.__copy__() for output in replay(self.function, fitted)]

    def note_use(self) -> None:
        """Tells the current trace and the open tapes of what the function reads."""
        for variable in self.variables:
            variable._note_read()
        if current.trace is not None:
            current.trace.named_handles |= self.named_handles
            if self.reads is not None:
                self.reads.pass_on()

    def call(self, arguments: Arguments) -> Any:
        """The function's result: inlined while tracing, and computed otherwise."""
        if current.trace is not None or current.recorders:
            self.note_use()
            for place in self._arguments_read:
                arguments.nodes[place]._note_read()
        if current.trace is not None:
            outputs = self.replay(arguments.tensors)
        elif current.recorders:
            outputs = current.recorders[-1].call_compiled(self, arguments.tensors)
        else:
            outputs = self.run(arguments.tensors)
        return self.results.build(outputs, arguments)

    def inline(self, *args: Any) -> Any:
        """Calls it on values of the structure and types that it was traced for."""
        return self.call(Arguments(args))


def record(
    trace: Trace, body: Callable[..., Any], arguments: Arguments, sees_changes: bool
) -> Traced:
    """Runs `body` in `trace`. With `sees_changes`, what it does to its arguments is kept."""
    with trace.active():
        stand_ins = StandIns(arguments, trace.function.parameters[:])
        try:
            results = _record_results(trace, body, stand_ins, sees_changes)
            reads = Reads(ledger().reads, ledger().stores)
        except BaseException:
            for box, before, _ in trace.assigned_boxes:
                _restore(box(), before)
            raise
    traced = Traced(trace, results, stand_ins)
    traced.reads = reads if reads.by_key else None
    _refuse_assigned_captures(trace)
    return traced


def _record_results(
    trace: Trace, body: Callable[..., Any], stand_ins: StandIns, sees_changes: bool
) -> Results:
    collector = Collector(stand_ins if sees_changes else None)
    given = {id(note_birth(node)) for node in stand_ins.nodes}
    ledger().roots = [body, stand_ins.values]
    result = to_the_end(lambda: body(*stand_ins.values))
    note_result(result)
    results = collector.collect(result)
    for finish in ledger().at_end:
        finish()
    container_aliases.report_stale(
        lambda x: id(x) in given or (not isinstance(x, Tensor) and outlives_trace(Place(x)))
    )
    trace.function.results = [value_of(output) for output in collector.outputs]
    return results


def _restore(box: Tensor | None, value: Any) -> None:
    if box is not None:
        box._value = value


def _refuse_assigned_captures(trace: Trace) -> None:
    """A box that outlives the trace and had an outside value is not the function's own."""
    if any(box() is not None for box, _, _ in trace.assigned_boxes):
        gc.collect()
    sites = [site for box, _, site in trace.assigned_boxes if box() is not None]
    for box, before, _ in trace.assigned_boxes:
        _restore(box(), before)
    if sites:
        raise ChangesCapture(
            explained(
                "A compiled function cannot change a tensor or a TensorArray from outside it.",
                "It would change once, not on each call. Pass it as an argument,",
                "or keep it in a `tf.Variable`.",
                site=sites[0],
            )
        )


def record_with_variables(
    new_trace: Callable[[], Trace], run: Callable[[Trace], Traced]
) -> tuple[Traced, Traced | None]:
    """The trace for every call, and if it differs, the one for the first call.

    Python that makes Variables is traced twice. Those that it makes only the first time last;
    those that it makes again are local, and each run gets its own.
    """
    trace = new_trace()
    first = with_second_try(run, trace, new_trace)
    if not first.births or trace.makes_local_variables:
        return first, None
    if trace.parent is not None:
        trace.parent.births += first.births
    trace = new_trace()
    trace.makes_local_variables = True
    steady = with_second_try(run, trace, new_trace)
    del trace
    kept = _first_kept(steady.births)
    if kept is not None and steady.results.changed_nodes:
        return first, None  # It puts them in its argument, so the next call has another signature.
    if kept is not None:
        raise StagingError(
            explained(
                "A compiled function cannot keep a new Variable on every call.",
                "Make it outside the function, or only once:",
                "  if self.total is None:",
                "      self.total = tf.Variable(...)",
                site=kept.site,
            )
        )
    if not any(birth.assigned_flag is not None for birth in first.births):
        is_same = _live_ops(first.function) == _live_ops(steady.function)
        if is_same or steady.births or all(birth.is_repeated for birth in first.births):
            return steady, None
    repeated = [birth for birth in steady.births if birth.is_repeated]
    if repeated:
        raise StagingError(
            explained(
                "A Variable cannot be made anew in a compiled loop of a function that also makes",
                "Variables from its arguments. Make it before the loop, and `assign` to it here.",
                site=repeated[0].site,
            )
        )
    return steady, first


def _live_ops(function: Function) -> list[Any]:
    """What a function does, apart from computing values that nothing uses."""
    needed, live = set(function.results), []
    for op in reversed(function.ops):
        if op.effects & ~(Effect.READS | Effect.RAISES) or not needed.isdisjoint(op.results):
            needed.update(op.inputs())
            if op.site.line:
                live += [(each.primitive, each.site) for each in op.walk()]
    return live


def _first_kept(births: Sequence[Birth]) -> Birth | None:
    """The first whose Variable Python still holds."""
    if any(birth.variable() is not None for birth in births):
        gc.collect()
    return next((birth for birth in births if birth.variable() is not None), None)


def trace_function(fn: Callable[..., Any], args: Sequence[Any], name: str | None = None) -> Traced:
    """Converts and traces `fn(*args)`, to be run any number of times.

    `args` hold specs, or tensors and Composites that serve as examples. The function may use
    staged values of the current trace, which become its captures.
    """
    arguments, body = Arguments(args), converted(fn)

    def new_trace() -> Trace:
        trace = Trace(name or str(getattr(fn, "__name__", "function")), arguments.types)
        trace.is_repeated = True
        return trace

    return record_with_variables(new_trace, lambda trace: record(trace, body, arguments, False))[0]
