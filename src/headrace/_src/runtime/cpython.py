"""The parts of CPython's and NumPy's C APIs that the runtime uses."""

from __future__ import annotations

from headrace._src.kernel.subset import extern
from headrace._src.kernel.types import I32, Bytes, Ptr, Struct, Text


class Object(Struct):
    references: int
    type: Object


class NumpyArray(Struct):
    """`PyArrayObject_fields`. `bridge` checks this layout when it loads."""

    references: int
    type: Object
    data: Bytes
    rank: I32
    dims: Ptr[int]
    strides: Ptr[int]
    base: Object
    descr: Object
    flags: I32


# Flags of an array, and places in NumPy's table of functions.
CONTIGUOUS_AND_ALIGNED = 0x0101
WRITEABLE = 0x0400
FORCE_CAST = 0x0010
ENSURE_COPY = 0x0020
FROM_ANY, RETURN, NEW_FROM_DESCR, SET_BASE_OBJECT = 69, 76, 94, 282


@extern
def Py_IncRef(item: Object) -> None: ...
@extern
def Py_DecRef(item: Object) -> None: ...
@extern
def PyEval_SaveThread() -> Bytes: ...
@extern
def PyEval_RestoreThread(state: Bytes) -> None: ...
@extern
def PyThread_get_thread_ident() -> int: ...
@extern
def PyErr_CheckSignals() -> I32: ...
@extern
def PyOS_InterruptOccurred() -> I32: ...
@extern
def PyErr_SetNone(kind: Object) -> None: ...
@extern
def PyErr_NoMemory() -> Object: ...
@extern
def PyErr_Occurred() -> Object: ...
@extern
def PyErr_Fetch(kind: Ptr[Object], value: Ptr[Object], traceback: Ptr[Object]) -> None: ...
@extern
def PyErr_Restore(kind: Object, value: Object, traceback: Object) -> None: ...
@extern
def PyErr_NormalizeException(
    kind: Ptr[Object], value: Ptr[Object], traceback: Ptr[Object]
) -> None: ...
@extern
def PyErr_SetString(kind: Object, message: Text) -> None: ...
@extern
def PyException_SetTraceback(error: Object, traceback: Object) -> I32: ...
@extern
def PyException_GetTraceback(error: Object) -> Object: ...
@extern
def PyObject_GetAttr(item: Object, name: Object) -> Object: ...
@extern
def PyObject_GenericSetAttr(item: Object, name: Object, value: Object) -> I32: ...
@extern
def PyObject_Vectorcall(
    function: Object, arguments: Ptr[Object], count: int, names: Object
) -> Object: ...
@extern
def PyType_GenericAlloc(kind: Object, items: int) -> Object: ...
@extern
def PyTuple_New(size: int) -> Object: ...
@extern
def PyTuple_GetItem(items: Object, place: int) -> Object: ...
@extern
def PyTuple_SetItem(items: Object, place: int, item: Object) -> I32: ...
@extern
def PyLong_FromLongLong(number: int) -> Object: ...
@extern
def PyBytes_FromStringAndSize(data: Bytes, size: int) -> Object: ...
@extern
def PyBytes_AsStringAndSize(item: Object, data: Ptr[Bytes], size: Ptr[int]) -> I32: ...
@extern
def PyCapsule_New(pointer: Bytes, name: Bytes, destructor: Bytes) -> Object: ...
@extern
def PyCapsule_GetPointer(capsule: Object, name: Bytes) -> Bytes: ...
@extern
def PyLong_AsLongLong(number: Object) -> int: ...
