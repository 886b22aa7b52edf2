"""The function that is being recorded on this thread, if any."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np

from headrace._src.core import devices, profiling
from headrace._src.core.buffers import on_host
from headrace._src.core.collector import collecting_rarely
from headrace._src.core.dtypes import DType
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import NOWHERE, Site, explained, user_site
from headrace._src.ir.nodes import Function, Region, Value
from headrace._src.ir.types import TensorType
from headrace._src.prims.layout import Constant

# A literal with more elements than this is an argument of the machine code, not a part of it.
LARGEST_CONSTANT = 64


class Tape(Protocol):
    """What watches the ops that run, or are recorded, on a thread."""

    sees_reads: bool

    def record(self, primitive: Any, operands: Any, results: Any, attrs: dict[str, Any], /) -> None:
        """Is told of each use of a primitive, with its tensors."""

    def saw_variable(self, variable: Any, /) -> None:
        """Is told of each Variable before it is read."""

    def tracks(self, payload: np.ndarray | Value, /) -> bool:
        """Whether a gradient may be asked for that depends on this value."""

    def call_compiled(self, traced: Any, tensors: Sequence[Any], /) -> Sequence[Any]:
        """Runs a traced function on eager tensors, so that all the open tapes can follow it."""


class _ThreadState(threading.local):
    trace: Trace | None = None
    recorders: tuple[Tape, ...] = ()  # The open tapes, from the outermost.


current = _ThreadState()


class Trace:
    """Records ops into a closed function. Values from outside become its last parameters."""

    def __init__(self, name: str, argument_types: Sequence[TensorType] = ()) -> None:
        self.function = Function(name, argument_types)
        self.parent = current.trace
        self.regions: list[Region] = [self.function]
        # The array or outer value behind each parameter that is not an argument.
        self.captures: list[tuple[np.ndarray | Value, DType]] = []
        self.variables: dict[int, Any] = {}  # Those that it reads, by id.
        self.named_handles: dict[int, Any] = {}  # Of the Variables that tapes were asked about.
        self.python: Any = None  # What staging knows of Python's objects: see `pylang/ledger.py`.
        self.site: Site | None = None  # If set, the line that ops belong to.
        self.births: list[Any] = []  # The Variables that were made in it.
        # Whether each run makes its own Variables, and whether one call may run it many times.
        self.makes_local_variables: bool = bool(self.parent and self.parent.makes_local_variables)
        self.is_repeated = False
        # Whether it is made only for its shapes, perhaps with stand-ins for Variables. Then nothing
        # that is traced in it may be kept.
        self.is_scratch: bool = bool(self.parent and self.parent.is_scratch)
        # What the open `with` blocks have set for the functions called in them, such as where
        # summaries go. The trace of such a function is reused only under the same object.
        self.ambient: object = self.parent and self.parent.ambient
        # Likewise the replicas whose step this is, if it is one.
        self.replicas: object = self.parent and self.parent.replicas
        # Boxes with a value from outside that had an item assigned: (weak box, that value, site).
        self.assigned_boxes: list[tuple[Any, Any, Site]] = []
        self.watchers: list[Any] = []  # Each is called with every op that is recorded.
        self.marks: dict[int, Any] = {}  # Tensors that Python formatted: see `texts`.
        self._is_active = False
        # The ops on float literals that ran at once, which `tf.gradients` must still go through.
        self.folds: list[tuple[Any, Any, Any, dict[str, Any]]] = []
        self._imported: dict[int, Value] = {}
        self._arguments: dict[tuple[int, TensorType], Value] = {}
        self._literals: dict[int, np.ndarray] = {}

    @contextlib.contextmanager
    def active(self) -> Iterator[Trace]:
        """Makes this the thread's trace. Tapes and `tf.device` blocks outside it miss its ops."""
        before = current.trace, current.recorders, devices.scope.device
        current.trace, current.recorders, devices.scope.device = self, (), ""
        was_active, self._is_active = self._is_active, True
        try:
            with profiling.compiling(), collecting_rarely():
                yield self
        finally:
            current.trace, current.recorders, devices.scope.device = before
            self._is_active = was_active
            if not was_active:
                self.python, self.watchers = None, []  # They hold on to the user's objects.

    @contextlib.contextmanager
    def inside(self, region: Region) -> Iterator[Region]:
        """Records into `region`. Open tapes will see only the op that the region belongs to."""
        recorders, current.recorders = current.recorders, ()
        self.regions.append(region)
        try:
            yield region
        finally:
            self.regions.pop()
            current.recorders = recorders

    @property
    def region(self) -> Region:
        return self.regions[-1]

    def where(self) -> Site:
        site, device = self.site or user_site(), devices.scope.device
        return site._replace(device=device) if device and not site.device else site

    def mark_literal(self, array: np.ndarray) -> None:
        """Notes that an array was made in this trace, so that ops on it may be folded."""
        self._literals[id(array)] = array

    def unmark_literal(self, array: np.ndarray) -> None:
        self._literals.pop(id(array), None)

    def is_literal(self, payload: Any) -> bool:
        return id(payload) in self._literals

    def can_see(self, value: Value) -> bool:
        return value.region in self.regions or bool(self.parent and self.parent.can_see(value))

    def value_of(self, payload: np.ndarray | Value, dtype: DType) -> Value:
        """The IR value for what a tensor holds."""
        if isinstance(payload, Value):
            if payload.region in self.regions:
                return payload
            if payload.concrete is not None:
                return self.value_of(payload.concrete, dtype)
            if not self.can_see(payload):
                raise escaped(payload)
        payload = on_host(payload)
        found = self._imported.get(id(payload))
        # A gradient may have moved a constant into a region, which may have ended since.
        if found is None or found.region not in self.regions:
            found = self._imported[id(payload)] = self._import(payload, dtype)
        return found

    def known_value(self, payload: np.ndarray | Value) -> Value | None:
        """`value_of`, if that would add nothing to the function."""
        if isinstance(payload, Value):
            if payload.region in self.regions:
                return payload
            payload = payload if payload.concrete is None else payload.concrete
        return self._imported.get(id(payload))

    def argument_for(self, array: np.ndarray, type_: TensorType) -> Value:
        """Captures an array as a value of which only `type_` is known, so code serves others."""
        key = (id(array), type_)
        if key not in self._arguments:
            self._arguments[key] = self.function.add_parameter(type_)
            self.captures.append((array, type_.dtype))
        return self._arguments[key]

    def _import(self, payload: np.ndarray | Value, dtype: DType) -> Value:
        is_array = isinstance(payload, np.ndarray)
        if (
            isinstance(payload, np.ndarray)
            and self.is_literal(payload)
            and payload.size <= LARGEST_CONSTANT
            and not dtype.is_handle
        ):
            (value,) = self.function.add(Constant, [], {"value": payload}, NOWHERE)
        else:
            value = self.function.add_parameter(TensorType(dtype, payload.shape))
            self.captures.append((payload, dtype))
        value.concrete = payload if is_array else None  # type: ignore[assignment]
        return value


def escaped(value: Value) -> StagingError:
    if hasattr(value.region, "refusal"):
        return StagingError(value.region.refusal)
    made = ["It was made here:", value.op.site.quote()] if value.op and value.op.site.line else []
    return StagingError(
        explained(
            "This tensor belongs to a staged function, branch or loop that has ended.",
            *made,
            "Return it from there, or keep it in a `tf.Variable`.",
        )
    )


@contextlib.contextmanager
def suspended() -> Iterator[None]:
    """Runs eagerly, with no tape, whatever is being traced."""
    before = current.trace, current.recorders
    current.trace, current.recorders = None, ()
    try:
        yield
    finally:
        current.trace, current.recorders = before
