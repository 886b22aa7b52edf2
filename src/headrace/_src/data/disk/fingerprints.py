"""What tells one pipeline from another, in any process: its code, and the values that it holds.

Whatever may change while it runs is left out: Variables, the positions of random streams, the
contents of files, and what a Python callback only updates.
"""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from types import MethodType
from typing import Any

import numpy as np

from headrace._src.backends.cpu.pipeline_vtable import Table, table_addressed_by
from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.sites import Site
from headrace._src.data.disk import inputs, python_parts
from headrace._src.data.engine.stage import Stage
from headrace._src.data.engine.structure import Structure
from headrace._src.data.methods.recipe import Recipe
from headrace._src.data.stages.shuffling import EPOCHS
from headrace._src.ir import types
from headrace._src.ir.nodes import Function
from headrace._src.ir.types import TensorType, contents_of, role_of
from headrace._src.prims.control import Call, HostCall, PyFunction
from headrace._src.prims.pipelines import HEADER, table_of
from headrace._src.runtime.handles import Handle
from headrace._src.tensor import random_state
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.variable import Variable

_PLAIN = (bool, int, float, complex, str, bytes, type(None), range, np.generic, np.dtype, DType)
_END = "end"


def _staged_seeds(stage: Stage) -> list[Tensor]:
    """Any other seed is among the values that a dataset holds."""
    seed = getattr(getattr(stage, "epochs", None), "seed", None)
    own = [seed] if isinstance(seed, Tensor) and type(seed.cpu()._value) is not np.ndarray else []
    return [*own, *(seed for source in stage.sources for seed in _staged_seeds(source))]


class Fingerprint:
    """Called with the arrays of `operands`, it gives the digest of a dataset and of `extras`."""

    def __init__(self, dataset: Any, *extras: Any) -> None:
        handle = dataset._handle
        is_eager = type(handle._value) is np.ndarray
        self.operands: list[Tensor] = [] if is_eager else [handle]
        self.operands += _staged_seeds(dataset._stage)
        self._eager = [handle._value] if is_eager else []
        # With the empty list, a pipeline with no seeds or callbacks has the digest that it had in
        # release 0.1.0, and its caches stay in use.
        self._facts: tuple[Any, ...] = repr(dataset.element_spec), [], extras
        self._known: bytes | None = None
        self.names: list[bytes] = []  # After a call: strings of the dataset that may name files.

    def __call__(self, *arrays: np.ndarray) -> bytes:
        if self._known is None or arrays:
            digest = _Digest()
            digest.add(self._facts)
            handle, *seeds = self._eager + list(arrays)
            digest.add_cells(handle.item(), types.handle(types.DATASET))
            if seeds or digest.is_random:
                digest.add([seeds, random_state.global_seed() if digest.is_random else None])
            self._known, self.names = digest.hash.digest(), digest.possible_names()
            return digest.hash.digest()
        return self._known

    def as_number(self) -> Tensor:
        def fingerprint(*arrays: np.ndarray) -> list[np.ndarray]:
            return [np.array(int.from_bytes(self(*arrays)[:8], "little"), np.uint64)]

        return host_call(fingerprint, self.operands, [TensorType(dtypes.uint64)])[0]


class _Digest:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.names: list[bytes] = []
        self.is_random = False
        self._seen: dict[Hashable, tuple[int, Any]] = {}
        self._texts: list[bytes] = []

    def _note(self, text: Any) -> None:
        self.hash.update(f"{text!r};".encode())

    def add_cells(self, handle: Handle, dtype: DType) -> None:
        known: Mapping[int, np.ndarray] = {}
        first = 0
        if role_of(dtype) == types.DATASET:
            table = table_of(handle)
            self.add(table)
            dtype, known, first = table.box_dtype, table.constants, len(HEADER)
        elif role_of(dtype) != types.BOX:
            self.is_random |= dtype in (EPOCHS, random_state.CELL)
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

    def add(self, root: Any) -> None:
        pending: list[Iterator[Any]] = [
            iter([root])
        ]  # Objects may nest deeper than Python's stack.
        while pending:
            for value in pending[-1]:
                if (parts := self._opened(value)) is not None:
                    pending.append(iter(parts))
                    break
            else:
                pending.pop()
                if pending:
                    self._note(_END)

    def _opened(self, value: Any) -> Iterable[Any] | None:
        """Adds a value, or gives the parts that stand for it."""
        if isinstance(value, str | bytes) and len(self._texts) < inputs.MOST_NAMES:
            self._texts.append(value.encode(errors="replace") if isinstance(value, str) else value)
        if isinstance(value, memoryview):
            self.hash.update(value if value.c_contiguous else value.tobytes())
            return None
        if isinstance(value, _PLAIN):  # NumPy's numbers print as its options say.
            self._note((value.dtype, value.tobytes()) if isinstance(value, np.generic) else value)
            return None
        is_method = isinstance(value, MethodType)  # Each look-up makes a new one.
        key = (id(value.__func__), id(value.__self__)) if is_method else id(value)
        if key in self._seen:
            self._note(("again", self._seen[key][0]))
            return None
        if type(value) is not tuple:  # Whether equal tuples are one object is a matter of chance.
            self._seen[key] = len(self._seen), value
        self._note(type(value).__qualname__)
        if isinstance(value, Tensor) and type(value.cpu()._value) is np.ndarray:
            self._add_array(value.cpu()._value, value.dtype)
            return None
        if isinstance(value, set | frozenset):
            return sorted(map(self._apart, value))
        return _parts(value)

    def _apart(self, member: Any) -> bytes:
        """The digest of a member of a set, whose order differs from run to run."""
        digest = _Digest()
        digest._seen = dict(self._seen) if not isinstance(member, _PLAIN) else {}
        digest.add(member)
        return digest.hash.digest()

    def possible_names(self) -> list[bytes]:
        return self.names + inputs.possible_names(np.array(self._texts, object))


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, Site | Variable | Stage):
        return []
    if isinstance(value, Fingerprint):
        return [value._facts]
    if isinstance(value, Structure):
        return [repr(value)]
    if isinstance(value, Recipe):
        return [value._handle]
    if isinstance(value, Table):
        return value.structural_key, value.start, value.next
    if isinstance(value, Function):
        return _callees(value)
    return python_parts.parts_of(value)


def _callees(function: Function) -> Iterator[Any]:
    for op in function.walk():
        if op.primitive in (HostCall, PyFunction):
            yield op.attrs["function"].item
        elif op.primitive is Call:
            yield op.attrs["callee"]
