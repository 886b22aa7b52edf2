"""Tensors as `TensorProto` messages."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace.core import dtypes, shapes
from headrace.core.dtypes import DType
from headrace.core.errors import InvalidArgumentError
from headrace.core.sites import public
from headrace.ir.nodes import Effect
from headrace.ir.primitive import Primitive, primitive
from headrace.ir.types import TensorType, blank_array, object_scalar
from headrace.ops.text.arguments import one_string
from headrace.runtime.files.scans import LONGEST_RECORD
from headrace.tensor.binding import bind
from headrace.tensor.box import Tensor, TensorLike
from headrace.tensor.conversion import convert

# Where a message without `tensor_content` lists its values. Other dtypes use `int_val`.
_LISTS = {
    **{"float32": "float_val", "float64": "double_val", "int64": "int64_val", "bool": "bool_val"},
    **{"complex64": "scomplex_val", "complex128": "dcomplex_val", "string": "string_val"},
    **{"float16": "half_val", "bfloat16": "half_val"},
    **{"uint32": "uint32_val", "uint64": "uint64_val"},
}


def _unparsable(why: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"Cannot parse tensor from proto: {why}.")


def _listed(message: Any, dtype: DType) -> np.ndarray:
    values = list(getattr(message, _LISTS.get(dtype.name, "int_val")))
    if dtype.is_half:
        return np.array(values, np.int64).astype(np.uint16).view(dtype.numpy)
    if dtype.is_complex:
        return np.array(values[: len(values) & -2], dtype.real_dtype.numpy).view(dtype.numpy)
    return np.array(values, object if dtype is dtypes.string else None).astype(dtype.numpy)


def _values(message: Any, dtype: DType, count: int) -> np.ndarray:
    if content := message.tensor_content:
        if dtype is dtypes.string or len(content) != count * dtype.size:
            raise _unparsable(f"{len(content)} bytes are not {count} elements of {dtype.name}")
        raw = np.frombuffer(content, np.uint8)
        return raw != 0 if dtype.is_bool else raw.view(dtype.numpy).copy()
    if count * dtype.size > LONGEST_RECORD:
        raise _unparsable(f"its shape needs more than the limit of {LONGEST_RECORD:,} bytes")
    listed, values = _listed(message, dtype)[:count], blank_array(dtype, count)
    if len(listed):  # The last value stands for all that follow.
        values[: len(listed)], values[len(listed) :] = listed, listed[-1:]
    return values


@primitive
class SerializeTensor(Primitive):
    def result_type(self, x: TensorType, *, dtype: DType) -> TensorType:
        return TensorType(dtypes.string)

    def evaluate(self, xp: Any, x: np.ndarray, *, dtype: DType) -> np.ndarray:
        from headrace.formats.protos import TensorProto

        shape = {"dim": [{"size": size} for size in x.shape]}
        message = TensorProto(dtype=dtype.as_datatype_enum, tensor_shape=shape)
        if dtype is dtypes.string:
            message.string_val.extend(x.flat)
        else:
            message.tensor_content = x.tobytes()
        return object_scalar(message.SerializeToString())


@primitive
class ParseTensor(Primitive):
    effects = Effect.RAISES

    def result_type(self, serialized: TensorType, *, dtype: DType) -> TensorType:
        return TensorType(dtype, None)

    def evaluate(self, xp: Any, serialized: np.ndarray, *, dtype: DType) -> np.ndarray:
        from google.protobuf.message import DecodeError

        from headrace.formats.protos import TensorProto

        try:
            message = TensorProto.FromString(serialized[()])
            found = dtypes.as_dtype(message.dtype)
        except (DecodeError, TypeError):
            raise _unparsable("these bytes did not come from `serialize_tensor`") from None
        if found is not dtype:
            raise InvalidArgumentError(
                f"Type mismatch between parsed tensor ({found.name}) and dtype ({dtype.name})."
            )
        shape = [dim.size for dim in message.tensor_shape.dim]
        is_vast = math.prod(filter(None, shape)) > dtypes.int64.max // dtype.size
        if len(shape) > shapes.MAX_RANK or min(shape, default=0) < 0 or is_vast:
            raise _unparsable("its shape is not valid")
        return _values(message, dtype, math.prod(shape)).reshape(shape)


@public
def serialize_tensor(tensor: TensorLike, name: str | None = None) -> Tensor:
    """A tensor as one string, with its dtype and shape."""
    x = convert(tensor)
    return bind(SerializeTensor, x, dtype=x.dtype)


@public
def parse_tensor(serialized: TensorLike, out_type: Any, name: str | None = None) -> Tensor:
    """Undoes `serialize_tensor`. While tracing, its shape is unknown: use `tf.ensure_shape`."""
    return bind(ParseTensor, one_string(serialized, "serialized"), dtype=dtypes.as_dtype(out_type))
