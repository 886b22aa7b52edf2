"""Tensors as `TensorProto` messages."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._src.control.branches import cond
from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import InvalidArgumentError, ShapeError
from headrace._src.core.file_origins import naming_the_file
from headrace._src.core.sites import public
from headrace._src.ir.nodes import Effect, Op, Value
from headrace._src.ir.primitive import FLAT, Primitive, primitive
from headrace._src.ir.types import BOOL, TensorType, blank_array, object_scalar
from headrace._src.kernel.types import INT
from headrace._src.ops.text.arguments import one_string
from headrace._src.prims.interfaces import Array, Lowering
from headrace._src.runtime.files.scans import LONGEST_RECORD
from headrace._src.runtime.files.tensors import NOT_PLAIN, read_shape
from headrace._src.runtime.structs import length_of, payload
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import current, suspended

_WRONG_RANK = "The parsed tensor has rank {}, which is not compatible with the expected rank {}."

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


def _parsed(serialized: bytes, dtype: DType) -> np.ndarray:
    from google.protobuf.message import DecodeError

    from headrace._src.formats.protos import TensorProto

    try:
        message = TensorProto.FromString(serialized)
        found = dtypes.as_dtype(message.dtype)
    except (DecodeError, TypeError):
        raise _unparsable("these bytes did not come from `serialize_tensor`") from None
    if found is not dtype:
        raise InvalidArgumentError(
            f"Type mismatch between parsed tensor ({found.name}) and dtype ({dtype.name})."
        )
    return make_ndarray(message)


def make_ndarray(tensor: Any) -> np.ndarray:
    """The array that a `TensorProto` holds."""
    message, dtype = tensor, dtypes.as_dtype(tensor.dtype)
    shape = [dim.size for dim in message.tensor_shape.dim]
    is_vast = math.prod(filter(None, shape)) > dtypes.int64.max // dtype.size
    if len(shape) > shapes.MAX_RANK or min(shape, default=0) < 0 or is_vast:
        raise _unparsable("its shape is not valid")
    return _values(message, dtype, math.prod(shape)).reshape(shape)


def message_of(array: np.ndarray) -> Any:
    """A tensor's array as a `TensorProto`."""
    from headrace._src.formats.protos import TensorProto

    dtype = dtypes.as_dtype(array.dtype)
    shape = {"dim": [{"size": size} for size in array.shape]}
    message = TensorProto(dtype=dtype.as_datatype_enum, tensor_shape=shape)
    if dtype is dtypes.string:
        message.string_val.extend(array.flat)
    else:
        message.tensor_content = array.tobytes()
    return message


@public
def make_tensor_proto(
    values: Any,
    dtype: Any = None,
    shape: Any = None,
    verify_shape: bool = False,
    allow_broadcast: bool = False,
) -> Any:
    """`values` as a `TensorProto`. The last is repeated to fill a larger `shape`."""
    if hasattr(values, "tensor_shape"):
        return values
    with suspended():
        array = convert(values, dtype and dtypes.as_dtype(dtype))._concrete("a TensorProto")
    dims = array.shape if shape is None else tuple(map(int, shape))
    count, is_strict = math.prod(dims), verify_shape or (allow_broadcast and array.size > 1)
    if is_strict and dims != array.shape:
        raise TypeError(f"Expected a tensor of shape {dims}, and got {array.shape}.")
    if array.size > count or (count and not array.size):
        raise ValueError(f"{array.size} elements do not fit the shape {dims}.")
    message = message_of(array.ravel()[np.minimum(np.arange(count), array.size - 1)].reshape(dims))
    if count == 1 and message.tensor_content:  # Clients of a server read a lone number here.
        found = dtypes.as_dtype(array.dtype)
        listed = (
            array.view(np.uint16) if found.is_half else array.ravel().view(found.real_dtype.numpy)
        )
        getattr(message, _LISTS.get(found.name, "int_val")).extend(listed.ravel().tolist())
        message.ClearField("tensor_content")
    return message


@primitive
class SerializeTensor(Primitive):
    def result_type(self, x: TensorType, *, dtype: DType) -> TensorType:
        return TensorType(dtypes.string)

    def evaluate(self, xp: Any, x: np.ndarray, *, dtype: DType) -> np.ndarray:
        return object_scalar(message_of(x).SerializeToString())


@primitive
class ParseTensor(Primitive):
    effects = Effect.RAISES

    def result_type(self, serialized: TensorType, *, dtype: DType) -> TensorType:
        return TensorType(dtype, None)

    def evaluate(self, xp: Any, serialized: np.ndarray, *, dtype: DType) -> np.ndarray:
        with naming_the_file(serialized.item()):
            return _parsed(serialized.item(), dtype)


def _read_shape(k: Lowering, message: Array, dtype: DType) -> tuple[Any, Any]:
    dims = k.code.stack(INT, shapes.MAX_RANK)
    return k.call(read_shape, message.value, dtype.as_datatype_enum, dtype.size, dims), dims


@primitive
class IsPlainTensor(Primitive):
    """Whether a message of `dtype` has the form that `serialize_tensor` gives it."""

    def result_type(self, message: TensorType, *, dtype: DType) -> TensorType:
        return BOOL

    def lower(self, k: Lowering, message: Array, *, dtype: DType) -> Array:
        return k.scalar(_read_shape(k, message, dtype)[0] != NOT_PLAIN)


@primitive
class UnpackTensor(Primitive):
    """The tensor in a plain message. Once a `rank` is stated, it needs no Python.

    With `rank` FLAT it gives the values as a vector, whatever their shape.
    """

    def result_type(self, message: TensorType, *, dtype: DType, rank: int | None) -> TensorType:
        return TensorType(dtype, None if rank is None else (None,) * (1 if rank == FLAT else rank))

    def effects_of(self, op: Op) -> Effect:
        return Effect.NONE if op.attrs["rank"] is None else Effect.RAISES

    def evaluate(self, xp: Any, message: np.ndarray, *, dtype: DType, rank: int | None) -> Any:
        array = _parsed(message.item(), dtype)
        if rank not in (None, FLAT, array.ndim):
            raise ShapeError(_WRONG_RANK.format(array.ndim, rank))
        return array.reshape(-1) if rank == FLAT else array

    def with_rank(self, rewriter: Any, op: Op, rank: int) -> Value:
        result: Value = rewriter.emit(self, op.operands, {**op.attrs, "rank": rank})[0]
        return result

    def lower(self, k: Lowering, message: Array, *, dtype: DType, rank: int) -> Array:
        found, sizes = _read_shape(k, message, dtype)
        is_right = found != NOT_PLAIN if rank == FLAT else found == rank
        k.check(is_right, _WRONG_RANK, found, rank, error=ShapeError)
        count = k.code.variable(1)
        with k.code.loop(found) as axis:
            count.value *= sizes[axis]
        dims = [count.value] if rank == FLAT else [sizes[axis] for axis in range(rank)]
        result, size = k.allocate(dims), count.value * dtype.size
        k.spend(count.value)
        end = k.call(payload, message.value) + k.call(length_of, message.value)
        k.code.copy_bytes(result.data, end - size, size)
        return result


@public
def serialize_tensor(tensor: TensorLike, name: str | None = None) -> Tensor:
    """A tensor as one string, with its dtype and shape."""
    x = convert(tensor)
    return bind(SerializeTensor, x, dtype=x.dtype)


@public
def parse_tensor(serialized: TensorLike, out_type: Any, name: str | None = None) -> Tensor:
    """Undoes `serialize_tensor`. While tracing, its shape is unknown: use `tf.ensure_shape`."""
    message, dtype = one_string(serialized, "serialized"), dtypes.as_dtype(out_type)
    if current.trace is None or not dtype.is_numeric:
        return bind(ParseTensor, message, dtype=dtype)
    plain = cond(
        bind(IsPlainTensor, message, dtype=dtype),
        lambda: message,
        lambda: serialize_tensor(bind(ParseTensor, message, dtype=dtype)),
    )
    return bind(UnpackTensor, plain, dtype=dtype, rank=None)
