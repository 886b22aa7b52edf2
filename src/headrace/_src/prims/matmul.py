"""The matrix product."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import services, shapes
from headrace._src.core.errors import ShapeError
from headrace._src.core.shapes import describe
from headrace._src.ir.nodes import Effect, Op, Value
from headrace._src.ir.primitive import Primitive, Rewriter, primitive
from headrace._src.ir.types import TensorType, same_dtype
from headrace._src.prims import dims
from headrace._src.prims.batching import Batcher
from headrace._src.prims.conversion import conjugated
from headrace._src.prims.interfaces import Array, Emitter, Lowering, Step
from headrace._src.prims.layout import Transpose

_THIN = 8  # Fewer columns than this leave most of a vector's lanes idle.
# With more multiplications, NumPy's BLAS wakes its threads. They then spin for a tenth of a second,
# on the cores that compiled code needs.
_MOST_FOR_BLAS = 1 << 18


def _matrix(shape: Any, transposed: bool) -> tuple[Any, Any]:
    return (shape[-1], shape[-2]) if transposed else (shape[-2], shape[-1])


def _as_matrix(emit: Emitter, x: Any) -> Any:
    *rows, columns = emit.dims(x)
    return emit.reshape(x, [emit.product(rows), columns])


def _swapped(emit: Batcher, x: Any, is_transposed: bool) -> Any:
    return emit.move_axis(x, x.ndim - 1, x.ndim - 2) if is_transposed else x


def _long_product(emit: Emitter, stack: Any, matrix: Any, is_transposed: bool) -> Any:
    found = emit(
        Matmul, _as_matrix(emit, stack), matrix, transpose_a=False, transpose_b=is_transposed
    )
    return emit.reshape(found, [*emit.dims(stack)[:-1], emit.dims(found)[-1]])


@primitive
class Matmul(Primitive):
    """Multiplies over the last two axes. The others broadcast."""

    def result_type(
        self, a: TensorType, b: TensorType, *, transpose_a: bool, transpose_b: bool
    ) -> TensorType:
        same_dtype("matmul", a.require("iufc", "matmul"), b)
        found = f"{describe(a.shape)} and {describe(b.shape)}"
        if a.rank < 2 or b.rank < 2:
            raise ShapeError(f"`matmul` needs matrices, and got shapes {found}.")
        (rows, inner), (other, columns) = _matrix(a.dims, transpose_a), _matrix(b.dims, transpose_b)
        if not shapes.are_compatible((inner,), (other,)):
            raise ShapeError(f"Matrix size-incompatible: {found}.")
        return a.with_shape((*shapes.broadcast(a.dims[:-2], b.dims[:-2]), rows, columns))

    def effects_of(self, op: Op) -> Effect:
        return dims.raises_unless_static(op)

    def evaluate(self, xp: Any, a: Any, b: Any, *, transpose_a: bool, transpose_b: bool) -> Any:
        work = a.shape[-2] * a.shape[-1] * _matrix(b.shape, transpose_b)[1]
        if xp is np and work > _MOST_FOR_BLAS and a.dtype in (np.float32, np.float64):
            flags = {"transpose_a": transpose_a, "transpose_b": transpose_b}
            if (product := services.ready_kernel()(self, [a, b], flags)) is not None:
                return product
        a = a.swapaxes(-1, -2) if transpose_a else a
        b = b.swapaxes(-1, -2) if transpose_b else b
        if a.dtype.itemsize == 2 and a.dtype.kind not in "iu":
            return xp.matmul(a.astype(np.float32), b.astype(np.float32)).astype(a.dtype)
        return xp.matmul(a, b)

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        a, b = (conjugated(emit, operand) for operand in step.operands)
        flip_a, flip_b = step.attrs["transpose_a"], step.attrs["transpose_b"]

        def product(like: Any, other: Any, x: Any, y: Any, flip_x: bool, flip_y: bool) -> Any:
            if like.ndim == 2 < x.ndim == y.ndim and flip_x and not flip_y:
                # The sum over the batch is part of one longer product.
                x, y = (_as_matrix(emit, operand) for operand in (x, y))
            found = emit(self, x, y, transpose_a=flip_x, transpose_b=flip_y)
            return emit.sum_to(found, like, [(*other.shape[:-2], 1, 1)])

        by_a = (b, upstream, flip_b, True) if flip_a else (upstream, b, False, not flip_b)
        by_b = (upstream, a, True, flip_a) if flip_b else (a, upstream, not flip_a, False)
        return [lambda: product(a, b, *by_a), lambda: product(b, a, *by_b)]

    def batch(self, emit: Batcher, a: Any, b: Any, *, transpose_a: bool, transpose_b: bool) -> Any:
        if emit.varies(a) != emit.varies(b) and (b if emit.varies(a) else a).ndim == 2:
            # All rows meet one matrix, so together they are one longer matrix.
            if emit.varies(a):
                return _long_product(emit, _swapped(emit, a, transpose_a), b, transpose_b)
            # On the right that takes two transposes, which only thin matrices repay.
            if (_matrix(b.shape, transpose_b)[1] or 0) < _THIN:
                found = _long_product(emit, _swapped(emit, b, not transpose_b), a, not transpose_a)
                return _swapped(emit, found, True)
        rank = max(emit.row_rank(a), emit.row_rank(b))
        a, b = emit.aligned(a, rank), emit.aligned(b, rank)
        if _matrix(a.shape, transpose_a)[1] == 1 == _matrix(b.shape, transpose_b)[0]:
            # An outer product, as of one example's gradient, which then fuses with its users.
            return _swapped(emit, a, transpose_a) * _swapped(emit, b, transpose_b)
        return emit(self, a, b, transpose_a=transpose_a, transpose_b=transpose_b)

    def simplify(self, rewriter: Rewriter, op: Op) -> list[Value] | None:
        for position, flag in enumerate(("transpose_a", "transpose_b")):
            inner = op.operands[position].op
            if inner and inner.primitive is Transpose:
                rank = len(inner.attrs["axes"])
                if inner.attrs["axes"] == (*range(rank - 2), rank - 1, rank - 2):
                    operands = list(op.operands)
                    operands[position] = inner.operands[0]
                    return rewriter.emit(self, operands, op.attrs | {flag: not op.attrs[flag]})
        return None

    def lower(
        self, k: Lowering, a: Array, b: Array, *, transpose_a: bool, transpose_b: bool
    ) -> Array:
        (rows, inner), (other, columns) = _matrix(a.dims, transpose_a), _matrix(b.dims, transpose_b)
        inner = dims.require_equal(k, inner, other, "Matrix size-incompatible")
        batch = dims.broadcast(k, a.dims[:-2], b.dims[:-2])
        return k.multiply_matrices(a, b, [*batch, rows, columns], inner, transpose_a, transpose_b)
