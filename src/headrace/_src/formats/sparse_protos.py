"""A sparse tensor as three strings: its indices, values and shape, each a serialized tensor."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.errors import DTypeError, InvalidArgumentError, ShapeError
from headrace._src.core.sites import public
from headrace._src.formats.tensor_protos import ParseTensor, SerializeTensor, serialize_tensor
from headrace._src.ir.types import TensorType, object_scalar
from headrace._src.ops.ragged import splits
from headrace._src.ops.sparse import layout
from headrace._src.ops.sparse.tensor import SparseTensor, require_sparse
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.notes import noted
from headrace._src.tensor.trace import current

# Each name holds its class's one instance, which type checkers cannot tell.
_SERIALIZE: Any = SerializeTensor
_PARSE: Any = ParseTensor


def _require_strings(out_type: Any) -> None:
    if dtypes.as_dtype(out_type) is not dtypes.string:
        raise DTypeError("A sparse tensor can be serialized only to `tf.string`.")


@public
def serialize_sparse(
    sp_input: SparseTensor, out_type: Any = dtypes.string, name: str | None = None
) -> Tensor:
    """A vector of three strings. A stack of such vectors is for `deserialize_many_sparse`."""
    _require_strings(out_type)
    x = require_sparse(sp_input)
    return shaping.stack([serialize_tensor(part) for part in (x.indices, x.values, x.dense_shape)])


@public
def serialize_many_sparse(
    sp_input: SparseTensor, out_type: Any = dtypes.string, name: str | None = None
) -> Tensor:
    """`serialize_sparse` of each row, as `[rows, 3]`."""
    _require_strings(out_type)
    x = layout.reorder(require_sparse(sp_input))
    if len(x._dims) < 2:
        raise ShapeError(f"Expected a rank of 2 or more, and got shape {x.shape}.")
    kinds = dtypes.int64, x.dtype, dtypes.int64

    def serialized(bounds: Any, indices: Any, values: Any, shape: Any) -> list[np.ndarray]:
        rows = np.empty((len(bounds) - 1, 3), object)
        for row, start, end in zip(rows, bounds, bounds[1:], strict=False):
            parts = indices[start:end, 1:], values[start:end], shape[1:]
            for place, (part, kind) in enumerate(zip(parts, kinds, strict=True)):
                row[place] = _SERIALIZE.evaluate(np, part, dtype=kind).item()
        return [rows]

    @noted("serialize_sparse")
    def by_row(*parts: Tensor) -> Tensor:
        bounds = splits.from_row_ids(x._columns[0], x._dims[0])
        type_ = TensorType(dtypes.string, (x.shape[0], 3))
        return host_call(serialized, [bounds, *parts], [type_])[0]

    return by_row(x.indices, x.values, x.dense_shape)


def _stacked(rows: np.ndarray, dtype: dtypes.DType, rank: int | None) -> list[np.ndarray]:
    """The indices, values and shape of the serialized tensors, with a first axis for them."""
    if not len(rows):
        raise InvalidArgumentError("There must be at least one serialized sparse tensor.")
    found = []
    for number, row in enumerate(rows):
        indices, values, shape = (
            _PARSE.evaluate(np, object_scalar(part), dtype=kind)
            for part, kind in zip(row, (dtypes.int64, dtype, dtypes.int64), strict=True)
        )
        rank = rank or shape.size + 1
        wanted = (values.size, rank - 1), (values.size,), (rank - 1,)
        if (indices.shape, values.shape, shape.shape) != wanted:
            raise InvalidArgumentError(f"Row {number} is no sparse tensor of rank {rank - 1}.")
        found.append((np.insert(indices, 0, number, 1), values, shape))
    all_indices, all_values, shapes = zip(*found, strict=True)
    shape = np.insert(np.max(shapes, 0), 0, len(rows))
    return [np.concatenate(all_indices), np.concatenate(all_values), shape]


@public
def deserialize_many_sparse(
    serialized_sparse: TensorLike, dtype: Any, rank: int | None = None, name: str | None = None
) -> SparseTensor:
    """Stacks the sparse tensors of `[rows, 3]` strings, in a shape that holds the largest.

    `rank` is that of the result. While tracing it must be given.
    """
    if rank is None and current.trace is not None:
        raise ValueError("While tracing, `deserialize_many_sparse` needs the `rank` of its result.")
    rows = convert(serialized_sparse, dtypes.string)
    return SparseTensor(*deserialized_parts(rows, dtypes.as_dtype(dtype), rank))


@noted("deserialize_sparse")
def deserialized_parts(rows: Tensor, dtype: dtypes.DType, rank: int | None) -> list[Tensor]:
    rows = shaping.fit(rows, rows._type.with_shape([None, 3]))
    shapes = (dtypes.int64, (None, rank)), (dtype, (None,)), (dtypes.int64, (rank,))
    types = [TensorType(*shape) for shape in shapes]
    return host_call(lambda rows: _stacked(rows, dtype, rank), [rows], types)
