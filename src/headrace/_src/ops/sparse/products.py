"""Products whose result is sparse."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.errors import ShapeError
from headrace._src.core.sites import public
from headrace._src.ops.indexing import gather
from headrace._src.ops.linear.products import matrix_transpose
from headrace._src.ops.ragged import splits
from headrace._src.ops.reductions import reduce_sum
from headrace._src.ops.sparse import layout
from headrace._src.ops.sparse.arithmetic import coalesced
from headrace._src.ops.sparse.tensor import SparseTensor, from_columns
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert


@public
def sparse_matmul(a: SparseTensor, b: SparseTensor) -> SparseTensor:
    """Multiplies two matrices, or two batches of as many. The result stores no zeros."""
    if len(a._dims) != len(b._dims) or len(a._dims) < 2:
        raise ShapeError(f"Expected matrices of equal rank, and got {a.shape} and {b.shape}.")
    for mine, theirs in zip([*a._dims[:-2], a._dims[-1]], b._dims[:-1], strict=True):
        check(mine == theirs, "Cannot multiply, as dimensions of {} and {} differ.", mine, theirs)
    b = layout.reorder(b)
    row_dims = b._dims[:-1]
    lengths = splits.histogram(
        layout.flat_places(b._columns[:-1], row_dims), shaping.product(row_dims)
    )
    # Each cell of `a` meets all the cells in one row of `b`.
    met = layout.flat_places([*a._columns[:-2], a._columns[-1]], row_dims)
    starts = splits.take(splits.from_lengths(lengths), met)
    in_b, bounds = splits.ranges(starts, splits.take(lengths, met))
    in_a = splits.row_ids(bounds)
    columns = [*(splits.take(x, in_a) for x in a._columns[:-1]), splits.take(b._columns[-1], in_b)]
    terms = splits.take(a._values, in_a) * splits.take(b._values, in_b)
    total = coalesced(from_columns(columns, terms, [*a._dims[:-1], b._dims[-1]]), "sum")
    return layout.retain(total, total._values != 0)


@public
def sampled_addmm(
    indices: TensorLike,
    values: TensorLike,
    dense_shape: TensorLike,
    mat1: TensorLike,
    mat2: TensorLike,
    beta: TensorLike = 1.0,
    alpha: TensorLike = 1.0,
    output_type: Any = dtypes.float32,
) -> tuple[Tensor, Tensor, Tensor]:
    """The parts of a sparse matrix, with the values `beta * values + alpha * (mat1 @ mat2)` at its
    cells. Any batch axes come first in `indices[..., cells, 2]`, `values` and the matrices."""
    cells, shape, dtype = convert(indices), convert(dense_shape), dtypes.as_dtype(output_type)
    a, b, given = (cast(convert(x, hint=dtype), dtype) for x in (mat1, mat2, values))
    sides = shaping.dims_tensor([shaping.dims_of(a)[-2], shaping.dims_of(b)[-1]], shape.dtype)
    check(shape == sides, "`dense_shape` is {}, and the product's is {}.", shape, sides)
    batch = shaping.rank_of(a) - 2
    rows, columns = (
        gather(x[None], cells[None, ..., side], batch_dims=batch + 1)[0]
        for side, x in enumerate([a, matrix_transpose(b)])
    )
    return cells, reduce_sum(rows * columns, -1) * alpha + given * beta, shape
