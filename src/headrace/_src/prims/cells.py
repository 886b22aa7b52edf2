"""Mutable state: a Variable's value, or the fields of an iterator."""

from __future__ import annotations

from typing import Any

from headrace._src.core import shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import ShapeError
from headrace._src.ir import types
from headrace._src.ir.nodes import Effect, Op, Value
from headrace._src.ir.primitive import Primitive, Rewriter, primitive
from headrace._src.ir.types import TensorType, contents_of, role_of
from headrace._src.prims.interfaces import Array, Emitter, Lowering, Step
from headrace._src.runtime.handles import Handle, require_live


def _require_fit(cell: TensorType, value: TensorType) -> None:
    types.same_dtype("assign", cell, value)
    if not cell.accepts(value):
        raise ShapeError(
            f"Cannot assign a value of shape {shapes.describe(value.shape)} where the shape is "
            f"{shapes.describe(cell.shape)}."
        )


class _Stateful(Primitive):
    is_stateful = True

    def can_lower(self, op: Op) -> bool:
        return True


@primitive
class NewCells(_Stateful):
    """Cells that hold `values`. `dtype` has the role VARIABLE, CELLS or BOX."""

    def result_type(self, *values: TensorType, dtype: DType) -> TensorType:
        for cell, value in zip(contents_of(dtype), values, strict=True):
            _require_fit(cell, value)
        return TensorType(dtype)

    def effects_of(self, op: Op) -> Effect:
        return Effect.NONE if role_of(op.attrs["dtype"]) == types.BOX else Effect.FRESH

    def evaluate(self, xp: Any, *values: Any, dtype: DType) -> Any:
        return Handle(dtype, list(values))

    def lower(self, k: Lowering, *values: Array, dtype: DType) -> Array:
        return k.cells.new(values)


@primitive
class Read(_Stateful):
    passes_cotangents_on = True

    def result_type(self, cells: TensorType, *, field: int) -> TensorType:
        return contents_of(cells.dtype)[field]

    def effects_of(self, op: Op) -> Effect:
        # Not even a box may be read ahead of time: it may be null until a condition holds.
        return Effect.READS

    def evaluate(self, xp: Any, cells: Any, *, field: int) -> Any:
        return require_live(cells[()]).load(field)

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        return [upstream]  # A Variable's handle collects the cotangents of its reads.

    def simplify(self, rewriter: Rewriter, op: Op) -> list[Value] | None:
        cells, maker = op.operands[0], op.operands[0].op
        if maker and maker.primitive is NewCells and role_of(cells.type.dtype) == types.BOX:
            return [maker.operands[op.attrs["field"]]]
        return None

    def lower(self, k: Lowering, cells: Array, *, field: int) -> Array:
        return k.cells.read(cells, field)


@primitive
class Write(_Stateful):
    effects = Effect.WRITES
    reads_lazily = True
    multiple_results = True

    def result_type(self, cells: TensorType, value: TensorType, *, field: int) -> tuple[()]:
        _require_fit(contents_of(cells.dtype)[field], value)
        return ()

    def evaluate(self, xp: Any, cells: Any, value: Any, *, field: int) -> None:
        require_live(cells[()]).store(field, value)

    def lower(self, k: Lowering, cells: Array, value: Array, *, field: int) -> Any:
        return k.cells.write(cells, field, value)
