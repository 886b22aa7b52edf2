"""Linear systems, Cholesky factors and determinants. Batch dimensions do not broadcast here.

Small real matrices have machine code, which like NumPy's rules computes in float64. The rest are
host calls to LAPACK.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.errors import InvalidArgumentError, ShapeError
from headrace._src.core.shapes import describe
from headrace._src.ir.nodes import Effect, Op
from headrace._src.ir.primitive import Primitive, primitive
from headrace._src.ir.types import TensorType, same_dtype
from headrace._src.prims import batching, dims
from headrace._src.prims.conversion import conjugated
from headrace._src.prims.interfaces import Array, Emitter, Lowering, Step
from headrace._src.prims.matrices import (
    adjoint,
    as_column,
    identity_like,
    require_matrices,
    require_square,
    times,
    triangle,
)
from headrace._src.runtime import matrices as kernels

LARGEST_NATIVE_SIDE = 96
_NOT_INVERTIBLE = "Input matrix is not invertible."
_LARGEST_SUBSTITUTION = 32


class _OnSquareMatrices(Primitive):
    batch = batching.over_leading_axes

    def effects_of(self, op: Op) -> Effect:
        return self.effects | dims.raises_unless_static(op)

    def can_lower(self, op: Op) -> bool:
        matrix = op.operands[0].type
        if not super().can_lower(op) or matrix.dtype.is_complex:
            return False
        return (matrix.dims[-1] or 0) <= LARGEST_NATIVE_SIDE


class _Batch:
    """A loop over square matrices, and right-hand sides if given, with a float64 copy of each."""

    def __init__(self, k: Lowering, matrix: Array, rhs: Array | None = None) -> None:
        self.k = k
        *self.dims, rows, columns = matrix.dims
        self.side = dims.require_equal(k, rows, columns, "The matrices must be square")
        self.width = 0 if rhs is None else rhs.dims[-1]
        if rhs is not None:
            *self.dims, self.side = (
                dims.require_equal(k, a, b, "The right-hand sides do not fit the matrices")
                for a, b in zip([*self.dims, self.side], rhs.dims, strict=False)
            )
        self.matrix = k.allocate([self.side, self.side], dtypes.float64)
        self.rhs = k.allocate([self.side, self.width], dtypes.float64)
        self._sources = [(self.matrix, matrix), *([] if rhs is None else [(self.rhs, rhs)])]

    @contextlib.contextmanager
    def each(self) -> Iterator[Any]:
        """Yields the number of the matrix whose copies are ready."""
        k, count = self.k, dims.product(self.dims)
        sources = [(copy, k.dense(source).data) for copy, source in self._sources]
        k.spend(count * self.side * self.side * (self.side + self.width))
        with k.code.loop(count) as number:
            for copy, data in sources:
                k.call(kernels.copy_numbers, copy.data, data + number * copy.size, copy.size)
            yield number

    def keep(self, copy: Array, target: Array, number: Any) -> None:
        self.k.call(kernels.copy_numbers, target.data + number * copy.size, copy.data, copy.size)

    def eliminate(self) -> Any:
        return self.k.call(
            kernels.eliminate, self.matrix.data, self.rhs.data, self.side, self.width
        )

    def substitute(self, lower: bool) -> None:
        self.k.call(
            kernels.substitute, self.matrix.data, self.rhs.data, self.side, self.width, lower
        )

    @contextlib.contextmanager
    def pivots(self) -> Iterator[Any]:
        """A loop over the diagonal."""
        with self.k.code.loop(self.side) as row:
            yield self.matrix.data[row * (self.side + 1)]


def _solution_type(matrix: TensorType, rhs: TensorType, op: str) -> TensorType:
    same_dtype(op, matrix, require_matrices(rhs, op))
    wanted = (*require_square(matrix, op).dims[:-1], None)
    if not shapes.are_compatible(wanted, rhs.dims):
        raise ShapeError(
            f"`{op}` cannot solve matrices of shape {describe(matrix.shape)} for right-hand sides "
            f"of shape {describe(rhs.shape)}."
        )
    return rhs.with_shape(shapes.merge(wanted, rhs.dims))


@primitive
class Cholesky(_OnSquareMatrices):
    """Reads the lower triangle. The factor of a matrix that is not positive definite is NaN."""

    def result_type(self, x: TensorType) -> TensorType:
        return require_square(x, "cholesky")

    def evaluate(self, xp: Any, x: Any) -> Any:
        try:
            factor = xp.linalg.cholesky(x)
            # A NaN anywhere in the lower triangle reaches the last cell.
            if xp is not np or not np.isnan(factor[..., -1:, -1:]).any():
                return factor
        except np.linalg.LinAlgError:
            pass
        if x.ndim > 2:
            return np.stack([self.evaluate(np, each) for each in x])
        return np.tril(np.full_like(x, np.nan))

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        factor = step.results[0]
        raised = adjoint(emit, factor)
        middle = triangle(emit, times(emit, raised, upstream), lower=True, halve_diagonal=True)
        half = emit(TriangularSolve, raised, middle, lower=False)
        whole = emit(TriangularSolve, raised, adjoint(emit, half), lower=False)
        return [0.5 * (whole + adjoint(emit, whole))]

    def lower(self, k: Lowering, x: Array) -> Array:
        batch = _Batch(k, x)
        factors = k.allocate([*batch.dims, *batch.matrix.dims])
        with batch.each() as number:
            k.call(kernels.factor_cholesky, batch.matrix.data, batch.side)
            batch.keep(batch.matrix, factors, number)
        return factors


def _back_substitute(upper: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    """NumPy has no triangular solver, but its general one swaps no rows of an upper triangle."""
    side = upper.shape[-1]
    if side == 1:
        return rhs / upper
    if side <= _LARGEST_SUBSTITUTION:
        try:
            return np.linalg.solve(np.triu(upper), rhs)
        except np.linalg.LinAlgError:
            pass  # Halving gets down to the division by zero, which is a result.
    half = side // 2
    bottom = _back_substitute(upper[..., half:, half:], rhs[..., half:, :])
    rest = rhs[..., :half, :] - upper[..., :half, half:] @ bottom
    return np.concatenate([_back_substitute(upper[..., :half, :half], rest), bottom], -2)


@primitive
class TriangularSolve(_OnSquareMatrices):
    """Reads only the `lower` triangle, or else the upper one."""

    def result_type(self, matrix: TensorType, rhs: TensorType, *, lower: bool) -> TensorType:
        return _solution_type(matrix, rhs, "triangular_solve")

    def evaluate(self, xp: Any, matrix: Any, rhs: Any, *, lower: bool) -> Any:
        if lower:
            return _back_substitute(matrix[..., ::-1, ::-1], rhs[..., ::-1, :])[..., ::-1, :]
        return _back_substitute(matrix, rhs)

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        lower = step.attrs["lower"]
        by_rhs = emit(self, adjoint(emit, step.operands[0]), upstream, lower=not lower)
        solution = step.results[0]
        return [
            lambda: triangle(emit, -times(emit, by_rhs, adjoint(emit, solution)), lower),
            by_rhs,
        ]

    def lower(self, k: Lowering, matrix: Array, rhs: Array, *, lower: bool) -> Array:
        batch = _Batch(k, matrix, rhs)
        solutions = k.allocate([*batch.dims, *batch.rhs.dims])
        with batch.each() as number:
            batch.substitute(lower)
            batch.keep(batch.rhs, solutions, number)
        return solutions


@primitive
class Solve(_OnSquareMatrices):
    """By elimination with partial pivoting. Raises for a pivot of 0, and for NaN in the matrix."""

    effects = Effect.RAISES

    def result_type(self, matrix: TensorType, rhs: TensorType) -> TensorType:
        return _solution_type(matrix, rhs, "solve")

    def evaluate(self, xp: Any, matrix: Any, rhs: Any) -> Any:
        try:
            if xp is not np or not np.count_nonzero(matrix != matrix):
                return xp.linalg.solve(matrix, rhs)
        except np.linalg.LinAlgError:
            pass
        raise InvalidArgumentError(_NOT_INVERTIBLE)

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        by_rhs = emit(self, adjoint(emit, step.operands[0]), upstream)
        return [lambda: -times(emit, by_rhs, adjoint(emit, step.results[0])), by_rhs]

    def lower(self, k: Lowering, matrix: Array, rhs: Array) -> Array:
        batch = _Batch(k, matrix, rhs)
        solutions = k.allocate([*batch.dims, *batch.rhs.dims])
        with batch.each() as number:
            batch.eliminate()
            k.check(k.call(kernels.has_pivots, batch.matrix.data, batch.side), _NOT_INVERTIBLE)
            batch.substitute(lower=False)
            batch.keep(batch.rhs, solutions, number)
        return solutions


def _scaled_inverse_adjoint(emit: Emitter, scale: Any, x: Any) -> Any:
    inverse = emit(Solve, adjoint(emit, x), identity_like(emit, x))
    return as_column(emit, as_column(emit, scale)) * inverse


@primitive
class Determinant(_OnSquareMatrices):
    def result_type(self, x: TensorType) -> TensorType:
        return x.with_shape(require_square(x, "det").dims[:-2])

    def evaluate(self, xp: Any, x: Any) -> Any:
        return xp.linalg.det(x)

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        scale = upstream * conjugated(emit, step.results[0])
        return [_scaled_inverse_adjoint(emit, scale, step.operands[0])]

    def lower(self, k: Lowering, x: Array) -> Array:
        batch = _Batch(k, x)
        determinants = k.allocate(batch.dims)
        with batch.each() as number:
            product = k.code.variable(batch.eliminate())
            with batch.pivots() as pivot:
                product.value *= pivot
            determinants.data[number] = product.value
        return determinants


@primitive
class LogDeterminant(_OnSquareMatrices):
    """The determinant's sign, which has no gradient, and the logarithm of its magnitude."""

    multiple_results = True

    def result_type(self, x: TensorType) -> tuple[TensorType, TensorType]:
        batch = require_square(x, "slogdet").dims[:-2]
        return x.with_shape(batch), TensorType(x.dtype.real_dtype, batch)

    def evaluate(self, xp: Any, x: Any) -> Any:
        return tuple(xp.linalg.slogdet(x))

    def gradient(self, emit: Emitter, step: Step, by_sign: Any, by_logarithm: Any) -> list[Any]:
        x = step.operands[0]
        return [_scaled_inverse_adjoint(emit, emit.cast(by_logarithm, x.dtype), x)]

    def lower(self, k: Lowering, x: Array) -> list[Array]:
        batch = _Batch(k, x)
        signs, logarithms = k.allocate(batch.dims), k.allocate(batch.dims)
        with batch.each() as number:
            sign, total = k.code.variable(batch.eliminate()), k.code.variable(0.0)
            with batch.pivots() as pivot:
                sign.value = (pivot == 0).select(0.0, (pivot < 0).select(-sign.value, sign.value))
                total.value += pivot.intrinsic("fabs").libm("log")
            signs.data[number], logarithms.data[number] = sign.value, total.value
        return [signs, logarithms]
