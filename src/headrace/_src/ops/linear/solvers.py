"""Linear systems, inverses and determinants."""

from __future__ import annotations

from typing import NamedTuple

from headrace._src.control.branches import cond
from headrace._src.core import shapes
from headrace._src.core.sites import public
from headrace._src.ops.complex_parts import real
from headrace._src.ops.creation import eye
from headrace._src.ops.linear import products
from headrace._src.ops.linear.decompositions import pinv
from headrace._src.ops.linear.diagonals import diag_part
from headrace._src.ops.linear.products import matmul, require_matrices
from headrace._src.ops.reductions import reduce_sum, widened
from headrace._src.ops.transcendental import log
from headrace._src.prims import solvers
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert, convert_alike
from headrace._src.tensor.shaping import dims_of


class LogMatrixDeterminant(NamedTuple):
    sign: Tensor
    log_abs_determinant: Tensor


def broadcast_system(matrix: TensorLike, rhs: TensorLike, op: str) -> list[Tensor]:
    """The two sides, with their batch dimensions broadcast."""
    sides = [require_matrices(x, op) for x in convert_alike(matrix, rhs)]
    first, second = (x._type.dims[:-2] for x in sides)
    if first == second and None not in first:
        return sides
    batch = [1] * len(shapes.broadcast(first, second))
    for x in sides:
        for axis, dim in enumerate(dims_of(x)[:-2], 2 - shaping.rank_of(x)):
            batch[axis] = shaping.choose(batch[axis] == 1, dim, batch[axis])
    return [shaping.broadcast(x, [*batch, *dims_of(x)[-2:]]) for x in sides]


def _identity_for(x: Tensor) -> Tensor:
    return eye(dims_of(x)[-1], dtype=x._dtype)


@public
def cholesky(input: TensorLike, name: str | None = None) -> Tensor:
    """The lower triangular `l` with `l @ adjoint(l) = input`, whose lower triangle alone is read.

    For a matrix that is not positive definite, that triangle is NaN.
    """
    return bind(solvers.Cholesky, convert(input))


@public
def triangular_solve(
    matrix: TensorLike,
    rhs: TensorLike,
    lower: bool = True,
    adjoint: bool = False,
    name: str | None = None,
) -> Tensor:
    """Solves `matrix @ x = rhs`, reading only the `lower` triangle, or else the upper one."""
    matrix, rhs = broadcast_system(matrix, rhs, "triangular_solve")
    if adjoint:
        matrix, lower = products.adjoint(matrix), not lower
    return bind(solvers.TriangularSolve, matrix, rhs, lower=bool(lower))


@public
def cholesky_solve(chol: TensorLike, rhs: TensorLike, name: str | None = None) -> Tensor:
    """Solves `a @ x = rhs`, given `chol = cholesky(a)`."""
    return triangular_solve(chol, triangular_solve(chol, rhs), adjoint=True)


@public
def solve(
    matrix: TensorLike, rhs: TensorLike, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """Solves `matrix @ x = rhs`. Raises InvalidArgumentError for a singular matrix."""
    matrix, rhs = broadcast_system(matrix, rhs, "solve")
    return bind(solvers.Solve, products.adjoint(matrix) if adjoint else matrix, rhs)


@public
def inv(input: TensorLike, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The inverse of each matrix. Raises InvalidArgumentError for a singular one."""
    x = require_matrices(convert(input), "inv")
    wide = widened(x)
    return cast(solve(wide, _identity_for(wide), adjoint), x._dtype)


@public
def det(input: TensorLike, name: str | None = None) -> Tensor:
    """The determinant of each matrix."""
    return bind(solvers.Determinant, convert(input))


@public
def slogdet(input: TensorLike, name: str | None = None) -> LogMatrixDeterminant:
    """The sign of each determinant, and the logarithm of its magnitude."""
    sign, logarithm = bind(solvers.LogDeterminant, convert(input))
    return LogMatrixDeterminant(sign, cast(logarithm, sign._dtype))


@public
def logdet(matrix: TensorLike, name: str | None = None) -> Tensor:
    """The logarithm of the determinant of each positive definite matrix."""
    return 2 * reduce_sum(log(real(diag_part(cholesky(matrix)))), -1)


@public
def lstsq(
    matrix: TensorLike,
    rhs: TensorLike,
    l2_regularizer: TensorLike = 0.0,
    fast: bool = True,
    name: str | None = None,
) -> Tensor:
    """The shortest `x` that minimises `|matrix @ x - rhs|² + l2_regularizer * |x|²`.

    `fast` solves the normal equations, which needs full rank or a regularizer. Otherwise it uses
    the pseudo-inverse and, as in TensorFlow, no regularizer.
    """
    a, b = (require_matrices(x, "lstsq") for x in convert_alike(matrix, rhs))
    if not fast:
        return matmul(pinv(a), b)

    def solve_regularized(gram: Tensor, target: Tensor) -> Tensor:
        ridge = cast(convert(l2_regularizer, hint=a._dtype), a._dtype) * _identity_for(gram)
        return cholesky_solve(cholesky(gram + ridge), target)

    def when_tall() -> Tensor:
        return solve_regularized(matmul(a, a, adjoint_a=True), matmul(a, b, adjoint_a=True))

    def when_wide() -> Tensor:
        return matmul(a, solve_regularized(matmul(a, a, adjoint_b=True), b), adjoint_a=True)

    rows, columns = dims_of(a)[-2:]
    return cond(rows >= columns, when_tall, when_wide)
