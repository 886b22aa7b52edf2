"""Joining and parting the many columns of a table, each as one op."""

from __future__ import annotations

from typing import Any

from headrace._src.core import shapes
from headrace._src.ir.nodes import Effect, Op, Value
from headrace._src.ir.primitive import Rewriter, primitive
from headrace._src.ir.types import TensorType
from headrace._src.prims.decomposable import Decomposable
from headrace._src.prims.interfaces import Array, Emitter, Lowering, Step
from headrace._src.prims.layout import Concat, Reshape

# Fewer rows are better off as an op each, which fuses with its neighbours.
MANY = 32


def _joined(emit: Emitter, rows: Any) -> Any:
    return emit.concat([emit.reshape(row, [1, *emit.dims(row)]) for row in rows])


class _Stacking(Decomposable):
    def has_kernel(self, types: Any, attrs: dict[str, Any]) -> bool:
        return True

    def effects_of(self, op: Op) -> Effect:
        return Effect.NONE


@primitive
class Stack(_Stacking):
    """Its operands have one type, whose shape is static."""

    reads_lazily = True

    def result_type(self, *rows: TensorType) -> TensorType:
        assert len(set(rows)) == 1 and shapes.is_static(rows[0].shape)
        return rows[0].with_shape((len(rows), *rows[0].dims))

    def decompose(self, emit: Emitter, *rows: Any) -> Any:
        return _joined(emit, rows)

    def evaluate(self, xp: Any, *rows: Any) -> Any:
        return xp.stack(rows)

    def gradient(self, emit: Emitter, step: Step, *upstream: Any) -> list[Any]:
        return list(emit(Unstack, *upstream))

    def simplify(self, rewriter: Rewriter, op: Op) -> list[Value] | None:
        maker = op.operands[0].op
        if maker and maker.primitive is Unstack and maker.results == op.operands:
            return maker.operands
        if all(row.op and row.op.primitive is Reshape for row in op.operands):
            # Such as the rows that a rolled loop gave, which `Concat` can join again.
            shape = {"shape": (1, *op.operands[0].shape)}
            parts = [rewriter.emit(Reshape, [row], shape)[0] for row in op.operands]
            return rewriter.emit(Concat, parts, {"axis": 0})
        return None

    def lower(self, k: Lowering, *rows: Array) -> Array:
        return k.stacked(rows)


@primitive
class Unstack(_Stacking):
    """The rows of a tensor whose first dimension is static."""

    multiple_results = True

    def result_type(self, x: TensorType) -> list[TensorType]:
        assert x.dims[0] is not None
        return [x.with_shape(x.dims[1:])] * x.dims[0]

    def decompose(self, emit: Emitter, x: Any) -> list[Any]:
        count, *rest = emit.dims(x)
        return [emit.reshape(emit.block(x, [place], [1]), rest) for place in range(count)]

    def evaluate(self, xp: Any, x: Any) -> list[Any]:
        return [x[place, ...] for place in range(len(x))]

    def gradient(self, emit: Emitter, step: Step, *upstream: Any) -> list[Any]:
        zeros = emit.zeros_like(step.results[0])
        return [_joined(emit, [zeros if row is None else row for row in upstream])]

    def simplify(self, rewriter: Rewriter, op: Op) -> list[Value] | None:
        maker = op.operands[0].op
        return maker.operands if maker and maker.primitive is Stack else None

    def lower(self, k: Lowering, x: Array) -> list[Array]:
        return k.rows_of(x)
