"""The attributes of a graph's nodes as Python values, in both directions."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DataLossError, UnimplementedError
from headrace._src.core.shapes import Shape
from headrace._src.formats import tensor_protos
from headrace._src.raw_ops.signatures import GRAPH_DTYPES

_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}
_BY_NUMBER = {dtype.as_datatype_enum: dtype for dtype in GRAPH_DTYPES.values()}


def read_dtype(number: int) -> DType:
    if number not in _BY_NUMBER:
        raise UnimplementedError(f"Headrace lacks TensorFlow's dtype number {number}.")
    return _BY_NUMBER[number]


def read_shape(message: Any) -> Shape | None:
    if message.unknown_rank:
        return None
    if len(message.dim) > shapes.MAX_RANK:
        raise DataLossError(f"a shape has {len(message.dim)} dimensions")
    return tuple(None if dim.size < 0 else dim.size for dim in message.dim)


def shape_message(shape: Any) -> dict[str, Any]:
    if shape is None:
        return {"unknown_rank": True}
    return {"dim": [{"size": -1 if dim is None else dim} for dim in shape]}


def dtype_of(array: np.ndarray) -> DType:
    return dtypes.BY_NUMPY[array.dtype]


def node_name(text: str) -> str:
    """`text` with only the characters that a node's name may have."""
    return re.sub(r"[^\w./-]", "_", text, flags=re.ASCII).lstrip("_/-") or "node"


_READERS: dict[str, Any] = {
    "string": lambda text: text.decode(errors="surrogateescape"),
    "type": read_dtype,
    "shape": read_shape,
    "func": lambda function: function.name,
}
_WRITERS: dict[str, Any] = {
    "string": lambda x: x if isinstance(x, bytes) else x.encode(errors="surrogateescape"),
    "type": lambda dtype: dtype.as_datatype_enum,
    "shape": shape_message,
    "tensor": tensor_protos.message_of,
    "func": lambda name: {"name": name},
}


def _parts(kind: str) -> tuple[str, bool]:
    """The kind of an item, and whether there is a list of them."""
    return (kind[5:-1], True) if kind.startswith("list(") else (kind, False)


def read_attribute(kind: str, message: Any) -> Any:
    """A function is given as its name, and a tensor as its message, which may be large."""
    item, is_list = _parts(kind)
    field, read = _FIELDS.get(item, item), _READERS.get(item, lambda value: value)
    if is_list:
        return list(map(read, getattr(message.list, field)))
    if message.WhichOneof("value") != field:
        raise DataLossError(f"an attribute should be of kind {kind}")
    return read(getattr(message, field))


def attribute_message(kind: str, value: Any) -> dict[str, Any]:
    item, is_list = _parts(kind)
    field, write = _FIELDS.get(item, item), _WRITERS.get(item, lambda value: value)
    return {"list": {field: list(map(write, value))}} if is_list else {field: write(value)}
