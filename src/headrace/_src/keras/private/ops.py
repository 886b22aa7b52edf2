"""Ops that Keras takes from TensorFlow's private modules."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.control.branches import cond
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import clip_by_value
from headrace._src.ops.sparse import SparseTensor
from headrace._src.ops.sparse.products import sparse_matmul
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import convert_alike


def smart_cond(
    pred: TensorLike,
    true_fn: Callable[[], Any] | None = None,
    false_fn: Callable[[], Any] | None = None,
    name: str | None = None,
) -> Any:
    """`tf.cond`, which already traces one branch only if the condition is known."""
    return cond(pred, true_fn, false_fn)


@public
def dynamic_update_slice(input: TensorLike, update: TensorLike, indices: TensorLike) -> Tensor:
    """`input` with `update` put at `indices`, which are moved as far as it takes to fit."""
    whole, part = convert_alike(input, update)
    starts, outer, inner = shaping.to_dims(indices), shaping.dims_of(whole), shaping.dims_of(part)
    if not len(starts) == len(outer) == len(inner):
        raise ValueError(
            f"A tensor of rank {len(outer)} takes an update of that rank and as many indices. "
            f"It got rank {len(inner)} and {len(starts)} indices."
        )
    for axis, room in enumerate(a - b for a, b in zip(outer, inner, strict=True)):
        check(room >= 0, f"The update is larger than the tensor along axis {axis}.")
        start, last = shaping.dim_tensor(starts[axis]), shaping.dim_tensor(room)
        starts[axis] = shaping.to_dim(clip_by_value(start, 0, last))
    return shaping.with_block(whole, part, starts)


# Keras multiplies two sparse matrices through these three. The form in between is sparse too.


def sparse_tensor_to_csr_sparse_matrix(
    indices: TensorLike, values: TensorLike, dense_shape: TensorLike
) -> SparseTensor:
    return SparseTensor(indices, values, dense_shape)


def sparse_matrix_sparse_mat_mul(a: SparseTensor, b: SparseTensor, type: Any) -> SparseTensor:
    return sparse_matmul(a, b)


def csr_sparse_matrix_to_sparse_tensor(sparse_matrix: SparseTensor, type: Any) -> SparseTensor:
    return sparse_matrix
