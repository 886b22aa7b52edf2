"""Python's side of the runtime. Importing it loads LLVM and sets up the `World`."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import ctypes
import functools
import sys
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from headrace._src.core import floats, settings
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import InternalError, ResourceExhaustedError
from headrace._src.ir.types import contents_of
from headrace._src.kernel import jit
from headrace._src.kernel.types import fields_of, size_of
from headrace._src.runtime import access, checked_memory, cpus, forks, gate
from headrace._src.runtime.cpython import NumpyArray
from headrace._src.runtime.handles import Handle
from headrace._src.runtime.records import Record, record_of
from headrace._src.runtime.structs import HEADER, WORLD_SYMBOL, Block, World

_METH_FASTCALL, _METH_KEYWORDS = 0x80, 0x2
_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def word(address: int, struct: type, name: str) -> ctypes.c_int64:
    """A field of the struct at an address, to read or write through its `value`."""
    return ctypes.c_int64.from_address(address + fields_of(struct)[name][0])


def new_struct(struct: type, **values: int) -> np.ndarray:
    words = np.zeros(size_of(struct) // 8, np.int64)
    for name, value in values.items():
        words[fields_of(struct)[name][0] // 8] = value
    return words


def string_at(address: int) -> bytes:
    """The content of a string's block, which compiled code is holding."""
    return (
        ctypes.string_at(address + HEADER, word(address, Block, "length").value) if address else b""
    )


def block_in(capsule: Any) -> int:
    """The address of the block that a capsule owns."""
    return int(_pointer_in(capsule, None))


def _new_thread_key(destructor: Any = None) -> int:
    key = ctypes.c_ulong()
    if ctypes.CDLL(None).pthread_key_create(ctypes.byref(key), destructor):
        raise ResourceExhaustedError("The system has no thread-local storage to spare.")
    return key.value


def _create_world() -> int:
    probe = np.zeros((2, 3))
    if word(id(probe), NumpyArray, "descr").value != id(probe.dtype):
        raise InternalError("Headrace does not know the memory layout of this Python and NumPy.")
    objects = {
        **{"ndarray": np.ndarray, "none": None, "not_implemented": NotImplemented},
        **{"make_handle": Handle, "out_of_memory": ResourceExhaustedError, "type_error": TypeError},
        **{"recursion_error": RecursionError, "keyboard_interrupt": KeyboardInterrupt},
        # Unlike those of `signal`, these run no Python, which might change a Variable in use.
        "get_interrupt_handler": functools.partial(_signal.getsignal, _signal.SIGINT),
        "default_interrupt_handler": _signal.default_int_handler,
        **{"native_name": "native", "value_name": "_value", "dtype_name": "_dtype"},
    }
    settings.chosen.threads_are_fixed = True
    words = new_struct(
        World,
        main_thread=threading.main_thread().ident or 0,
        # More would be granted by a system that overcommits, and then kill the process.
        memory_limit=cpus.memory(),
        stack_key=_new_thread_key(),
        scratch_key=_new_thread_key(ctypes.CDLL(None).free),
        threads=cpus.available(),
        numpy_api=_pointer_in(_multiarray_umath._ARRAY_API, None),
        **{
            name: id(jit.immortal(sys.intern(item) if isinstance(item, str) else item))
            for name, item in objects.items()
        },
    )
    return int(jit.immortal(words).ctypes.data)


world = jit.symbols[WORLD_SYMBOL] = _create_world()
jit.symbols[checked_memory.LEDGER_SYMBOL] = jit.immortal(checked_memory.ledger_words).ctypes.data
forks.guard(world, word)


@functools.cache
def _method_definition(kernel: Any) -> int:
    name = jit.immortal(ctypes.create_string_buffer(kernel.function.__name__.encode()))
    flags = _METH_FASTCALL | (_METH_KEYWORDS if kernel.function.__code__.co_argcount > 3 else 0)
    words = [ctypes.addressof(name), jit.address_of(kernel), flags, 0]
    return int(jit.immortal(np.array(words, np.int64)).ctypes.data)


def builtin(kernel: Any, bound: Any = None) -> Any:
    """A kernel `(bound: Object, given: Ptr[Object], count: int) -> Object` as a Python callable.

    With a fourth parameter it also takes keywords, and is given the tuple of their names.
    """
    return _new_builtin(_method_definition(kernel), bound, None)


_shared_builtin = functools.cache(builtin)


@functools.cache
def serve_eager_rules() -> None:
    floats.use_builtin(builtin(gate.run_eager_rule, floats.QUIET))


def expect_calls(with_cells: bool) -> None:
    """Starts compiling what a call from Python goes through."""
    jit.expect(gate.__name__)
    if with_cells:
        jit.expect(access.__name__)


def make_gate(
    code: int,
    linkage: Any,
    arguments: Record,
    results: Record,
    captures: Sequence[np.ndarray] = (),
    takes: type | None = None,
    gives: type | None = None,
    **flags: bool,
) -> Any:
    """The builtin that calls `code`. It keeps alive all that its `gate.CallPlan` names."""
    serve_eager_rules()
    captures = tuple(captures)
    plan = new_struct(
        gate.CallPlan,
        code=code,
        linkage=id(linkage),
        arguments=arguments.layout,
        results=results.layout,
        given=len(arguments.types) - len(captures),
        captures=id(captures),
        takes=id(takes) if takes else 0,
        gives=id(gives) if gives else 0,
        **flags,
    )
    return builtin(gate.call, (plan, linkage, arguments, results, captures, takes, gives))


def pack_record(record: Record, arrays: Sequence[np.ndarray]) -> Any:
    assert len(arrays) == len(record.types)
    return _shared_builtin(access.pack)(record.layout, *arrays)


def unpack_record(record: Record, capsule: Any) -> list[np.ndarray]:
    read = _shared_builtin(access.load)
    return [read(record.layout, capsule, place) for place in range(len(record.types))]


@functools.cache
def _cells(dtype: DType) -> Record:
    return record_of(contents_of(dtype))


def pack(dtype: DType, arrays: Sequence[np.ndarray]) -> Any:
    return pack_record(_cells(dtype), arrays)


def load(capsule: Any, dtype: DType, field: int) -> np.ndarray:
    return _shared_builtin(access.load)(_cells(dtype).layout, capsule, field)


def store(capsule: Any, dtype: DType, field: int, value: np.ndarray) -> None:
    _shared_builtin(access.store)(_cells(dtype).layout, capsule, field, value)


def locked(capsule: Any, action: Any, arguments: Sequence[Any]) -> Any:
    return _shared_builtin(access.locked)(capsule, action, *arguments)
