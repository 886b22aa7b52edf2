"""Turns stages into a dataset value: a table of two IR functions, and the values that they use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.backends.cpu.pipeline_vtable import Table
from headrace._src.control.branches import branch
from headrace._src.core import dtypes
from headrace._src.data.engine.collectable import Fields
from headrace._src.data.engine.stage import Stage, State
from headrace._src.data.parallel import element_cost
from headrace._src.data.parallel.thread_plan import ThreadPlan
from headrace._src.data.rewrites.deferred_rows import deferred
from headrace._src.data.rewrites.packed_columns import packed
from headrace._src.ir import types
from headrace._src.ir.clone import clone_into
from headrace._src.ir.nodes import Function, Value
from headrace._src.ir.types import INDEX, TensorType
from headrace._src.prims.cells import NewCells
from headrace._src.prims.layout import Blank
from headrace._src.prims.pipelines import HEADER, Erase, Peek
from headrace._src.pylang.mutation_log import Scope
from headrace._src.runtime import pushback
from headrace._src.tensor import random_keys, shaping
from headrace._src.tensor.binding import bind, value_of
from headrace._src.tensor.box import Tensor, staged
from headrace._src.tensor.placeholders import blank
from headrace._src.tensor.trace import Trace, current, suspended

_FIRST_CAPTURE = len(HEADER) + 1  # After the cardinality.
FIRST_CELL = pushback.FIELD + 1  # After the dataset and the push-back buffer.
_Captures = dict[tuple[int, TensorType], Tensor]
_UNREAD = TensorType(types.PYTHON)
_UNSET = TensorType(types.handle(types.CELLS))


class Closure:
    def __init__(self, stage: Stage, make_plan: Callable[[], ThreadPlan] | None = None) -> None:
        """`make_plan`, for a stage that feeds workers, is called once the stage has been traced."""
        self._stage = stage
        captures: _Captures = {}
        starting = Trace(type(stage).__name__)
        with starting.active():
            state = packed(deferred(stage)).started()
            starting.function.results = [value_of(cell.first_value()) for _, cell in state.cells()]
        cell_types = [cell.type for _, cell in state.cells()]
        advancing = self._trace_next(state, cell_types)
        fields = [_fields_for(trace, captures) for trace in (starting, advancing)]
        captured = [type_ for _, type_ in captures]
        box = TensorType(types.handle(types.BOX, [*HEADER, INDEX, *captured]))
        record = TensorType(types.handle(types.CELLS, [*HEADER, box, _UNREAD, *cell_types]))
        payloads = [x._value for x in captures.values()]
        self._payloads = Fields(dict(enumerate(payloads)))
        self._dtypes = [x.dtype for x in captures.values()]
        self._draws = any(map(random_keys.is_stream, payloads))
        self.table = Table(
            _start_function(starting.function, fields[0], box, record),
            _next_function(advancing.function, fields[1], record),
            stage.structure.types,
            [name for name, _ in state.cells()],
            constants=Fields(
                {
                    field: payload
                    for field, payload in enumerate(payloads, _FIRST_CAPTURE)
                    if type(payload) is np.ndarray and not random_keys.is_stream(payload)
                }
            ),
            work=element_cost.of_stage(stage),
            plan=make_plan() if make_plan else None,
        )

    @property
    def must_be_staged(self) -> bool:
        """Whether a trace must see its random streams, which a stage around it replaces."""
        return self._draws and current.trace is not None

    def _trace_next(self, state: State, cell_types: Sequence[TensorType]) -> Trace:
        # The dataset's type is not known until `next` has shown what it captures.
        record = TensorType(types.handle(types.CELLS, [*HEADER, _UNSET, _UNREAD, *cell_types]))
        trace = Trace(type(self._stage).__name__, [record])
        for field, (_, cell) in enumerate(state.cells(), FIRST_CELL):
            cell.record, cell.field = staged(trace.function.parameters[0]), field
        with trace.active():
            found, tensors = state.next()
            _release_python_at_end(state, found)
            trace.function.results = [value_of(x) for x in (found, *tensors)]
        return trace

    def handle(self) -> Tensor:
        """The dataset as a scalar. It is an eager one unless the stages use staged values."""
        cardinality = self._stage.cardinality()
        captures = list(map(Tensor, self._payloads.values(), self._dtypes))
        is_eager = all(type(x._value) is np.ndarray for x in captures) and not self.must_be_staged
        if isinstance(cardinality, int) and is_eager:
            with suspended():
                return self._boxed(cardinality, captures)
        return self._boxed(cardinality, captures)

    def _boxed(self, cardinality: Any, captures: list[Tensor]) -> Tensor:
        table = self.table
        header = map(Tensor, table.header(), (types.PYTHON, dtypes.int64))
        fields = [*header, shaping.dim_tensor(cardinality), *captures]
        box = bind(NewCells, *fields, dtype=table.box_dtype)
        return bind(Erase, box, table=table, dtype=types.handle(types.DATASET, table.element_types))


def _fields_for(trace: Trace, captures: _Captures) -> list[int]:
    """Where in the dataset's box each capture of a trace lies. New ones are added to `captures`."""
    parameters = trace.function.parameters[trace.function.argument_count :]
    keys = []
    for (payload, dtype), parameter in zip(trace.captures, parameters, strict=True):
        keys.append((id(payload), parameter.type))
        captures.setdefault(keys[-1], Tensor(payload, dtype))
    places = {key: place for place, key in enumerate(captures, _FIRST_CAPTURE)}
    return [places[key] for key in keys]


def _release_python_at_end(state: State, found: Tensor) -> None:
    """A generator is closed when the pipeline ends, even if a `take` ended it early."""
    held = [cell for _, cell in state.cells() if cell.type.dtype is types.PYTHON]

    def release() -> None:
        for cell in held:
            cell.set(blank(cell.type))

    if held:
        branch(~found, release, None, Scope())


def _peek(function: Function, record: Value, fields: Sequence[int]) -> list[Value]:
    return [function.add(Peek, [record], {"field": field})[0] for field in fields]


def _start_function(
    traced: Function, fields: list[int], box: TensorType, record: TensorType
) -> Function:
    function = Function(traced.name, [box])
    (dataset,) = function.parameters
    initial = clone_into(function, traced, _peek(function, dataset, fields), {})
    header = _peek(function, dataset, range(len(HEADER)))
    fixed = [*header, dataset, *function.add(Blank, [], {"dtype": _UNREAD.dtype})]
    function.results = function.add(NewCells, [*fixed, *initial], {"dtype": record.dtype})
    return function


def _next_function(traced: Function, fields: list[int], record: TensorType) -> Function:
    function = Function(traced.name, [record])
    (dataset,) = _peek(function, function.parameters[0], [len(HEADER)])
    arguments = [*function.parameters, *_peek(function, dataset, fields)]
    function.results = clone_into(function, traced, arguments, {})
    return function
