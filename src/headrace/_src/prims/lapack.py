"""Factorizations and solvers for general matrices: host calls to LAPACK, mostly through SciPy."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.errors import InvalidArgumentError
from headrace._src.ir.nodes import Effect
from headrace._src.ir.primitive import Primitive, primitive
from headrace._src.ir.types import TensorType, same_dtype
from headrace._src.prims import batching
from headrace._src.prims.arithmetic import Select
from headrace._src.prims.conversion import ComplexPart, conjugated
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
)
from headrace._src.prims.reductions import Reduce
from headrace._src.prims.solvers import Solve

Types = tuple[TensorType, ...]


def _for_each(function: Callable[..., Any], *matrices: np.ndarray) -> np.ndarray:
    """A result like the last operand. It is NaN where a matrix is not finite."""
    result = np.full_like(matrices[-1], np.nan)
    for place in np.ndindex(result.shape[:-2]) if result.size else ():
        if all(np.isfinite(x[place]).all() for x in matrices):
            result[place] = function(*(x[place] for x in matrices))
    return result


class _OnHost(Primitive):
    effects = Effect.RAISES
    batch = batching.over_leading_axes


@primitive
class Eig(_OnHost):
    """Gives the complex eigenvalues, and maybe the `vectors`, each of length 1."""

    multiple_results = True

    def result_type(self, x: TensorType, *, vectors: bool) -> Types:
        dims = require_square(x, "eig").dims
        dtype = dtypes.BY_NUMPY[np.result_type(x.dtype.numpy, np.complex64)]
        return (TensorType(dtype, dims[:-1]), TensorType(dtype, dims))[: 1 + vectors]

    def evaluate(self, xp: Any, x: Any, *, vectors: bool) -> Any:
        try:
            found = np.linalg.eig(x) if vectors else [np.linalg.eigvals(x)]
        except np.linalg.LinAlgError as error:
            raise InvalidArgumentError(f"The eigenvalues cannot be found: {error}.") from None
        if x.dtype.kind == "c":  # Only these does TensorFlow sort.
            order = np.argsort(abs(found[0]), kind="stable")
            places = order, order[..., None, :]
            found = [np.take_along_axis(*pair, -1) for pair in zip(found, places, strict=False)]
        return [part.astype(np.result_type(x.dtype, np.complex64)) for part in found]

    def gradient(self, emit: Emitter, step: Step, by_values: Any, *by_vectors: Any) -> list[Any]:
        (x,) = step.operands
        values, basis = step.results if by_vectors else emit(self, x, vectors=True)
        raised, is_diagonal = adjoint(emit, basis), height_above_diagonal(emit, basis) == 0
        core = kept_where(emit, is_diagonal, as_row(emit, by_values))
        if by_vectors:
            along = times(emit, raised, *by_vectors)
            # A vector keeps its length, so the part of its cotangent along itself has no effect.
            own = emit(Reduce, kept_where(emit, is_diagonal, along), axes=(x.ndim - 1,), kind="sum")
            own = emit.cast(emit(ComplexPart, own, part="real"), basis.dtype)
            along = along - times(emit, raised, basis) * as_row(emit, own)
            gaps = conjugated(emit, as_row(emit, values) - as_column(emit, values))
            safe = emit(Select, gaps == 0, emit.constant(1, gaps.dtype), gaps)
            core = core + kept_where(emit, gaps != 0, along / safe)
        return [emit.cast(emit(Solve, raised, times(emit, core, raised)), x.dtype)]


@primitive
class Lu(_OnHost):
    """Gives both factors in one matrix, and the order of the rows that they multiply to."""

    multiple_results = True

    def result_type(self, x: TensorType) -> Types:
        square = require_square(x, "lu")
        return square, TensorType(dtypes.int64, square.dims[:-1])

    def evaluate(self, xp: Any, x: Any) -> Any:
        from scipy.linalg import get_lapack_funcs

        factor = get_lapack_funcs("getrf", [x])
        factors, orders = np.empty_like(x), np.empty(x.shape[:-1], np.int64)
        for place in np.ndindex(x.shape[:-2]) if x.size else ():
            factors[place], swaps, status = factor(x[place])
            if status:
                raise InvalidArgumentError("Input is not invertible.")
            order = list(range(len(swaps)))
            for row, other in enumerate(swaps):
                order[row], order[other] = order[other], order[row]
            orders[place] = order
        return factors, orders


@primitive
class Sylvester(_OnHost):
    """The `x` with `a @ x + x @ a = c`."""

    def result_type(self, a: TensorType, c: TensorType) -> TensorType:
        return c

    def evaluate(self, xp: Any, a: Any, c: Any) -> Any:
        from scipy.linalg import solve_sylvester

        return _for_each(lambda a, c: solve_sylvester(a, a, c), a, c)

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        by_c, raised = (
            emit(self, adjoint(emit, step.operands[0]), upstream),
            adjoint(emit, *step.results),
        )
        return [lambda: -times(emit, by_c, raised) - times(emit, raised, by_c), by_c]


@primitive
class MatrixRoot(_OnHost):
    """The principal square root. It is NaN for a real matrix that has no real one."""

    def result_type(self, x: TensorType) -> TensorType:
        return require_square(x, "sqrtm")

    def evaluate(self, xp: Any, x: Any) -> Any:
        from scipy.linalg import sqrtm

        def root(matrix: np.ndarray) -> Any:
            with warnings.catch_warnings(action="ignore"):  # A singular matrix may have a root.
                found = sqrtm(matrix)
            return np.nan if np.isrealobj(matrix) and found.imag.any() else found.astype(x.dtype)

        return _for_each(root, x)

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        return [emit(Sylvester, adjoint(emit, *step.results), upstream)]


def _solve_chained(bands: np.ndarray, rhs: np.ndarray, perturb: bool) -> np.ndarray:
    """Solves a batch of tridiagonal systems as one, in which nothing joins one to the next."""
    from scipy.linalg import get_lapack_funcs

    factor, solve = get_lapack_funcs(("gttrf", "gttrs"), [rhs])
    bands = np.moveaxis(bands, -2, 0).copy()
    bands[0, ..., -1] = bands[2, ..., 0] = 0
    # The wrappers need three rows at least, so two of the identity follow.
    above, middle, below = np.append(
        bands.reshape(3, -1), np.array([[0, 0], [1, 1], [0, 0]], rhs.dtype), 1
    )
    *factors, _ = factor(below[1:], middle, above[:-1])
    if perturb:
        least = np.finfo(rhs.dtype).eps * max(abs(bands).max(), np.finfo(rhs.dtype).tiny)
        factors[1][abs(factors[1]) < least] = least
    columns = np.pad(rhs.reshape(-1, rhs.shape[-1]), [(0, 2), (0, 0)])
    return solve(*factors, columns)[0][:-2].reshape(rhs.shape)


def shifted(emit: Emitter, x: Any, axis: int, by: int) -> Any:
    """`x` moved one place along an axis, later or earlier, with a zero in the gap."""
    dims = emit.dims(x)
    gap = emit.zeros([*dims[:axis], 1, *dims[axis + 1 :]], x.dtype)
    return emit.block(emit.concat([gap, x, gap], axis), [*[0] * axis, 1 - by], dims[: axis + 1])


@primitive
class TridiagonalSolve(_OnHost):
    """`bands[..., 3, rows]` has each row's entries right of, on and left of the diagonal."""

    def result_type(self, bands: TensorType, rhs: TensorType, *, perturb: bool) -> TensorType:
        same_dtype("tridiagonal_solve", bands, rhs)
        return require_matrices(rhs, "tridiagonal_solve")

    def evaluate(self, xp: Any, bands: Any, rhs: Any, *, perturb: bool) -> Any:
        if not rhs.size:
            return rhs
        if not perturb and np.isfinite(found := _solve_chained(bands, rhs, False)).all():
            return found
        # One system's NaN or scale must not reach the others.
        found = np.empty_like(rhs)
        for place in np.ndindex(rhs.shape[:-2]):
            one = _solve_chained(bands[place], rhs[place], perturb)
            found[place] = one if np.isfinite(one).all() else np.nan
        return found

    def gradient(self, emit: Emitter, step: Step, upstream: Any) -> list[Any]:
        bands, (solution,), rank = step.operands[0], step.results, upstream.ndim
        above, middle, below = (bands[..., n : n + 1, :] for n in range(3))
        flipped = [shifted(emit, below, rank - 1, -1), middle, shifted(emit, above, rank - 1, 1)]
        by_rhs = emit(
            self, conjugated(emit, emit.concat(flipped, rank - 2)), upstream, **step.attrs
        )

        def by_band(by: int) -> Any:
            products = by_rhs * conjugated(emit, shifted(emit, solution, rank - 2, by))
            return as_row(emit, -emit(Reduce, products, axes=(rank - 1,), kind="sum"))

        return [lambda: emit.concat([by_band(by) for by in (-1, 0, 1)], rank - 2), by_rhs]
