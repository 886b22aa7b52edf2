"""Decompositions of matrices, and what follows from their singular values."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import select
from headrace._src.ops.linear.products import matmul
from headrace._src.ops.reductions import reduce_max, reduce_sum
from headrace._src.prims import decompositions
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert


class Qr(NamedTuple):
    q: Tensor
    r: Tensor


@public
def svd(
    tensor: TensorLike,
    full_matrices: bool = False,
    compute_uv: bool = True,
    name: str | None = None,
) -> Any:
    """Returns `s, u, v` with `tensor = u @ diag(s) @ adjoint(v)`, or only `s`, largest first."""
    vectors = ("full" if full_matrices else "thin") if compute_uv else None
    results = bind(decompositions.Svd, convert(tensor), vectors=vectors)
    return tuple(results) if compute_uv else results[0]


@public
def qr(input: TensorLike, full_matrices: bool = False, name: str | None = None) -> Qr:
    """Returns `q` with orthonormal columns and an upper triangular `r`: `input = q @ r`."""
    return Qr(*bind(decompositions.Qr, convert(input), full=bool(full_matrices)))


@public
def eigh(tensor: TensorLike, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The eigenvalues, in rising order, and the eigenvectors, as columns, of self-adjoint
    matrices. Only the lower triangle is read."""
    values, vectors = bind(decompositions.Eigh, convert(tensor), vectors=True)
    return cast(values, vectors._dtype), vectors


@public
def eigvalsh(tensor: TensorLike, name: str | None = None) -> Tensor:
    """The eigenvalues of `eigh`."""
    x = convert(tensor)
    return cast(bind(decompositions.Eigh, x, vectors=False)[0], x._dtype)


def _rounding_error(x: Tensor, values: Tensor) -> Tensor:
    """How small a singular value is noise, relative to the largest."""
    rows, columns = shaping.dims_of(x)[-2:]
    side = shaping.dim_tensor(shaping.choose(rows > columns, rows, columns), values._dtype)
    return side * float(np.finfo(values._dtype.numpy).eps)


@public
def pinv(
    a: TensorLike, rcond: TensorLike = None, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The pseudo-inverse. Singular values up to `rcond` times the largest count as 0."""
    x = convert(a)
    values, u, v = svd(x)
    ratio = 10 * _rounding_error(x, values) if rcond is None else convert(rcond, values._dtype)
    cutoff = ratio * reduce_max(values, -1)
    is_kept = values > shaping.expand(cutoff, shaping.rank_of(cutoff))
    inverses = cast(select(is_kept, 1 / select(is_kept, values, 1), 0), x._dtype)
    return matmul(v * shaping.expand(inverses, shaping.rank_of(inverses) - 1), u, adjoint_b=True)


@public
def matrix_rank(
    a: TensorLike, tol: TensorLike = None, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The number of singular values above `tol`, which by default is their rounding error."""
    x = convert(a, hint=dtypes.float32)
    values = svd(x, compute_uv=False)
    if tol is None:
        tol = _rounding_error(x, values) * reduce_max(values, -1, keepdims=True)
    return reduce_sum(cast(values > tol, dtypes.int32), -1)
