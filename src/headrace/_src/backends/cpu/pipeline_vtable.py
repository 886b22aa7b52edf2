"""The table of a pipeline: its functions `start` and `next`, and their machine code."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.backends.cpu.program import is_interpreting
from headrace._src.backends.cpu.single_ops import run_kernel
from headrace._src.core import profiling
from headrace._src.core.collector import collecting_rarely
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import FailedPreconditionError
from headrace._src.ir import types
from headrace._src.ir.fingerprint import fingerprint
from headrace._src.ir.interpreter import Interpreter
from headrace._src.ir.nodes import Function
from headrace._src.ir.types import BOOL, TensorType, object_scalar
from headrace._src.runtime.records import record_of

_QUESTIONS = ("start", "next", "reentered")
_linked: weakref.WeakSet[Table] = weakref.WeakSet()


class Table:
    """`start` takes a dataset's box and gives an iterator's cells, which `next` takes.

    Their code is made when first called, unoptimised, and replaced once it has run for long
    enough. `field_names` names the cells after the header, for saved states. `constants` are the
    fields of the box that are the same in all of its datasets, which states leave out. It keeps two
    things for `data.ahead`: the `work` that an element takes, and if it feeds workers, a `plan`.
    """

    def __init__(
        self,
        start: Function,
        next: Function,
        element_types: Sequence[TensorType],
        field_names: Sequence[str],
        *,
        constants: Mapping[int, np.ndarray],
        work: Any,
        plan: Any,
    ) -> None:
        self.start, self.next = start, next
        self.element_types = tuple(element_types)
        self.field_names = tuple(field_names)
        self.box_dtype = start.parameters[0].type.dtype
        self.state_dtype = next.parameters[0].type.dtype
        self.iterator_dtype = types.handle(types.ITERATOR, self.element_types)
        self.name = start.name
        self.constants, self.work, self.plan = constants, work, plan
        self.is_interpreted = is_interpreting()
        self._linkages: dict[str, Any] = {}
        self._loaded: list[Any] = []  # Older entries may still be in use.
        self._entries = np.array([0, 0, id(self)], np.int64)  # A `runtime.pipelines.Entries`.

    @functools.cached_property
    def structural_key(self) -> str:
        return fingerprint(self.start) + fingerprint(self.next)

    def header(self) -> list[np.ndarray]:
        """The first fields of its datasets and iterators."""
        return [object_scalar(self), np.ndarray((), np.int64, _Address(self))]

    def record_behind(self, erased: DType) -> DType:
        return self.box_dtype if types.role_of(erased) == types.DATASET else self.state_dtype

    def __call__(self, question: int, *unused: Any) -> Any:
        """Compiled code asks for an entry, or for a better one."""
        from headrace._src.backends.cpu.linkage import Linkage
        from headrace._src.kernel import progress
        from headrace._src.runtime import bridge
        from headrace._src.runtime.pipelines import ASK_AGAIN_SOON, Entry

        name = _QUESTIONS[question]
        if name == "reentered":
            raise FailedPreconditionError("An iterator cannot be advanced from inside itself.")
        is_upgrade = name in self._linkages
        session = profiling.session
        link = Linkage if session is None else session.link
        with progress.compiling(self.name), collecting_rarely():
            linkage = self._linkages.get(name) or link(getattr(self, name), {})
            must_wait = is_upgrade and not linkage.has_upgrade()
            code = 0 if must_wait else linkage.load(optimised=is_upgrade)
        if must_wait:
            bridge.word(int(self._entries[question]), Entry, "spent").value = ASK_AGAIN_SOON
        else:
            entry = bridge.new_struct(
                Entry, code=code, linkage=id(linkage), is_final=linkage.is_optimised
            )
            self._loaded += [entry, linkage]
            self._entries[question] = entry.ctypes.data
            self._linkages[name] = linkage
            _linked.add(self)
        if profiling.session is not session:
            self._relink()
        return bridge.pack_record(record_of(()), [])

    def _relink(self) -> None:
        from headrace._src.runtime import bridge
        from headrace._src.runtime.pipelines import Entry

        self._linkages = {}
        for entry in filter(None, self._entries[:2].tolist()):
            bridge.word(entry, Entry, "spent").value = 1 << 62  # So its next call asks for another.

    def _interpret(self, function: Function, handle: np.ndarray) -> list[np.ndarray]:
        record = handle.item().seen_as(function.parameters[0].type.dtype)
        run = Interpreter(run_kernel).run
        return record.atomically(run, function, [object_scalar(record)])

    def run_start(self, dataset: np.ndarray) -> np.ndarray:
        if self.is_interpreted:
            return self._interpret(self.start, dataset)[0]
        iterator: np.ndarray = self._start_gate(dataset)
        iterator.item().table = self
        return iterator

    def run_next(self, iterator: np.ndarray) -> Sequence[np.ndarray]:
        if self.is_interpreted:
            return self._interpret(self.next, iterator)
        return self._next_gate(iterator)

    @functools.cached_property
    def _start_gate(self) -> Any:
        return _gate("start", (TensorType(self.iterator_dtype),), single=True)

    @functools.cached_property
    def _next_gate(self) -> Any:
        return _gate("advance", (BOOL, *self.element_types))

    def puller(self, tensor_class: Any = None) -> Any:
        """A builtin that takes an iterator's handle, as an array, and gives None at the end.

        Else it gives a tuple: of tensors, or without a `tensor_class`, of the user's own arrays.
        """
        if not self.is_interpreted:
            results = (BOOL, *self.element_types)
            return _gate(
                "advance", results, flagged=True, gives=tensor_class, for_user=not tensor_class
            )

        def pull(iterator: np.ndarray) -> Any:
            has_value, *arrays = self.run_next(iterator)
            pairs = zip(arrays, self.element_types, strict=True)
            leaves = (tensor_class(a, t.dtype) if tensor_class else a.copy()[()] for a, t in pairs)
            return tuple(leaves) if has_value else None

        return pull


def relink_tables() -> None:
    """Has every pipeline ask for its code again, as a profile begins or ends."""
    for table in _linked.copy():
        table._relink()


class _Address(bytearray):
    """The memory of an array that holds the address of a table's entries."""

    def __init__(self, table: Table) -> None:
        super().__init__(np.int64(table._entries.ctypes.data).tobytes())
        self.table = table


def table_addressed_by(array: np.ndarray) -> Table | None:
    """The table whose header this is the address in. It would mean nothing in another process."""
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return owner.table if isinstance(owner, _Address) else None


@functools.lru_cache(maxsize=256)
def _gate(function: str, results: tuple[TensorType, ...], **options: Any) -> Any:
    from headrace._src.kernel import jit
    from headrace._src.runtime import bridge, pipelines

    arguments = record_of((TensorType(types.handle(types.CELLS)),))
    jit.expect(pipelines.__name__)
    bridge.expect_calls(with_cells=True)
    code = jit.address_of(getattr(pipelines, function))
    return bridge.make_gate(code, None, arguments, record_of(results), **options)
