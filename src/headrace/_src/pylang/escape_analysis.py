"""Finds out whether an object is older than a staged block, by looking for it from outside."""

from __future__ import annotations

import gc
import inspect
import sys
import weakref
from collections.abc import Hashable, Iterable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from headrace._src.core import trees
from headrace._src.ir.nodes import Op, Region, Value
from headrace._src.pylang import container_aliases
from headrace._src.pylang.places import Cell, Place
from headrace._src.pylang.rewriting.names import is_converted
from headrace._src.pylang.user_code import is_library_file, is_users_class, is_users_module
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.trace import Trace, current

_DEAD_ENDS = (Tensor, Value, Op, Region, Trace, FrameType, CodeType, BaseException)


def reachable(roots: Iterable[Any], wanted: Iterable[Any], by_twins: bool = True) -> set[int]:
    """The ids of those `wanted` objects that code could get to from `roots`."""
    missing = set(map(id, wanted))
    found: set[int] = set()
    seen: dict[int, Any] = {}
    frontier = list(roots)
    while frontier and missing:
        found |= missing.intersection(map(id, frontier))
        missing -= found
        unseen = {id(x): x for x in filter(gc.is_tracked, frontier) if id(x) not in seen}
        seen.update(unseen)
        frontier = [inner for item in unseen.values() for inner in _inside(item)]
        if by_twins:
            frontier += [x for item in unseen.values() for x in container_aliases.sources_of(item)]
    return found


def is_named(value: Any) -> bool:
    """Whether a variable of the converted functions on the stack still leads to an object."""
    roots: list[Any] = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if is_converted(frame.f_code):
            roots += [*frame.f_locals.values(), *_globals_of(frame.f_code, frame.f_globals)]
        frame = frame.f_back
    return bool(reachable(roots, [value], by_twins=False))


def _inside(item: Any) -> Iterable[Any]:
    kind = type(item)
    if kind is FunctionType:
        defaults = (item.__defaults__, item.__kwdefaults__, item.__dict__)
        return [*(item.__closure__ or ()), *defaults, *_globals_of(item.__code__, item.__globals__)]
    if issubclass(kind, ModuleType):
        return [vars(item)] if is_users_module(item) else ()
    if issubclass(kind, type):
        return [*vars(item).values(), *item.__bases__] if is_users_class(item) else ()
    return () if issubclass(kind, _DEAD_ENDS) else gc.get_referents(item)


def _globals_of(code: CodeType, module: dict[str, Any]) -> Iterator[Any]:
    if not is_library_file(code.co_filename):
        yield from (module[name] for name in code.co_names if name in module)
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from _globals_of(constant, module)


def is_global(place: Place) -> bool:
    """Whether a place belongs to a module, or to nothing at all."""
    owner = place.owner
    return owner is None or isinstance(owner, ModuleType) or (
        type(owner) is dict and "__builtins__" in owner
    )  # fmt: skip


_RESET: weakref.WeakKeyDictionary[Trace, set[Hashable]] = weakref.WeakKeyDictionary()


def note_reset(place: Place, value: Any) -> None:
    """Notes a plain assignment such as `self.total = 0`, which makes each call start afresh."""
    if current.trace is not None:
        fresh = [id(value)] if type(value) in (list, dict) else []
        _RESET.setdefault(current.trace, set()).update([place.key, *fresh])


def outlives_trace(place: Place) -> bool:
    """Whether a place holds state from outside the outermost converted function."""
    if current.trace and not {place.key, id(place.owner)}.isdisjoint(_RESET.get(current.trace, ())):
        return False
    outermost = None
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        outermost = frame if is_converted(frame.f_code) else outermost
        frame = frame.f_back
    if outermost is None or is_global(place):
        return True
    code = outermost.f_code
    if isinstance(place, Cell) and place.name.strip("`") in code.co_freevars:
        return True
    arguments, varargs, keywords, values = inspect.getargvalues(outermost)
    # The containers among the arguments are the trace's own copies.
    given = [values.get(name or "") for name in (*arguments, varargs, keywords)]
    roots = trees.flatten(given, composites=False)[0]
    roots += [values.get(name) for name in code.co_freevars]
    return bool(reachable([*roots, *_globals_of(code, outermost.f_globals)], [place.owner]))
