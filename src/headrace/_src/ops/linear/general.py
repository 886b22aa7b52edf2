"""Eigenvalues, factors and functions of general square matrices, and tridiagonal systems."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from headrace._src.autodiff.emitter import Emitter
from headrace._src.autodiff.overrides import stop_gradient
from headrace._src.control import regions
from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ir.types import INDEX
from headrace._src.ops.elementwise import ceil, conjugate, maximum, select
from headrace._src.ops.indexing import gather
from headrace._src.ops.linear.diagonals import band_part, diag_part
from headrace._src.ops.linear.products import matmul, matrix_transpose
from headrace._src.ops.linear.solvers import broadcast_system, solve, triangular_solve
from headrace._src.ops.reductions import reduce_max, reduce_sum, widened
from headrace._src.ops.sorting import argsort, index_dtype
from headrace._src.ops.transcendental import log
from headrace._src.prims import lapack
from headrace._src.prims.matrices import height_above_diagonal, require_square
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check_shape
from headrace._src.tensor.conversion import cast, convert, convert_alike
from headrace._src.tensor.shaping import dims_of, rank_of

# The coefficients of Padé's approximant of `exp` of degree 7. Up to this norm it is as accurate
# as float64 (Higham, 2005).
_PADE = [math.factorial(14 - n) / math.factorial(n) / math.factorial(7 - n) for n in range(8)]
_LARGEST_NORM = 0.95


class Lu(NamedTuple):
    lu: Tensor
    p: Tensor


@public
def eig(tensor: TensorLike, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The complex eigenvalues, and the eigenvectors of length 1, as columns.

    Those of a complex matrix rise in magnitude. Those of a real one come in no set order.
    """
    values, vectors = bind(lapack.Eig, convert(tensor), vectors=True)
    return values, vectors


@public
def eigvals(tensor: TensorLike, name: str | None = None) -> Tensor:
    """The eigenvalues of `eig`."""
    return bind(lapack.Eig, convert(tensor), vectors=False)[0]


@public
def lu(input: TensorLike, output_idx_type: Any = dtypes.int32, name: str | None = None) -> Lu:
    """Gives `l` below the diagonal and `u` from it on, and `p`, with `input[p] = (l + 1) @ u`."""
    factors, order = bind(lapack.Lu, convert(input))
    return Lu(factors, cast(order, index_dtype(output_idx_type)))


def _is_diagonal(x: Tensor) -> Tensor:
    return height_above_diagonal(Emitter(), x) == 0


@public
def lu_solve(
    lower_upper: TensorLike,
    perm: TensorLike,
    rhs: TensorLike,
    validate_args: bool = False,
    name: str | None = None,
) -> Tensor:
    """Solves `a @ x = rhs`, given `lower_upper, perm = lu(a)`. Arguments are always validated."""
    factors, rhs = broadcast_system(lower_upper, rhs, "lu_solve")
    rows, wanted = dims_of(rhs)[-2], dims_of(factors)[-1]
    check_shape(rows == wanted, "`rhs` has {} rows, and the matrices {}.", rows, wanted)
    order = shaping.broadcast(convert(perm), dims_of(rhs)[:-1])
    rhs = shaping.row(gather(rhs[None], order[None], batch_dims=rank_of(rhs) - 1), 0)
    halfway = triangular_solve(select(_is_diagonal(factors), 1, factors), rhs)
    return triangular_solve(factors, halfway, lower=False)


@public
def lu_matrix_inverse(
    lower_upper: TensorLike, perm: TensorLike, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The inverse of `a`, given `lower_upper, perm = lu(a)`."""
    factors = convert(lower_upper)
    return lu_solve(factors, perm, cast(_is_diagonal(factors), factors.dtype))


@public
def lu_reconstruct(
    lower_upper: TensorLike, perm: TensorLike, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """`a`, given `lower_upper, perm = lu(a)`."""
    factors = convert(lower_upper)
    lower = select(_is_diagonal(factors), 1, band_part(factors, -1, 0))
    product, back = matmul(lower, band_part(factors, 0, -1)), argsort(convert(perm))
    return shaping.row(gather(product[None], back[None], batch_dims=rank_of(factors) - 1), 0)


@public
def sqrtm(input: TensorLike, name: str | None = None) -> Tensor:
    """The principal square root of matrices. It is NaN for a real one that has no real root."""
    return bind(lapack.MatrixRoot, convert(input))


def _pade(x: Tensor) -> Tensor:
    powers = [cast(_is_diagonal(x), x.dtype), matmul(x, x)]
    powers.append(matmul(powers[1], powers[1]))
    powers.append(matmul(powers[1], powers[2]))
    even, odd = (sum(c * p for c, p in zip(_PADE[n::2], powers, strict=True)) for n in (0, 1))
    odd = matmul(x, odd)
    return solve(even - odd, even + odd)


@public
def expm(input: TensorLike, name: str | None = None) -> Tensor:
    """The exponential of matrices, by scaling and squaring. It is NaN where one is not finite."""
    given = convert(input)
    require_square(widened(given)._type, "expm")
    x = cast(given, dtypes.complex128 if given.dtype.is_complex else dtypes.float64)
    norms = reduce_max(reduce_sum(abs(stop_gradient(x)), -2, keepdims=True), -1, keepdims=True)
    is_finite = norms < math.inf
    halvings = ceil(log(select(is_finite, maximum(norms / _LARGEST_NORM, 1), 1)) / math.log(2))
    result = _pade(select(is_finite, x, 0) * cast(0.5**halvings, x.dtype))
    halvings = cast(halvings, dtypes.int64)
    most = reduce_max(halvings)

    def square(done: Tensor, y: Tensor) -> list[Tensor]:
        return [done + 1, shaping.fit(select(done < halvings, matmul(y, y), y), result._type)]

    start = [shaping.dim_tensor(0), result]
    _, squared = regions.repeat(lambda done, _: done < most, square, start, [INDEX, result._type])
    return cast(select(is_finite, squared, math.nan), given.dtype)


def _bands(diagonals: Any, layout: str) -> Tensor:
    """`[..., 3, rows]`. The last entry above the diagonal, and the first below it, are unused."""
    if layout == "compact":
        return convert(diagonals)
    if layout == "matrix":
        x = convert(diagonals)
        require_square(x._type, "tridiagonal_solve")
        moved = [lapack.shifted(Emitter(), x, rank_of(x) - 1, by) for by in (-1, 0, 1)]
        return shaping.stack([diag_part(part) for part in moved], rank_of(x) - 2)
    if layout != "sequence" or not isinstance(diagonals, list | tuple) or len(diagonals) != 3:
        raise ValueError(
            '`diagonals_format` is "compact", "matrix", or "sequence" for a list of 3.'
        )
    above, middle, below = convert_alike(*diagonals)
    *_, rows = dims = dims_of(middle)
    for length in (dims_of(above)[-1], dims_of(below)[-1]):
        text = "Beside a diagonal of {} entries, there cannot be {}."
        check_shape((length == rows) | (length == rows - 1), text, rows, length)
    blank, start = shaping.zeros(dims, middle.dtype), rows - dims_of(below)[-1]
    below = shaping.with_block(blank, below, [*[0] * (len(dims) - 1), start])
    return shaping.stack([shaping.with_block(blank, above, []), middle, below], len(dims) - 1)


@public
def tridiagonal_solve(
    diagonals: Any,
    rhs: TensorLike,
    diagonals_format: str = "compact",
    transpose_rhs: bool = False,
    conjugate_rhs: bool = False,
    name: str | None = None,
    partial_pivoting: bool = True,
    perturb_singular: bool = False,
) -> Tensor:
    """Solves tridiagonal systems for vectors or matrices `rhs`. It always pivots.

    "compact" `diagonals` are `[..., 3, rows]`: those above, on and below the main one. A singular
    system gives NaN, unless `perturb_singular` lets its pivots be moved off zero.
    """
    bands = _bands(diagonals, diagonals_format)
    x = convert(rhs, bands.dtype)
    is_vector = rank_of(x) == rank_of(bands) - 1
    x = x[..., None] if is_vector else matrix_transpose(x) if transpose_rhs else x
    if rank_of(x) != rank_of(bands) or rank_of(x) < 2:
        raise ShapeError(f"Diagonals of shape {bands.shape} do not fit `rhs` of shape {x.shape}.")
    *batch, rows, _ = dims_of(x)
    for have, want in zip(dims_of(bands), [*batch, 3, rows], strict=True):
        check_shape(have == want, "The diagonals have a dimension of {}, and need {}.", have, want)
    x = conjugate(x) if conjugate_rhs else x
    solution = bind(lapack.TridiagonalSolve, bands, x, perturb=bool(perturb_singular))
    return solution[..., 0] if is_vector else solution


@public
def tridiagonal_matmul(
    diagonals: Any, rhs: TensorLike, diagonals_format: str = "compact", name: str | None = None
) -> Tensor:
    """The product of tridiagonal matrices, given as to `tridiagonal_solve`, and matrices `rhs`."""
    bands = _bands(diagonals, diagonals_format)[..., None]
    x = convert(rhs, bands.dtype)
    rows, wanted, axis = dims_of(x)[-2], dims_of(bands)[-2], rank_of(x) - 2
    check_shape(rows == wanted, "`rhs` has {} rows, and the matrices {}.", rows, wanted)
    above, below = bands[..., 0, :-1, :] * x[..., 1:, :], bands[..., 2, 1:, :] * x[..., :-1, :]
    middle = bands[..., 1, :, :] * x
    blank = shaping.zeros(dims_of(middle), x.dtype)
    above = shaping.with_block(blank, above, [])
    return above + middle + shaping.with_block(blank, below, [*[0] * axis, 1])
