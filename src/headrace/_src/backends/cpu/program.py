"""A function that is ready to run."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from headrace._src.backends.cpu.single_ops import run_kernel
from headrace._src.core import devices, shapes
from headrace._src.core.collector import collecting_rarely
from headrace._src.ir.interpreter import Interpreter
from headrace._src.ir.nodes import Function, Op
from headrace._src.ir.types import ITERATOR, TensorType, role_of
from headrace._src.prims.control import Call, While
from headrace._src.prims.pipelines import table_of
from headrace._src.runtime import pushback

_MOST_VARIANTS = 8
_MOST_LIGHT_ELEMENTS = 1 << 16
_interpreting = os.environ.get("HEADRACE_INTERPRET", "0") != "0"


@contextlib.contextmanager
def interpreted() -> Iterator[None]:
    """Functions and datasets first traced in this block run on the IR interpreter."""
    global _interpreting
    before, _interpreting = _interpreting, True
    try:
        yield
    finally:
        _interpreting = before


def is_interpreting() -> bool:
    return _interpreting


class Program:
    """Compiles a function at its first run, and again for each pipeline that it can inline."""

    def __init__(self, function: Function, always_compiled: bool = False) -> None:
        self.function = function
        self._is_interpreted = _interpreting and not always_compiled
        self._linkages: dict[tuple[Any, ...], tuple[int, Any]] = {}

    @functools.cached_property
    def _specialised(self) -> list[int]:
        from headrace._src.passes.pipelines import parameters_to_specialise

        return parameters_to_specialise(self.function)

    def _linkage(self, tables: tuple[Any, ...]) -> Any:
        from headrace._src.backends.cpu.linkage import Linkage

        return Linkage(self.function, dict(zip(self._specialised, tables, strict=False)))

    def _make_gate(self, tables: tuple[Any, ...], **options: Any) -> Any:
        from headrace._src.kernel import progress
        from headrace._src.runtime.bridge import make_gate
        from headrace._src.runtime.records import record_of

        def link() -> tuple[int, Any]:
            with progress.compiling(self.function.name), collecting_rarely():
                linkage = self._linkage(tables)
                return linkage.load(), linkage

        arguments = record_of(tuple(parameter.type for parameter in self.function.parameters))
        results = record_of(self.function.result_types)
        code, linkage = _remembered(self._linkages, tables, link)
        return make_gate(code, linkage, arguments, results, **options)

    def _dispatcher(
        self, array_of: Callable[[Any], Any], captures: Sequence[np.ndarray], **options: Any
    ) -> Any:
        """An inlined pipeline would skip what a device has left in an iterator's buffer."""
        inlining = self._by_tables(array_of, captures, **options)
        dtypes = {place: self.function.parameters[place].type.dtype for place in self._specialised}
        iterators = [place for place, dtype in dtypes.items() if role_of(dtype) == ITERATOR]
        if not iterators:
            return inlining
        plain = functools.cache(lambda: self._make_gate((), captures=captures, **options))

        def has_unread(arguments: Sequence[Any]) -> bool:
            try:
                arrays = [*map(array_of, arguments), *captures]
                return any(pushback.entries_of(arrays[place].item()) for place in iterators)
            except (AttributeError, IndexError, TypeError, ValueError):
                return False

        return lambda *arguments: (
            plain() if pushback.in_existence and has_unread(arguments) else inlining
        )(*arguments)

    def _by_tables(
        self, array_of: Callable[[Any], Any], captures: Sequence[np.ndarray], **options: Any
    ) -> Any:
        """The gate itself, unless the tables of some arguments must choose among gates."""
        given = len(self.function.parameters) - len(captures)
        places = [place for place in self._specialised if place < given]
        fixed = tuple(table_of(captures[p - given].item()) for p in self._specialised if p >= given)
        if not places:
            return self._make_gate(fixed, captures=captures, **options)
        gates: dict[tuple[Any, ...], Any] = {}

        def dispatch(*arguments: Any) -> Any:
            try:
                tables = tuple([table_of(array_of(arguments[place])[()]) for place in places])
            except (AttributeError, IndexError, TypeError):
                return NotImplemented
            gate = gates.get(tables) or _remembered(
                gates, tables, lambda: self._make_gate(tables + fixed, captures=captures, **options)
            )
            return gate(*arguments)

        return dispatch

    @functools.cached_property
    def _array_gate(self) -> Any:
        return self._dispatcher(lambda array: array, ())

    def run(self, arrays: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        """Takes an array for each parameter, of a type that it accepts."""
        if self._is_interpreted:
            return Interpreter(run_kernel).run(self.function, arrays)
        results = self._array_gate(*arrays)
        if results is NotImplemented:
            found = [getattr(array, "shape", array) for array in arrays]
            raise TypeError(f"`{self.function.name}` was not traced for the shapes {found}.")
        return results

    def run_once(self, arrays: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        """Like `run`, for a call that may be the only one: a light function gets quick code."""
        from headrace._src.runtime.bridge import make_gate
        from headrace._src.runtime.records import record_of

        if self._is_interpreted or not all(map(_is_light, self.function.walk())):
            return self.run(arrays)
        linkage = self._linkage(())
        arguments = record_of(tuple(parameter.type for parameter in self.function.parameters))
        results = record_of(self.function.result_types)
        found = make_gate(linkage.load(optimised=False), linkage, arguments, results)(*arrays)
        return self.run(arrays) if found is NotImplemented else found

    def gate(self, tensor_class: Any, captures: Sequence[np.ndarray], single: bool = False) -> Any:
        """A builtin `gate(*tensors)` that runs the function on these arguments and `captures`.

        It returns a tuple of tensors (the only one, if `single`), or NotImplemented unless each
        argument is a NumPy array or an eager `tensor_class` that its parameter accepts.
        """
        if not self._is_interpreted:
            boxes = {"takes": tensor_class, "gives": tensor_class}
            return self._dispatcher(lambda x: x._value, captures, single=single, **boxes)
        wanted = [p.type for p in self.function.parameters[: self.function.argument_count]]

        def gate(*tensors: Any) -> Any:
            if len(tensors) != len(wanted) or not all(
                type(x) is tensor_class and type(x._value) is np.ndarray and t.accepts(x._type)
                for x, t in zip(tensors, wanted, strict=True)
            ):
                return NotImplemented
            arrays = self.run([*(x._value for x in tensors), *captures])
            types: Sequence[TensorType] = self.function.result_types
            results = tuple(tensor_class(a, t.dtype) for a, t in zip(arrays, types, strict=True))
            return results[0] if single else results

        return gate

    def explain(self, arrays: Sequence[np.ndarray]) -> str:
        """The optimised IR for these arguments, against the user's lines."""
        tables = tuple(table_of(arrays[place].item()) for place in self._specialised)
        return self._linkage(tables).explain()


def _is_light(op: Op) -> bool:
    sizes = [shapes.static_size(value.shape) for value in op.operands + op.results]
    is_small = all(size is not None and size <= _MOST_LIGHT_ELEMENTS for size in sizes)
    return is_small and op.primitive not in (While, Call) and not devices.is_xla(op.site.device)


def _remembered(memory: dict[Any, Any], key: Any, make: Callable[[], Any]) -> Any:
    """Keeps only the latest few, since a dataset may be rebuilt for every epoch."""
    found = memory.get(key)
    if found is None:
        for old in list(memory)[: 1 - _MOST_VARIANTS]:
            memory.pop(old, None)
        found = memory[key] = make()
    return found
