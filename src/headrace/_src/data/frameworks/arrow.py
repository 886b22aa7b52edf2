"""Arrow's arrays and tables as tensors."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types as kinds

from headrace._src.core import dtypes
from headrace._src.core.errors import DTypeError, InvalidArgumentError
from headrace._src.ops.ragged.tensor import RaggedTensor
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert, from_array

_TEXT = (kinds.is_string, kinds.is_large_string, kinds.is_binary, kinds.is_large_binary)


def from_arrow(value: Any) -> Any:
    """A copy of an array, or a dict with one of each column of a table or a record batch."""
    if isinstance(value, pa.Table | pa.RecordBatch):
        names = value.column_names
        if len(set(names)) < len(names):
            raise ValueError(f"The columns of a table must have different names, not {names}.")
        return {name: _column(value.column(name), name) for name in names}
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return _column(value, "")
    return convert(value.as_py() if isinstance(value, pa.Scalar) else value)


def _column(array: Any, name: str) -> Any:
    if isinstance(array, pa.ChunkedArray):
        array = _joined(array)
    kind, label = array.type, f"The column {name!r}" if name else "The array"
    if kinds.is_dictionary(kind):
        return _column(array.dictionary_decode(), name)
    if isinstance(kind, pa.FixedShapeTensorType) and not kind.permutation:
        return shaping.reshape(_column(array.storage, name), [len(array), *kind.shape])
    if array.null_count and not kinds.is_floating(kind):
        raise InvalidArgumentError(
            f"{label} has nulls, which only floats can hold, as NaN. Replace them with "
            "`fill_null`, or leave their rows out with `drop_null`."
        )
    if kinds.is_struct(kind):
        pairs = zip(kind, array.flatten(), strict=True)
        return {field.name: _column(part, f"{name}.{field.name}") for field, part in pairs}
    if kinds.is_list(kind) or kinds.is_large_list(kind) or kinds.is_fixed_size_list(kind):
        return _rows(array, _column(array.flatten(), name))
    if _is_text(kind):
        items = array.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
        return from_array(items, dtypes.string)
    if kinds.is_temporal(kind) and not kinds.is_interval(kind):
        array = array.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    elif not (kinds.is_integer(kind) or kinds.is_floating(kind) or kinds.is_boolean(kind)):
        raise DTypeError(f"{label} is of type {kind}, which no tensor has. Cast it or drop it.")
    return convert(array.to_numpy(zero_copy_only=False))


def _is_text(kind: Any) -> bool:
    is_view = str(kind) in ("string_view", "binary_view")
    return is_view or kinds.is_fixed_size_binary(kind) or any(test(kind) for test in _TEXT)


def _joined(chunks: Any) -> Any:
    if _is_text(chunks.type):  # Together they may be too long for offsets of 32 bits.
        chunks = chunks.cast(pa.large_binary())
    return chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()


def _rows(lists: Any, values: Any) -> Any:
    if isinstance(values, dict):
        return {name: _rows(lists, part) for name, part in values.items()}
    if not kinds.is_fixed_size_list(lists.type):
        splits = lists.offsets.to_numpy().astype(np.int64) if len(lists) else np.zeros(1, np.int64)
        return RaggedTensor.from_row_splits(values, splits - splits[0], validate=False)
    size = lists.type.list_size
    if isinstance(values, Tensor):
        return shaping.reshape(values, [len(lists), size, *values._type.dims[1:]])
    return RaggedTensor.from_row_splits(values, np.arange(len(lists) + 1) * size, validate=False)
