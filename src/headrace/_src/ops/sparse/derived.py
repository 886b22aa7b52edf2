"""Sparse versions of dense ops. Each takes the dense op first, as `op`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.sites import warn
from headrace._src.ops.sparse import layout
from headrace._src.ops.sparse.tensor import SparseTensor
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import Dim

Op = Callable[..., Any]


def on_values(op: Op, /, *args: Any, **kwargs: Any) -> SparseTensor:
    return layout.map_values(op, *args, **kwargs)


def rank(op: Op, input: SparseTensor, name: str | None = None) -> Tensor:
    return convert(len(input._dims))


def shape(op: Op, input: SparseTensor, out_type: Any = None, name: str | None = None) -> Tensor:
    dtype = dtypes.as_dtype(out_type or dtypes.int32)
    sizes = [_dimension(dim, dtype) for dim in input._dims]
    return shaping.stack(sizes) if sizes else shaping.zeros([0], dtype)


def _dimension(dim: Dim, dtype: DType) -> Tensor:
    if dtype is not dtypes.int32 or isinstance(dim, Tensor) or dim < 2**31:
        return shaping.size_tensor(dim, dtype)
    # No error, as programs read `tf.shape(x)[0]` beside an axis of hashed ids.
    warn(f"A dimension of {dim} wraps around in int32.", "Pass `out_type=tf.int64`.")
    return cast(shaping.dim_tensor(dim), dtype)


def size(op: Op, input: SparseTensor, out_type: Any = None, name: str | None = None) -> Tensor:
    dtype = dtypes.as_dtype(out_type or dtypes.int32)
    if dtype.is_floating:
        return convert(shaping.product(shaping.dim_tensor(x, dtype) for x in input._dims), dtype)
    return shaping.size_tensor(layout.cell_count(input._dims), dtype)
