"""What the rules of the solvers and decompositions share: types, and matrix algebra to emit."""

from __future__ import annotations

from typing import Any

from headrace._src.core import shapes
from headrace._src.core.errors import DTypeError, ShapeError
from headrace._src.core.shapes import describe
from headrace._src.ir.types import TensorType
from headrace._src.prims.arithmetic import Select
from headrace._src.prims.conversion import conjugated
from headrace._src.prims.interfaces import Emitter
from headrace._src.prims.matmul import Matmul


def require_matrices(x: TensorType, op: str) -> TensorType:
    if x.require("fc", op).dtype.is_half:
        raise DTypeError(f"`{op}` does not take {x.dtype.name}. Convert it with `tf.cast`.")
    if x.rank < 2:
        raise ShapeError(f"`{op}` needs a rank of 2 or more, and got shape {describe(x.shape)}.")
    return x


def require_square(x: TensorType, op: str) -> TensorType:
    """The type, with whichever side is known for both."""
    *batch, rows, columns = require_matrices(x, op).dims
    if not shapes.are_compatible((rows,), (columns,)):
        raise ShapeError(f"`{op}` needs square matrices, and got shape {describe(x.shape)}.")
    side = columns if rows is None else rows
    return x.with_shape([*batch, side, side])


def adjoint(emit: Emitter, x: Any) -> Any:
    rank = x.ndim
    return conjugated(emit, emit.transpose(x, [*range(rank - 2), rank - 1, rank - 2]))


def times(emit: Emitter, *factors: Any) -> Any:
    result = factors[0]
    for factor in factors[1:]:
        result = emit(Matmul, result, factor, transpose_a=False, transpose_b=False)
    return result


def as_row(emit: Emitter, vector: Any) -> Any:
    *batch, length = emit.dims(vector)
    return emit.reshape(vector, [*batch, 1, length])


def as_column(emit: Emitter, vector: Any) -> Any:
    return emit.reshape(vector, [*emit.dims(vector), 1])


def height_above_diagonal(emit: Emitter, x: Any) -> Any:
    """For each cell of a matrix of `x`, its column less its row."""
    rows, columns = emit.dims(x)[-2:]
    return emit.iota(columns) - as_column(emit, emit.iota(rows))


def kept_where(emit: Emitter, mask: Any, x: Any) -> Any:
    return emit(Select, mask, x, emit.constant(0, x.dtype))


def triangle(emit: Emitter, x: Any, lower: bool, halve_diagonal: bool = False) -> Any:
    height = height_above_diagonal(emit, x)
    if halve_diagonal:
        x = emit(Select, height == 0, 0.5 * x, x)
    return kept_where(emit, height <= 0 if lower else height >= 0, x)


def identity_like(emit: Emitter, x: Any) -> Any:
    return emit.broadcast(emit.cast(height_above_diagonal(emit, x) == 0, x.dtype), emit.dims(x))
