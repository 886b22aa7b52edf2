"""Products and transposes of matrices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import conjugate as conjugated
from headrace._src.ops.versions import ragged_ops
from headrace._src.tensor import operators, shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check_shape
from headrace._src.tensor.conversion import cast, convert, convert_alike
from headrace._src.tensor.shaping import Dim, dims_of, product, rank_of, reshape


def require_same_dim(a: Dim, b: Dim, what: str) -> Dim:
    """Checks that two dimensions agree, at run time if need be. Returns the better known."""
    if not shaping.same_dim(a, b):
        check_shape(a == b, what + ": {} vs. {}.", a, b)
    return a if isinstance(a, int) else b


def require_matrices(x: Tensor, op: str) -> Tensor:
    if rank_of(x) < 2:
        raise ShapeError(f"`{op}` needs a tensor of rank 2 or more, and got shape {x.shape}.")
    return x


def swap_last_axes(x: Tensor) -> Tensor:
    rank = rank_of(x)
    return shaping.transpose(x, [*range(rank - 2), rank - 1, rank - 2])


def times_matrix(a: Tensor, b: Tensor, transpose_b: bool = False) -> Tensor:
    """Multiplies the vectors along the last axis of `a` by the one matrix `b`, in one product."""
    *batch, inner = dims_of(a)
    flat = operators.matmul(reshape(a, [product(batch), inner]), b, False, transpose_b)
    return reshape(flat, [*batch, dims_of(b)[0 if transpose_b else 1]])


@public(ragged=ragged_ops.derived.matmul)
def matmul(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    output_type: Any = None,
    grad_a: bool = False,
    grad_b: bool = False,
    name: str | None = None,
) -> Tensor:
    """Multiplies matrices over the last two axes. The other axes broadcast.

    The `is_sparse` and `grad` flags are hints, which do not change the result.
    """
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise ValueError("Only one of `transpose` and `adjoint` can be True for an operand.")
    if output_type is not None:
        a, b = (cast(convert(x), dtypes.as_dtype(output_type)) for x in (a, b))
    elif type(a) is not Tensor or type(b) is not Tensor:
        a, b = convert_alike(a, b)
    if adjoint_a:
        a, transpose_a = conjugated(a), True
    if adjoint_b:
        b, transpose_b = conjugated(b), True
    if not transpose_a and rank_of(a) > 2 and rank_of(b) == 2:
        return times_matrix(a, b, bool(transpose_b))
    return operators.matmul(a, b, bool(transpose_a), bool(transpose_b))


@public
def matvec(
    a: TensorLike,
    b: TensorLike,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Multiplies the matrices `a` by the vectors `b`. Leading axes broadcast."""
    a, b = convert_alike(a, b)
    if rank_of(a) == 2 and rank_of(b) > 1 and not adjoint_a:
        return times_matrix(b, a, transpose_b=not transpose_a)
    column = matmul(a, shaping.expand(b, rank_of(b)), transpose_a, adjoint_a=adjoint_a)
    return reshape(column, dims_of(column)[:-1])


@public
def matrix_transpose(
    a: TensorLike, name: str | None = "matrix_transpose", conjugate: bool = False
) -> Tensor:
    """Swaps the last two axes."""
    swapped = swap_last_axes(require_matrices(convert(a), "matrix_transpose"))
    return conjugated(swapped) if conjugate else swapped


@public
def adjoint(matrix: TensorLike, name: str | None = None) -> Tensor:
    """The conjugate transpose of each matrix."""
    return matrix_transpose(matrix, conjugate=True)


def _contracted_axes(axes: Any, rank_a: int, rank_b: int) -> tuple[list[int], list[int]]:
    if not isinstance(axes, list | tuple):
        axes = np.asarray(axes).tolist()
    if isinstance(axes, int):
        if not 0 <= axes <= min(rank_a, rank_b):
            raise ShapeError(f"`axes` must be in [0, {min(rank_a, rank_b)}], and is {axes}.")
        return list(range(rank_a - axes, rank_a)), list(range(axes))
    if len(axes) != 2:
        raise ShapeError(f"`axes` must be an integer or a pair of lists, and is {axes}.")
    of_a, of_b = (
        [shapes.normalize_axis(axis, rank) for axis in np.ravel(given).tolist()]
        for given, rank in zip(axes, (rank_a, rank_b), strict=True)
    )
    if len(of_a) != len(of_b):
        raise ShapeError(f"`axes` must name as many axes of `a` as of `b`, and is {axes}.")
    return of_a, of_b


def _as_matrices(
    x: Tensor, batch: Sequence[int], rows: Sequence[int], columns: Sequence[int]
) -> tuple[Tensor, bool]:
    """`x` with `rows` and `columns` merged, and whether it is transposed, which saves a copy."""
    transposed = bool(rows and columns) and columns[0] < rows[0]
    first, second = (columns, rows) if transposed else (rows, columns)
    dims = dims_of(x)
    merged = [product(dims[axis] for axis in group) for group in (first, second)]
    order = [*batch, *first, *second]
    if order != list(range(len(dims))):
        x = shaping.transpose(x, order)
    return reshape(x, [*(dims[axis] for axis in batch), *merged]), transposed


def contract(
    a: Tensor,
    b: Tensor,
    summed: tuple[Sequence[int], Sequence[int]],
    batch: tuple[Sequence[int], Sequence[int]] = ((), ()),
) -> Tensor:
    """Sums products over paired axes. The result has the batch axes, the rest of `a`'s, then
    the rest of `b`'s."""
    dims_a, dims_b = dims_of(a), dims_of(b)
    for i, j in zip(*summed, strict=True):
        require_same_dim(dims_a[i], dims_b[j], "The contracted dimensions differ")
    free_a = [axis for axis in range(len(dims_a)) if axis not in (*summed[0], *batch[0])]
    free_b = [axis for axis in range(len(dims_b)) if axis not in (*summed[1], *batch[1])]
    a, transpose_a = _as_matrices(a, batch[0], free_a, summed[0])
    b, transpose_b = _as_matrices(b, batch[1], summed[1], free_b)
    result = operators.matmul(a, b, transpose_a, transpose_b)
    free = [*(dims_a[axis] for axis in free_a), *(dims_b[axis] for axis in free_b)]
    return reshape(result, [*dims_of(result)[:-2], *free])


@public
def tensordot(a: TensorLike, b: TensorLike, axes: TensorLike, name: str | None = None) -> Tensor:
    """Sums products over the last `axes` axes of `a` and the first of `b`, or over two lists."""
    a, b = convert_alike(a, b)
    return contract(a, b, _contracted_axes(axes, rank_of(a), rank_of(b)))


@public
def cross(a: TensorLike, b: TensorLike, name: str | None = None) -> Tensor:
    """The cross products of the 3-vectors along the last axis."""
    a, b = convert_alike(a, b)
    if not rank_of(a):
        raise ShapeError("`cross` needs vectors, and got a scalar.")
    shape = shapes.merge(shapes.merge(a._type.dims, b._type.dims), (*a._type.dims[:-1], 3))
    u, v = ([shaping.as_shape(x, shape)[..., i] for i in range(3)] for x in (a, b))
    parts = [u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return shaping.stack(parts, rank_of(a) - 1)
