"""Arrow's arrays and tables as tensors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc
from pyarrow import types as kinds

from headrace._src.core import dtypes
from headrace._src.core.errors import DTypeError, InvalidArgumentError
from headrace._src.ops.ragged.tensor import RaggedTensor
from headrace._src.ops.shapes import transpose
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert, from_array

_TEXT = (kinds.is_string, kinds.is_large_string, kinds.is_binary, kinds.is_large_binary)


def from_arrow(value: Any, defaults: Mapping[str, Any] | None = None) -> Any:
    """A copy of an array, or a dict with one of each column of a table or a record batch.

    `defaults` has the value for the nulls of a column, or of a field such as "site.depth".
    """
    if isinstance(value, pa.Table | pa.RecordBatch):
        names = value.column_names
        if len(set(names)) < len(names):
            raise ValueError(f"The columns of a table must have different names, not {names}.")
        return {name: _column(value.column(name), name, defaults or {}) for name in names}
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return _column(value, "", {})
    return convert(value.as_py() if isinstance(value, pa.Scalar) else value)


def _column(array: Any, name: str, defaults: Mapping[str, Any]) -> Any:
    if isinstance(array, pa.ChunkedArray):
        array = _joined(array)
    kind, label = array.type, f"The column {name!r}" if name else "The array"
    if kinds.is_dictionary(kind):
        return _column(array.dictionary_decode(), name, defaults)
    if isinstance(kind, pa.FixedShapeTensorType):
        stored = shaping.reshape(_column(array.storage, name, defaults), [len(array), *kind.shape])
        return transpose(
            stored, [0, *(1 + axis for axis in kind.permutation or range(len(kind.shape)))]
        )
    if isinstance(kind, pa.BaseExtensionType) and _is_text(kind.storage_type):  # JSON and UUIDs.
        return _column(array.storage, name, defaults)
    if kinds.is_run_end_encoded(kind):
        return _column(pc.run_end_decode(array), name, defaults)
    if name in defaults:
        array = _filled(array, defaults[name], label)
        kind = array.type
    if kinds.is_struct(kind):  # Its nulls are those of each field.
        parts = {field.name: part for field, part in zip(kind, array.flatten(), strict=True)}
        inherited = {f"{name}.{key}": defaults[name] for key in parts if name in defaults}
        inner = {**inherited, **defaults}
        return {key: _column(part, f"{name}.{key}", inner) for key, part in parts.items()}
    if array.null_count and not kinds.is_floating(kind):
        raise InvalidArgumentError(
            f"{label} has nulls, which only floats can hold, as NaN. Replace them with "
            "`fill_null`, or give `ParquetDataset` a value for them in `defaults`."
        )
    if kinds.is_list(kind) or kinds.is_large_list(kind) or kinds.is_fixed_size_list(kind):
        return _rows(array, _column(array.flatten(), name, defaults))
    if _is_text(kind):
        items = array.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
        return from_array(items, dtypes.string)
    if kinds.is_temporal(kind) and not kinds.is_interval(kind):
        array = array.view(pa.int32() if kind.bit_width == 32 else pa.int64())
    elif not (kinds.is_integer(kind) or kinds.is_floating(kind) or kinds.is_boolean(kind)):
        raise DTypeError(f"{label} is of type {kind}, which no tensor has. Cast it or drop it.")
    return convert(array.to_numpy(zero_copy_only=False))


def _filled(array: Any, default: Any, label: str) -> Any:
    """A missing list is empty, or if its size is fixed, full of nulls, which are filled later."""
    kind = array.type
    if kinds.is_struct(kind):
        return array
    if kinds.is_list(kind) or kinds.is_large_list(kind) or kinds.is_fixed_size_list(kind):
        return array.fill_null(pa.scalar([None] * getattr(kind, "list_size", 0), kind))
    if kinds.is_null(kind):
        return pa.repeat(default, len(array))
    try:
        if kinds.is_integer(kind) and default != int(default):
            raise ValueError
        return array.fill_null(pa.scalar(default, kind))
    except (TypeError, ValueError, OverflowError, pa.ArrowException):
        raise DTypeError(f"{label} is of type {kind}, and its default is {default!r}.") from None


def _is_text(kind: Any) -> bool:
    is_view = str(kind) in ("string_view", "binary_view")
    return is_view or kinds.is_fixed_size_binary(kind) or any(test(kind) for test in _TEXT)


def _joined(chunks: Any) -> Any:
    if _is_text(chunks.type):  # Together they may be too long for offsets of 32 bits.
        chunks = chunks.cast(pa.large_binary())
    if not chunks.num_chunks:
        return pa.nulls(0, chunks.type)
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
