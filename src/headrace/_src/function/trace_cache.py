"""The traces of one function, and which of them serves a call."""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from headrace._src.core import profiling, shapes
from headrace._src.core.devices import open_blocks
from headrace._src.core.protocols import Relaxable
from headrace._src.core.sites import user_site, warn
from headrace._src.function.arguments import Arguments, example_of
from headrace._src.function.recursion import in_progress, record_recursive, tracing_call
from headrace._src.function.signature import Signature
from headrace._src.function.trace_locks import TraceLock
from headrace._src.function.tracing import Traced, record, record_with_variables
from headrace._src.ir.types import TensorType
from headrace._src.pylang.conversion import converted
from headrace._src.tensor.assignments import watch_captures
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.trace import Trace, current

Types = tuple[TensorType, ...]
# The warning comes when this many of the recent calls were traced.
_TOO_MANY_TRACES = 5
_RECENT_CALLS = 10
_REMEMBERED_CALLS = 1024


class RetracingWarning(UserWarning):
    """A function is traced again and again, which is slow."""


def no_gate(*args: Any) -> Any:
    return NotImplemented


class Variant:
    """A function as traced for one signature."""

    def __init__(self, traced: Traced, first: Traced | None) -> None:
        self.traced = traced
        self.first = first  # It makes the Variables, and serves only the first call.
        self.types = tuple(traced.argument_types)
        self.is_kept = False
        self.may_serve_once = False  # Its function is traced anew for nearly every call.
        self.keepalive: list[Any] = []
        # Takes the arguments' tensors and gives the whole result, or NotImplemented.
        self.gate: Callable[..., Any] = no_gate
        self._outputs_gate: Callable[..., Any] | None = None
        self._first_call = threading.RLock()

    @property
    def makes_lasting_variables(self) -> bool:
        return self.first is not None or self.traced.makes_lasting_variables

    def call(self, arguments: Arguments) -> Any:
        if self.first is not None:
            with self._first_call:
                if self.first is not None:
                    return self._call_first(self.first, arguments)
        traced = self.traced
        if traced.reads is not None:
            traced.reads.check()
        if current.trace is None and not current.recorders and not open_blocks:
            if self.may_serve_once:
                self.may_serve_once = False
                return traced.results.build(traced.run(arguments.tensors, once=True), arguments)
            outputs = (self._outputs_gate or self._open_gates())(*arguments.tensors)
            if outputs is not NotImplemented:
                if traced.results.form in ("tensor", "tuple"):
                    return outputs
                return traced.results.build(outputs, arguments)
        return traced.call(arguments)

    def _call_first(self, first: Traced, arguments: Arguments) -> Any:
        try:
            result = first.call(arguments)
        except BaseException:
            # A call that fails before its Variables get their values leaves that to the next.
            if not any(birth.is_pending for birth in first.births):
                self.first = None
            raise
        self.first = None
        return result

    def _open_gates(self) -> Callable[..., Any]:
        traced, form = self.traced, self.traced.results.form
        gate = traced.program.gate(Tensor, traced.captured_arrays, form == "tensor")
        build = traced.results.build

        def gate_and_build(*tensors: Any) -> Any:
            outputs = gate(*tensors)
            if outputs is NotImplemented:
                return outputs
            return None if form == "none" else build(outputs)

        if form != "open":
            self.gate = gate if form in ("tensor", "tuple") else gate_and_build
        if form != "open" and traced.reads is not None:
            self.gate = _checking(self.gate, traced.reads.check)
        self._outputs_gate = gate
        return gate


def _checking(gate: Callable[..., Any], check: Callable[[], None]) -> Callable[..., Any]:
    def checked_gate(*tensors: Any) -> Any:
        result = gate(*tensors)
        if result is not NotImplemented:  # Otherwise the call is another trace's.
            check()
        return result

    return checked_gate


class TraceCache:
    """Traces `get_function()` once for each structure and types of arguments."""

    def __init__(
        self,
        name: str,
        get_function: Callable[[], Callable[..., Any]],
        signature: Signature,
        converts: bool,
        widens: bool,
    ) -> None:
        self.name = name
        self.trace_count = 0
        self.on_forget: Callable[[], Any] = lambda: None
        self.on_keep: Callable[[Traced], Any] = lambda traced: None
        self._get_function = get_function
        self._signature = signature
        self._converts = converts
        self._widens = widens
        self._variants: dict[Hashable, dict[Types, Variant]] = {}
        # By an argument's place: the structure that each one of its elements is traced as.
        self._elements: dict[int, dict[Any, Any]] = {}
        self._served: dict[Hashable, Variant] = {}
        self._keys_variables_by_identity = False
        self._met: set[int] = set()  # The handles that traces got at other than as arguments.
        self._lock = TraceLock()
        self._lookups = 0
        self._traced_at: list[int] = []
        self._last_traced: list[Hashable] = []
        self._has_warned = False

    def variants(self) -> list[Variant]:
        return [variant for group in self._variants.values() for variant in group.values()]

    def examples(self) -> Iterator[list[Any]]:
        """For each trace, arguments that it serves, if those can be made again."""
        for structure, group in list(self._variants.items()):
            for types in list(group):
                remaining = iter(types)
                with contextlib.suppress(LookupError):
                    described: Any = structure
                    by_identity = described and self._keys_variables_by_identity
                    yield [
                        example_of(x, remaining)
                        for x in (described[0] if by_identity else described)
                    ]

    def _structure(self, arguments: Arguments) -> Hashable:
        structure: Hashable = arguments.structure
        if current.trace is not None and current.trace.ambient is not None:
            structure = structure, current.trace.ambient
        if current.trace is not None and current.trace.replicas is not None:
            structure = structure, current.trace.replicas
        if not arguments.variables:
            return structure
        if self._keys_variables_by_identity:
            return structure, *map(id, arguments.original_variables)
        # A Variable that is both passed and captured has a trace of its own, which knows that.
        places = arguments.variables.values()
        handles = (id(arguments.nodes[place]._own_handle._value) for place in places)
        return structure, *(handle if handle in self._met else 0 for handle in handles)

    def relaxed(self, values: Sequence[Any]) -> Sequence[Any]:
        """The arguments, with those dimensions left open in which datasets have differed."""
        return [
            self._relaxed(x, self._elements.setdefault(place, {}))
            if isinstance(x, Relaxable)
            else x
            for place, x in enumerate(values)
        ]

    @staticmethod
    def _relaxed(value: Relaxable, known: dict[Any, Any]) -> Any:
        own = value._structure
        if own not in known:
            wider = (own.covering(x) for x in reversed(known.values()))
            known[own] = next(filter(None, wider), own)
        if known[own] == own:
            return value
        made = vars(value).setdefault("_relaxed_as", {})
        if known[own] not in made:
            made[known[own]] = value._relaxed(known[own])
        return made[known[own]]

    def key(self, arguments: Arguments) -> Hashable:
        """Equal for calls that one trace must serve alike."""
        types = [(x._dtype, x._value.shape) for x in arguments.tensors]
        return self._structure(arguments), *types

    def recall(self, key: Hashable) -> Variant | None:
        """What served an earlier call with this key."""
        self._lookups += 1
        return self._served.get(key)

    def remember(self, key: Hashable, variant: Any) -> None:
        if getattr(variant, "is_kept", False):
            if len(self._served) > _REMEMBERED_CALLS:
                self._served.clear()
            self._served[key] = variant

    @property
    def is_settled(self) -> bool:
        """Whether calls need no longer be counted to tell if retracing is frequent."""
        return not self._traced_at or self._lookups - self._traced_at[-1] >= 2

    def find(self, arguments: Arguments, exact: bool = False) -> Any:
        """What to call for these arguments. Unless `exact`, a trace for wider types will do."""
        return self._lock.run(self._find_or_trace, arguments, exact)

    def _find_or_trace(self, arguments: Arguments, exact: bool) -> Any:
        structure, types = self._structure(arguments), arguments.types
        group = self._variants.get(structure, {})
        if types in group:
            return group[types]
        if not exact:
            fitting = [v for v in group.values() if all(map(TensorType.accepts, v.types, types))]
            if fitting:
                return min(fitting, key=lambda variant: _openness(variant.types))
            for known in group if self._widens else ():
                types = _widened(known, types)
        key = id(self), structure, types
        if key in in_progress.by_key and current.trace is not None:
            return in_progress.by_key[key]
        variant = self._trace(key, arguments, types)
        if self._can_keep(variant.traced):
            self._keys_variables_by_identity |= variant.traced.knows_variables_by_identity
            for traced in filter(None, (variant.traced, variant.first)):
                self._met.update(traced.named_handles, (id(x._value) for x in traced.captures))
            self._keep(variant, arguments)
            self._note_retracing(arguments)
            variant.may_serve_once = len(self._traced_at) >= _RECENT_CALLS
        return variant

    @profiling.compiling()
    def _trace(self, key: Hashable, arguments: Arguments, types: Types) -> Variant:
        fn = self._get_function()
        body = converted(fn) if self._converts else fn

        def call(*values: Any) -> Any:
            args, kwargs = self._signature.unbind(values)
            return body(*args, **kwargs)

        def new_trace() -> Trace:
            return Trace(self.name, types)

        def run(trace: Trace) -> Traced:
            self.trace_count += 1
            return record_recursive(
                key, trace, lambda t: record(t, call, arguments, True), new_trace
            )

        with tracing_call(self, arguments.values):
            return Variant(*record_with_variables(new_trace, run))

    @staticmethod
    def _can_keep(traced: Traced) -> bool:
        if traced.makes_lasting_variables:
            return False
        if current.trace is None:
            return True
        has_callers_variables = traced.births and current.trace.makes_local_variables
        # Inside a recursion, a trace rests on what is so far only assumed of an outer one.
        is_tentative = any(outer.was_called for outer in in_progress.by_key.values())
        return not (traced.captures_staged_values or has_callers_variables or is_tentative)

    def _keep(self, variant: Variant, arguments: Arguments) -> None:
        structure, types = self._structure(arguments), variant.types
        self._variants.setdefault(structure, {})[types] = variant
        self._served.clear()
        variant.is_kept = True
        self.on_keep(variant.traced)
        own = weakref.ref(self)

        def forget(_: Any = None) -> None:
            cache = own()
            if cache is not None:
                cache._variants.pop(structure, None)
                cache._served.clear()
                cache.on_forget()

        known_by_id = list(arguments.objects)
        if self._keys_variables_by_identity:
            known_by_id += arguments.original_variables
        for item in known_by_id:
            try:
                variant.keepalive.append(weakref.ref(item, forget))
            except TypeError:
                variant.keepalive.append(item)  # So that no other object gets its id.
        variant.keepalive.append(watch_captures(variant.traced.captures, forget))

    def _note_retracing(self, arguments: Arguments) -> None:
        if any(call[0] is self for call in in_progress.calls):
            return  # It has called itself.
        before, now = self._last_traced, [_facts(value) for value in arguments.values]
        self._last_traced = now
        self._traced_at = [at for at in self._traced_at if at > self._lookups - _RECENT_CALLS]
        self._traced_at.append(self._lookups)
        if len(self._traced_at) < _TOO_MANY_TRACES or self._has_warned or current.trace is not None:
            return
        changed = [
            f"`{name}` {_how_changed(old, new)}"
            for name, old, new in zip(self._signature.names, before, now, strict=True)
            if old != new
        ]
        if changed:
            self._has_warned = True
            site = user_site()
            what = f"`{self.name}` has been traced {self.trace_count} times, which is slow."
            warn(what, *changed[:8], site=site, kind=RetracingWarning)


def _facts(value: Any) -> Any:
    arguments = Arguments([value])
    return arguments.structure, arguments.types


def _how_changed(old: Any, new: Any) -> str:
    if old[0] != new[0]:
        return "is a different Python value on each call. Pass a tensor, as in `tf.constant(x)`."
    was, now = (", ".join(map(str, facts[1][:4])) for facts in (old, new))
    return f"changed from {was} to {now}. Give an `input_signature`, or `reduce_retracing=True`."


def _openness(types: Sequence[TensorType]) -> int:
    return sum(shapes.MAX_RANK + 1 if t.shape is None else t.shape.count(None) for t in types)


def _widened(known: Types, types: Types) -> Types:
    """Types that cover both, if they differ only in dimensions."""
    if any(
        a.dtype is not b.dtype or shapes.join(a.shape, b.shape) is None
        for a, b in zip(known, types, strict=True)
    ):
        return types
    return tuple(
        a.with_shape(shapes.join(a.shape, b.shape)) for a, b in zip(known, types, strict=True)
    )
