"""Datasets and iterators as values.

A dataset is a box of `(table, entries, cardinality, *captures)`, and an iterator is cells of
`(table, entries, dataset, *state)`. The table (`pipeline_vtable.Table`) has the functions `start`
and `next` for them; `entries` is the address of their machine code. `Erase` hides all that behind
the type of the elements, and `passes.pipelines` inlines the functions wherever it can see through.
"""

from __future__ import annotations

from typing import Any

from headrace._src.core.dtypes import DType
from headrace._src.core.errors import FailedPreconditionError
from headrace._src.ir import types
from headrace._src.ir.interpreter import Arrays, Interpreter
from headrace._src.ir.nodes import Effect, Op, Region, Value
from headrace._src.ir.primitive import Primitive, Rewriter, primitive
from headrace._src.ir.types import BOOL, INDEX, TensorType, contents_of
from headrace._src.prims.cells import NewCells
from headrace._src.prims.interfaces import Array, Lowering
from headrace._src.runtime.handles import NO_VALUE, Handle, require_live

HEADER = (TensorType(types.PYTHON), INDEX)
_HEADER_ONLY = types.handle(types.BOX, HEADER[:1])


def table_of(handle: Handle | None) -> Any:
    """The table of a dataset or an iterator."""
    live: Handle = require_live(handle)
    if live.table is None:
        live.table = live.seen_as(_HEADER_ONLY).load(0)[()]
    return live.table


class _Plumbing(Primitive):
    is_stateful = True

    def can_lower(self, op: Op) -> bool:
        return True


@primitive
class Erase(_Plumbing):
    def result_type(self, record: TensorType, *, table: Any, dtype: DType) -> TensorType:
        return TensorType(dtype)

    def evaluate(self, xp: Any, record: Any, *, table: Any, dtype: DType) -> Any:
        return record.view()

    def lower(self, k: Lowering, record: Array, *, table: Any, dtype: DType) -> Array:
        return k.retyped(record)


@primitive
class Peek(_Plumbing):
    """A field that never changes, of a record that is never null: it may be read at any time."""

    def result_type(self, record: TensorType, *, field: int) -> TensorType:
        return contents_of(record.dtype)[field]

    def evaluate(self, xp: Any, record: Any, *, field: int) -> Any:
        return record[()].load(field)

    def simplify(self, rewriter: Rewriter, op: Op) -> list[Value] | None:
        maker = op.operands[0].op
        return (
            [maker.operands[op.attrs["field"]]] if maker and maker.primitive is NewCells else None
        )

    def lower(self, k: Lowering, record: Array, *, field: int) -> Array:
        return k.cells.peek(record, field)


@primitive
class Cardinality(_Plumbing):
    effects = Effect.READS

    def result_type(self, dataset: TensorType) -> TensorType:
        return INDEX

    def evaluate(self, xp: Any, dataset: Any) -> Any:
        return dataset[()].seen_as(table_of(dataset[()]).box_dtype).load(len(HEADER))

    def lower(self, k: Lowering, dataset: Array) -> Array:
        from headrace._src.runtime import pipelines

        k.check(dataset.value != 0, NO_VALUE, error=FailedPreconditionError)
        return k.scalar(k.call(pipelines.cardinality_of, dataset.value))


@primitive
class Start(_Plumbing):
    effects = Effect.ANY | Effect.FRESH

    def result_type(self, dataset: TensorType) -> TensorType:
        return TensorType(types.handle(types.ITERATOR, contents_of(dataset.dtype)))

    def evaluate(self, xp: Any, dataset: Any) -> Any:
        return table_of(dataset[()]).run_start(dataset)

    def lower(self, k: Lowering, dataset: Array) -> Array:
        return k.calls.through_table("start", dataset)[0]


@primitive
class Next(_Plumbing):
    """Whether there was another element, and its tensors, which are blank if not."""

    effects = Effect.ANY
    multiple_results = True

    def result_type(self, iterator: TensorType) -> tuple[TensorType, ...]:
        return (BOOL, *contents_of(iterator.dtype))

    def evaluate(self, xp: Any, iterator: Any) -> Any:
        return table_of(iterator[()]).run_next(iterator)

    def lower(self, k: Lowering, iterator: Array) -> Any:
        return k.calls.through_table("advance", iterator)


@primitive
class Holding(_Plumbing):
    """Runs an inlined `next`, during which no other thread gets at the iterator."""

    regions = ("body",)
    multiple_results = True

    def result_type(self, record: TensorType, *, body: Region) -> tuple[TensorType, ...]:
        return body.result_types

    def interpret(self, interpreter: Interpreter, record: Any, *, body: Region) -> Arrays:
        return record[()].atomically(interpreter.run, body)

    def lower(self, k: Lowering, record: Array, *, body: Region) -> Any:
        return k.regions.holding(record, body)
