"""Sparse versions of dense ops. Each takes the dense op first, as `op`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.ops.sparse import layout
from headrace._src.ops.sparse.tensor import SparseTensor
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import cast, convert

Op = Callable[..., Any]


def on_values(op: Op, /, *args: Any, **kwargs: Any) -> SparseTensor:
    return layout.map_values(op, *args, **kwargs)


def rank(op: Op, input: SparseTensor, name: str | None = None) -> Tensor:
    return convert(len(input._dims))


def shape(op: Op, input: SparseTensor, out_type: Any = None, name: str | None = None) -> Tensor:
    return cast(input.dense_shape, dtypes.as_dtype(out_type or dtypes.int32))


def size(op: Op, input: SparseTensor, out_type: Any = None, name: str | None = None) -> Tensor:
    dtype = dtypes.as_dtype(out_type or dtypes.int32)
    return shaping.dim_tensor(shaping.product(input._dims), dtype)
