"""DLPack: the one way in which a tensor shares its memory with another library.

NumPy makes and reads the capsules. A shared array is held by the other side or has a `base`, so
Headrace never updates it in place.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.errors import DTypeError, InvalidArgumentError
from headrace._src.core.sites import public
from headrace._src.tensor.box import Operand, Tensor, TensorLike
from headrace._src.tensor.conversion import convert

_CPU = 1
_UNSIGNED, _BFLOAT = 1, 4
# Where the DLTensor lies in each kind of capsule.
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}


class _TensorHead(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


_is_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _head_of(capsule: Any) -> _TensorHead:
    for name, offset in _TENSOR_OFFSETS.items():
        if _is_capsule(capsule, name):
            return _TensorHead.from_address(_pointer_in(capsule, name) + offset)
    raise InvalidArgumentError(
        f"Expected a DLPack capsule or an object with `__dlpack__`, and got {capsule!r}. "
        "A capsule can be used only once."
    )


def export(value: Operand, **request: Any) -> Any:
    """A tensor's `__dlpack__`."""
    if value.dtype.is_handle:
        raise BufferError(f"DLPack has no {value.dtype.name} type. Use `.numpy()`.")
    array = value._concrete("a DLPack tensor")
    # Not every consumer takes a view with gaps, and old capsules cannot say "read-only".
    is_versioned = (request.get("max_version") or (0,))[0] >= 1
    is_plain = array.flags.c_contiguous
    if not (is_plain and (array.flags.writeable or is_versioned)):
        if request.get("copy") is False:
            raise BufferError("This tensor is a view that DLPack can only give as a copy.")
        array = array.copy()
    request = {name: option for name, option in request.items() if option is not None}
    if value.dtype is not dtypes.bfloat16:
        return array.__dlpack__(**request)
    capsule = array.view(np.uint16).__dlpack__(**request)  # NumPy does not know bfloat16.
    _head_of(capsule).code = _BFLOAT
    return capsule


class _Exporter:
    """Offers a bare capsule to NumPy."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **request: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU, 0


def _capsule_of(source: Any) -> Any:
    if not hasattr(source, "__dlpack__"):
        return source
    try:
        return source.__dlpack__(max_version=(1, 0))
    except TypeError:  # It predates versions.
        return source.__dlpack__()


@public
def to_dlpack(tf_tensor: TensorLike) -> Any:
    """A DLPack capsule that shares the tensor's memory. It can be used once."""
    tensor = convert(tf_tensor)
    if tensor.dtype.is_handle:
        raise DTypeError(f"DLPack has no {tensor.dtype.name} type. Use `.numpy()`.")
    return export(tensor)


@public
def from_dlpack(dlcapsule: Any) -> Tensor:
    """A tensor that shares the memory of a DLPack capsule, or of an array with `__dlpack__`.

    The tensor shows whatever the other library writes there later.
    """
    capsule = _capsule_of(dlcapsule)
    head = _head_of(capsule)
    is_bfloat16 = (head.code, head.bits) == (_BFLOAT, 16)
    if is_bfloat16:
        head.code = _UNSIGNED
    try:
        array = np.from_dlpack(_Exporter(capsule))
    except (BufferError, RuntimeError) as error:
        if is_bfloat16:
            head.code = _BFLOAT
        raise InvalidArgumentError(
            f"Cannot share this array: {error} It must be on the CPU, with one of our dtypes."
        ) from None
    if is_bfloat16:
        return Tensor(array.view(dtypes.bfloat16.numpy), dtypes.bfloat16)
    return Tensor(array, dtypes.as_dtype(array.dtype))
