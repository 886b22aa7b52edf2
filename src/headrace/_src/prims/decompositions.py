"""The singular value, QR and eigenvalue decompositions: host calls to LAPACK."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core.errors import InvalidArgumentError, UnimplementedError
from headrace._src.ir.nodes import Effect
from headrace._src.ir.primitive import Primitive, primitive
from headrace._src.ir.types import TensorType
from headrace._src.prims import batching
from headrace._src.prims.interfaces import Emitter, Step
from headrace._src.prims.matrices import (
    adjoint,
    as_column,
    as_row,
    height_above_diagonal,
    kept_where,
    require_matrices,
    require_square,
    times,
    triangle,
)
from headrace._src.prims.solvers import TriangularSolve

Types = tuple[TensorType, ...]


def _shorter_side(x: TensorType) -> int | None:
    rows, columns = x.dims[-2:]
    return None if rows is None or columns is None else min(rows, columns)


def _safe_reciprocal(x: Any) -> Any:
    """0 for 0: equal singular values or eigenvalues leave their vectors undetermined."""
    return x / (x * x + 1e-20)


def _diagonal_matrix(emit: Emitter, vector: Any, like: Any) -> Any:
    row = as_row(emit, emit.cast(vector, like.dtype))
    return kept_where(emit, height_above_diagonal(emit, like) == 0, row)


def _leading_columns(emit: Emitter, x: Any, count: Any) -> Any:
    return emit.block(x, [0] * x.ndim, [*emit.dims(x)[:-1], count])


class _Decomposition(Primitive):
    effects = Effect.RAISES
    multiple_results = True
    batch = batching.over_leading_axes


@primitive
class Svd(_Decomposition):
    """Gives `s`, and if `vectors` is "thin" or "full", `u` and `v`. All is NaN for such input."""

    def result_type(self, x: TensorType, *, vectors: str | None) -> Types:
        *batch, rows, columns = require_matrices(x, "svd").dims
        count = _shorter_side(x)
        values = TensorType(x.dtype.real_dtype, (*batch, count))
        sides = (rows, columns) if vectors else ()
        return values, *(
            x.with_shape([*batch, n, n if vectors == "full" else count]) for n in sides
        )

    def evaluate(self, xp: Any, x: Any, *, vectors: str | None) -> Any:
        # LAPACK may never return from a matrix that is not finite.
        is_finite = xp.isfinite(x).all((-2, -1), keepdims=True)
        x = xp.where(is_finite, x, 0)
        if not vectors:
            return [xp.where(is_finite[..., 0], xp.linalg.svd(x, compute_uv=False), np.nan)]
        u, s, v_adjoint = xp.linalg.svd(x, full_matrices=vectors == "full")
        bases = (xp.where(is_finite, basis, np.nan) for basis in (u, v_adjoint.conj().mT))
        return [xp.where(is_finite[..., 0], s, np.nan), *bases]

    def gradient(self, emit: Emitter, step: Step, by_s: Any, *by_vectors: Any) -> list[Any]:
        x = step.operands[0]
        if not by_vectors:
            _, u, v = emit(self, x, vectors="thin")
            return [times(emit, u * as_row(emit, emit.cast(by_s, x.dtype)), adjoint(emit, v))]
        s, u, v = step.results
        by_u, by_v = by_vectors
        if step.attrs["vectors"] == "full":
            # The columns that complete a basis are arbitrary, and so count as constants.
            count = emit.dims(s)[-1]
            u, v, by_u, by_v = (_leading_columns(emit, m, count) for m in (u, v, by_u, by_v))
        row, column = as_row(emit, s), as_column(emit, s)
        gaps, sums, inverse = (
            emit.cast(_safe_reciprocal(m), x.dtype) for m in (row - column, row + column, row)
        )
        along_u, along_v = times(emit, adjoint(emit, u), by_u), times(emit, adjoint(emit, v), by_v)
        turn_u, turn_v = along_u - adjoint(emit, along_u), along_v - adjoint(emit, along_v)
        core = 0.5 * (gaps * (turn_u + turn_v) + sums * (turn_u - turn_v))
        core = core + _diagonal_matrix(emit, by_s, core)
        outside_u = (by_u - times(emit, u, along_u)) * inverse
        outside_v = (by_v - times(emit, v, along_v)) * inverse
        left = times(emit, u, core) + outside_u
        return [times(emit, left, adjoint(emit, v)) + times(emit, u, adjoint(emit, outside_v))]


@primitive
class Qr(_Decomposition):
    def result_type(self, x: TensorType, *, full: bool) -> Types:
        *batch, rows, columns = require_matrices(x, "qr").dims
        inner = rows if full else _shorter_side(x)
        return x.with_shape([*batch, rows, inner]), x.with_shape([*batch, inner, columns])

    def evaluate(self, xp: Any, x: Any, *, full: bool) -> Any:
        return tuple(xp.linalg.qr(x, "complete" if full else "reduced"))

    def gradient(self, emit: Emitter, step: Step, by_q: Any, by_r: Any) -> list[Any]:
        (x,), (q, r) = step.operands, step.results
        rows, columns = x.shape[-2:]
        if step.attrs["full"] and (None in (rows, columns) or rows > columns):
            raise UnimplementedError(
                "`qr` has no gradient with `full_matrices=True` where the matrices may be tall."
            )
        # Columns beyond the leading square of `r` are just `adjoint(q)` times those of `x`.
        *batch, side, width = emit.dims(r)
        is_beyond = emit.iota(width) >= side
        by_beyond = kept_where(emit, is_beyond, by_r)
        by_q = by_q + times(emit, x, adjoint(emit, by_beyond))
        r, by_r = _leading_columns(emit, r, side), _leading_columns(emit, by_r, side)
        mixed = times(emit, r, adjoint(emit, by_r)) - times(emit, adjoint(emit, by_q), q)
        mixed = triangle(emit, mixed, lower=True, halve_diagonal=True)
        scaled = by_q + times(emit, q, mixed + adjoint(emit, mixed))
        leading = adjoint(emit, emit(TriangularSolve, r, adjoint(emit, scaled), lower=False))
        return [emit.with_block(times(emit, q, by_beyond), leading, [])]


@primitive
class Eigh(_Decomposition):
    """Reads the lower triangle. Gives the eigenvalues in rising order, and maybe the `vectors`."""

    def result_type(self, x: TensorType, *, vectors: bool) -> Types:
        square = require_square(x, "eigh")
        values = TensorType(x.dtype.real_dtype, square.dims[:-1])
        return (values, square) if vectors else (values,)

    def evaluate(self, xp: Any, x: Any, *, vectors: bool) -> Any:
        if xp is np and not np.isfinite(np.tril(x)).all():
            raise InvalidArgumentError("A matrix that is not finite has no eigenvalues.")
        return tuple(xp.linalg.eigh(x)) if vectors else [xp.linalg.eigvalsh(x)]

    def gradient(self, emit: Emitter, step: Step, by_values: Any, *by_vectors: Any) -> list[Any]:
        x = step.operands[0]
        values, basis = step.results if by_vectors else emit(self, x, vectors=True)
        core = _diagonal_matrix(emit, by_values, basis)
        if by_vectors:
            gaps = _safe_reciprocal(as_row(emit, values) - as_column(emit, values))
            core = core + emit.cast(gaps, x.dtype) * times(emit, adjoint(emit, basis), *by_vectors)
        whole = times(emit, basis, core, adjoint(emit, basis))
        return [triangle(emit, whole + adjoint(emit, whole), lower=True, halve_diagonal=True)]
