"""What tells one pipeline from another, in any process: its code, and the values that it holds.

Whatever may change while it runs is left out: Variables, random state, the contents of files, and
what a Python callback itself changes.
"""

from __future__ import annotations

import dis
import functools
import hashlib
import os
import re
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from headrace._src.backends.cpu.pipeline_vtable import Table, table_addressed_by
from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.sites import is_internal
from headrace._src.data.disk import inputs
from headrace._src.data.engine.stage import Stage
from headrace._src.ir import types
from headrace._src.ir.nodes import Function
from headrace._src.ir.types import TensorType, contents_of, role_of
from headrace._src.prims.control import Call, HostCall, PyFunction
from headrace._src.prims.pipelines import HEADER, table_of
from headrace._src.runtime.handles import Handle
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import host_call

_PLAIN = (bool, int, float, complex, str, bytes, type(None), range, np.generic, np.dtype, DType)
_CHANGING_METHODS = frozenset(
    "add append appendleft clear discard extend fill insert pop popitem popleft remove "
    "setdefault update".split()
)
_STORES = ("STORE_DEREF", "STORE_GLOBAL", "STORE_ATTR")
_CHANGES_IN_PLACE = ("COPY", "STORE_SUBSCR", "STORE_ATTR")


def _seeds_of(stage: Stage) -> list[int]:
    """The seeds that were given to stages, whose keys are state and so are left out."""
    seeds = [getattr(getattr(stage, name, None), "seed", None) for name in ("epochs", "seeds")]
    own = [int(seed) for seed in seeds if isinstance(seed, int | np.integer)]
    return [*own, *(seed for source in stage.sources for seed in _seeds_of(source))]


class Fingerprint:
    """Called with the arrays of `operands`, it gives the digest of a dataset and of `extras`."""

    def __init__(self, dataset: Any, *extras: Any) -> None:
        handle = dataset._handle
        is_eager = type(handle._value) is np.ndarray
        self.operands: list[Tensor] = [] if is_eager else [handle]
        self._eager = [handle._value] if is_eager else []
        self._facts = repr(dataset.element_spec), _seeds_of(dataset._stage), extras
        self._known: bytes | None = None
        self.names: list[bytes] = []  # After a call: strings of the dataset that may name files.

    def __call__(self, *arrays: np.ndarray) -> bytes:
        if self._known is None or arrays:
            digest = _Digest()
            digest.add(self._facts)
            digest.add_cells([*self._eager, *arrays][0].item(), types.handle(types.DATASET))
            self._known, self.names = digest.hash.digest(), digest.names
            return digest.hash.digest()
        return self._known

    def as_number(self) -> Tensor:
        def fingerprint(*arrays: np.ndarray) -> list[np.ndarray]:
            return [np.array(int.from_bytes(self(*arrays)[:8], "little"), np.uint64)]

        return host_call(fingerprint, self.operands, [TensorType(dtypes.uint64)])[0]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _names_only_read(code: CodeType) -> list[str]:
    """Those that it loads, and does not visibly assign to or change, as it would a counter."""
    steps = list(_instructions(code))
    loaded, changed = set(), set()
    for place, step in enumerate(steps):
        if step.opname in _STORES:
            changed.add(step.argval)
        elif step.opname.startswith("LOAD_") and isinstance(step.argval, str):
            loaded.add(step.argval)
            after = steps[place + 1 : place + 3]
            is_called = after and after[0].argrepr.split(" ")[0] in _CHANGING_METHODS
            if is_called or any(other.opname in _CHANGES_IN_PLACE for other in after):
                changed.add(step.argval)
    return sorted(loaded - changed)


class _Digest:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.names: list[bytes] = []
        self._seen: dict[int, tuple[int, Any]] = {}

    def _note(self, text: Any) -> None:
        self.hash.update(f"{text!r};".encode())

    def add_cells(self, handle: Handle, dtype: DType) -> None:
        known: dict[int, np.ndarray] = {}
        first = 0
        if role_of(dtype) == types.DATASET:
            table = table_of(handle)
            self.add(table)
            dtype, known, first = table.box_dtype, table.constants, len(HEADER)
        elif role_of(dtype) != types.BOX:
            return
        cells = handle.seen_as(dtype)
        for field, type_ in list(enumerate(contents_of(dtype)))[first:]:
            self._add_array(known[field] if field in known else cells.load(field), type_.dtype)

    def _add_array(self, array: np.ndarray, dtype: DType) -> None:
        self._note((dtype.name, array.shape))
        if dtype is dtypes.string:
            self.names += inputs.possible_names(array)
            strings = array.ravel().tolist()
            self.hash.update(np.fromiter(map(len, strings), np.int64).data)
            self.hash.update(b"".join(strings))
        elif dtype.is_handle:
            for item in array.flat:
                if isinstance(item, Handle):
                    self.add_cells(item, dtype)
                else:
                    self.add(item)
        elif table_addressed_by(array) is None:
            self.hash.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)

    def add(self, value: Any) -> None:
        if isinstance(value, _PLAIN):
            return self._note(value)
        if id(value) in self._seen:
            return self._note(self._seen[id(value)][0])
        self._seen[id(value)] = len(self._seen), value
        self._note(type(value).__qualname__)
        if isinstance(value, Tensor) and type(value._value) is np.ndarray:
            self._add_array(value._value, value.dtype)
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._note((value.dtype, value.shape))
            # A mapped file is a file: only its name counts.
            name = getattr(value, "filename", None)
            self.hash.update(os.fsencode(name) if name else value.tobytes())
        else:
            for part in _parts(value):
                self.add(part)
            self._note("end")


def _parts(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple):
        yield from value
    elif isinstance(value, dict):
        yield from (item for pair in value.items() for item in pair)
    elif isinstance(value, set | frozenset):
        yield from sorted(repr(item) for item in value if isinstance(item, _PLAIN))
    elif isinstance(value, np.ndarray):
        yield value.tolist()
    elif isinstance(value, os.PathLike):
        yield os.fspath(value)
    elif isinstance(value, re.Pattern):
        yield from (value.pattern, value.flags)
    elif isinstance(value, Table):
        yield from (value.structural_key, value.start, value.next)
    elif isinstance(value, Function):
        for op in value.walk():
            if op.primitive in (HostCall, PyFunction):
                yield op.attrs["function"].item
            elif op.primitive is Call:
                yield op.attrs["callee"]
    elif isinstance(value, CodeType):
        yield from (value.co_code, value.co_names, value.co_consts)
    elif callable(value):
        yield from _parts_of_callable(value)


def _parts_of_callable(value: Any, owner: Any = None) -> Iterator[Any]:
    if isinstance(value, functools.partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, MethodType):
        yield from _parts_of_callable(value.__func__, value.__self__)
    elif isinstance(value, FunctionType):
        yield from _parts_of_function(value, owner)
    elif hasattr(value, "__wrapped__"):
        yield value.__wrapped__
    elif isinstance(call := type(value).__call__, FunctionType):
        yield from _parts_of_function(call, value)
    else:
        yield getattr(value, "__qualname__", getattr(value, "__name__", None))
        if isinstance(owner := getattr(value, "__self__", None), list | tuple | dict | np.ndarray):
            yield owner


def _parts_of_function(function: FunctionType, owner: Any) -> Iterator[Any]:
    code = function.__code__
    is_ours = is_internal(code.co_filename)
    yield code.co_qualname if is_ours else (code, function.__defaults__, function.__kwdefaults__)
    scope = {} if is_ours else dict(function.__globals__)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            scope[name] = cell.cell_contents
        except ValueError:  # It was never assigned.
            scope.pop(name, None)
    fields = {} if owner is None else vars(type(owner)) | getattr(owner, "__dict__", {})
    for name in _names_only_read(code):
        if name in fields:
            field = fields[name]
            is_method = isinstance(field, FunctionType) and name in vars(type(owner))
            yield _bound(field, owner) if is_method else field
        if name in scope:
            found = scope[name]
            is_library = name not in code.co_freevars and callable(found)
            is_library &= getattr(found, "__module__", None) != function.__module__
            yield name if is_library else found


def _bound(method: FunctionType, owner: Any) -> Any:
    """Its code and the fields that it reads, but not the methods that it calls, which may loop."""
    fields = getattr(owner, "__dict__", {})
    return method, [fields[name] for name in _names_only_read(method.__code__) if name in fields]
