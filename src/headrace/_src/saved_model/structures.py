"""The arguments and results of saved functions: their messages, and their order as tensors.

A graph's function takes and gives plain tensors. They are the leaves of a structure, with the keys
of dicts sorted, and each ragged or sparse tensor taken apart as TensorFlow does it.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import DataLossError
from headrace._src.core.shapes import TensorShape
from headrace._src.core.specs import TensorSpec, TypeSpec
from headrace._src.formats import tensor_protos
from headrace._src.ops.ragged.spec import RaggedTensorSpec
from headrace._src.ops.ragged.tensor import RaggedTensor
from headrace._src.ops.sparse.tensor import SparseTensor, SparseTensorSpec
from headrace._src.raw_ops.sparse import parts_of, sparse
from headrace._src.saved_model import attributes
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import cast

_SPEC_NUMBERS = {SparseTensorSpec: 1, RaggedTensorSpec: 3}
_SPEC_CLASSES = {number: kind for kind, number in _SPEC_NUMBERS.items()}
_PLAIN = {bool: "bool_value", int: "int64_value", float: "float64_value", str: "string_value"}


class UnsupportedValueError(TypeError):
    """A structure holds something that has no place in a saved function's description."""


@functools.lru_cache(maxsize=256)
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    """`namedtuple` takes only identifiers, so a file cannot put code into the class."""
    return collections.namedtuple(name if name.isidentifier() else "Tuple", fields, rename=True)


def read(message: Any) -> Any:
    kind = message.WhichOneof("kind")
    if kind is None:
        raise UnsupportedValueError("a kind of value that Headrace does not know")
    value = getattr(message, kind)
    match kind:
        case "none_value":
            return None
        case "list_value" | "tuple_value":
            return (list if kind == "list_value" else tuple)(map(read, value.values))
        case "dict_value":
            return {key: read(value.fields[key]) for key in sorted(value.fields)}
        case "named_tuple_value":
            made = _named_tuple(value.name, tuple(pair.key for pair in value.values))
            return made(*(read(pair.value) for pair in value.values))
        case "tensor_shape_value":
            return TensorShape(attributes.read_shape(value))
        case "tensor_dtype_value":
            return attributes.read_dtype(value)
        case "tensor_spec_value":
            shape, dtype = attributes.read_shape(value.shape), attributes.read_dtype(value.dtype)
            return TensorSpec(shape, dtype, value.name or None)
        case "type_spec_value":
            if value.type_spec_class not in _SPEC_CLASSES:
                raise UnsupportedValueError(f"a {value.type_spec_class_name[:80]}")
            return _SPEC_CLASSES[value.type_spec_class](*read(value.type_state))
        case "tensor_value" | "numpy_value":
            return tensor_protos.make_ndarray(value)
    return value


def message(value: Any) -> dict[str, Any]:
    if value is None:
        return {"none_value": {}}
    if isinstance(value, TensorSpec):
        shape = attributes.shape_message(shapes.as_shape(value.shape))
        facts = {"name": value.name or "", "shape": shape, "dtype": value.dtype.as_datatype_enum}
        if value.dtype.as_datatype_enum:
            return {"tensor_spec_value": facts}
    if type(value) in _SPEC_NUMBERS:
        return {"type_spec_value": spec_message(value)}
    if isinstance(value, TensorShape):
        return {"tensor_shape_value": attributes.shape_message(shapes.as_shape(value))}
    if isinstance(value, DType):
        return {"tensor_dtype_value": value.as_datatype_enum}
    if isinstance(value, np.ndarray):
        return {"numpy_value": tensor_protos.message_of(value)}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        pairs = [{"key": k, "value": message(v)} for k, v in zip(value._fields, value, strict=True)]
        return {"named_tuple_value": {"name": type(value).__name__, "values": pairs}}
    if isinstance(value, list | tuple):
        kind = "list_value" if isinstance(value, list) else "tuple_value"
        return {kind: {"values": list(map(message, value))}}
    if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
        return {"dict_value": {"fields": {key: message(item) for key, item in value.items()}}}
    for plain, field in _PLAIN.items():
        if isinstance(value, plain):
            return {field: value}
    raise UnsupportedValueError(f"a {type(value).__qualname__}")


def spec_message(spec: TypeSpec) -> dict[str, Any]:
    return {
        "type_spec_class": _SPEC_NUMBERS[type(spec)],
        "type_state": message(spec._serialize()),
        "type_spec_class_name": type(spec).__name__,
        "num_flat_components": len(component_specs(spec)),
    }


def leaves(structure: Any) -> list[Any]:
    if isinstance(structure, Mapping):
        return leaves([structure[key] for key in sorted(structure)])
    if isinstance(structure, list | tuple):
        return [leaf for item in structure for leaf in leaves(item)]
    return [structure]


def specs_in(structure: Any) -> list[TypeSpec]:
    return [leaf for leaf in leaves(structure) if isinstance(leaf, TypeSpec)]


def filled(structure: Any, values: Iterator[Any]) -> Any:
    """`structure` with the next of `values` in the place of each spec."""
    if isinstance(structure, Mapping):
        found = {key: filled(structure[key], values) for key in sorted(structure)}
        return {key: found[key] for key in structure}
    if isinstance(structure, list | tuple):
        items = [filled(item, values) for item in structure]
        kind: Any = type(structure)
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    return next(values) if isinstance(structure, TypeSpec) else structure


def component_specs(spec: Any) -> list[TensorSpec]:
    if isinstance(spec, SparseTensorSpec):
        rank, wide = spec.shape.rank, dtypes.int64
        parts = ([None, rank], wide), ([None], spec.dtype), ([rank], wide)
        return [TensorSpec(*part) for part in parts]
    if isinstance(spec, RaggedTensorSpec):
        depth, shape = spec.ragged_rank, shapes.as_shape(spec.shape)
        if depth == 0:
            return [TensorSpec(shape, spec.dtype)]
        values = TensorSpec(shape and (None, *shape[depth + 1 :]), spec.dtype)
        counts = [None if shape is None or shape[0] is None else shape[0] + 1]
        counts += [None] * (depth - 1)
        return [values, *(TensorSpec([count], spec.row_splits_dtype) for count in counts)]
    return [spec]


def components(value: Any, spec: Any) -> list[Any]:
    if isinstance(value, SparseTensor):
        return list(parts_of(value))
    if isinstance(value, RaggedTensor):
        bounds = [cast(level, spec.row_splits_dtype) for level in value.nested_row_splits]
        return [value.flat_values, *bounds]
    return [value]


def composed(spec: Any, tensors: Iterator[Tensor]) -> Any:
    """The value of a spec, from the next of `tensors`."""
    parts = [next(tensors, None) for _ in component_specs(spec)]
    if any(part is None for part in parts):
        raise DataLossError("A saved function gives fewer tensors than its description has.")
    given: Any = parts
    if isinstance(spec, SparseTensorSpec):
        return spec._conform(sparse(*given))[0]
    if isinstance(spec, RaggedTensorSpec) and spec.ragged_rank:
        return spec._conform(RaggedTensor.from_nested_row_splits(given[0], given[1:]))[0]
    if not isinstance(given[0], Tensor):
        return given[0]
    return with_known_shape(given[0], shapes.as_shape(spec.shape))


def with_known_shape(x: Tensor, shape: shapes.Shape | None) -> Tensor:
    """A saved shape adds to what is known, unless the call is for another size of batch."""
    is_possible = shapes.are_compatible(x._type.shape, shape)
    return shaping.fit(x, x._type.with_shape(shape)) if is_possible else x
