"""Finds out whether an object is older than a staged block, or outlives the trace.

The ledger has the birth of most objects that a trace makes. The others are looked for from outside.
"""

from __future__ import annotations

import collections
import gc
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from types import CellType, CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from headrace._src.core import trees
from headrace._src.core.sites import is_library_file
from headrace._src.ir.nodes import Op, Region, Value
from headrace._src.pylang.ledger import birth_of, ledger
from headrace._src.pylang.places import Cell, Place
from headrace._src.pylang.rewriting.names import is_converted
from headrace._src.pylang.user_code import is_users_class, is_users_module
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.trace import Trace, current

_DEAD_ENDS = (Tensor, Value, Op, Region, Trace, FrameType, CodeType, BaseException)
_CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque)
_LARGE = 256  # A container with more items is looked into last.


def reachable(
    roots: Iterable[Any], wanted: Iterable[Any], through: Callable[[Any], bool] = gc.is_tracked
) -> set[int]:
    """The ids of those `wanted` objects that code could get to from `roots`."""
    missing = set(map(id, wanted))
    found: set[int] = set()
    seen: dict[int, Any] = {}
    frontier = list(roots)
    large: collections.deque[Any] = collections.deque()
    while missing and (frontier or large):
        frontier = frontier or list(_inside(large.popleft()))
        found |= missing.intersection(map(id, frontier))
        missing -= found
        unseen = {id(x): x for x in filter(through, frontier) if id(x) not in seen}
        seen.update(unseen)
        frontier = []
        for item in unseen.values() if missing else ():
            if type(item) in _CONTAINERS and len(item) > _LARGE:
                large.append(item)
            else:
                frontier += _inside(item)
    return found


def _inside(item: Any) -> Iterable[Any]:
    kind = type(item)
    if kind is FunctionType:
        defaults = (item.__defaults__, item.__kwdefaults__, item.__dict__)
        return [*(item.__closure__ or ()), *defaults, *_globals_of(item.__code__, item.__globals__)]
    if issubclass(kind, ModuleType):
        return [vars(item)] if is_users_module(item) else ()
    if issubclass(kind, type):
        return [*vars(item).values(), *item.__bases__] if is_users_class(item) else ()
    if issubclass(kind, _DEAD_ENDS):
        return ()
    has_fields = kind.__dictoffset__ and is_users_class(kind)
    return [*gc.get_referents(item), *([vars(item)] if has_fields else ())]


def names_in(code: CodeType) -> Iterator[str]:
    """The globals and attributes that a user's code mentions."""
    if not is_library_file(code.co_filename):
        yield from code.co_names
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                yield from names_in(constant)


def _globals_of(code: CodeType, module: dict[str, Any]) -> Iterator[Any]:
    """And what it may take from the standard library's modules among them, such as `os.environ`."""
    names = list(names_in(code))
    for value in (module[name] for name in names if name in module):
        yield value
        if type(value) is ModuleType and value.__name__ in sys.stdlib_module_names:
            yield from (vars(value)[name] for name in names if name in vars(value))


def older_than(moment: int, roots: Iterable[Any], objects: Iterable[Any]) -> set[int]:
    """The ids of the `objects` that were there at a `moment`, when code could get at `roots`."""
    births = [(x, birth_of(x)) for x in objects]
    known = {id(x) for x, birth in births if birth is not None and birth < moment}
    return known | reachable(roots, [x for x, birth in births if birth is None])


def _holds(roots: Iterable[Any], newborn: Any) -> bool:
    """Whether `roots` lead to an object of this trace. Older data is not looked into."""

    fields: set[int] = set()

    def through(item: Any) -> bool:
        kind = type(item)
        if kind in (tuple, CellType, FunctionType, MethodType):
            return kind is not tuple or len(item) <= _LARGE
        if birth_of(item) is None and id(item) not in fields:
            return False
        if kind.__dictoffset__ and is_users_class(kind):
            fields.add(id(vars(item)))
        return True

    return bool(reachable(roots, [newborn], through))


def _converted_frames() -> list[FrameType]:
    """From the innermost."""
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if is_converted(frame.f_code):
            frames.append(frame)
        frame = frame.f_back
    return frames


def is_named(value: Any) -> bool:
    """Whether the program may still get at an object."""
    if birth_of(value) is None:
        return True
    roots = [x for frame in _converted_frames() for x in frame.f_locals.values()]
    return _holds([*roots, *(place.peek() for place in ledger().stores.values())], value)


def is_global(place: Place) -> bool:
    """Whether a place belongs to a module, or to nothing at all."""
    owner = place.owner
    return owner is None or isinstance(owner, ModuleType) or (
        type(owner) is dict and "__builtins__" in owner
    )  # fmt: skip


def note_reset(place: Place, value: Any) -> None:
    """Notes a plain assignment such as `self.total = 0`, which makes each call start afresh."""
    if current.trace is not None:
        ledger().resets.update([place.key, *([id(value)] if type(value) in (list, dict) else [])])


def outlives_trace(place: Place) -> bool:
    """Whether a place holds state from outside the outermost converted function."""
    book = ledger()
    if not book.resets.isdisjoint([place.key, id(place.owner)]):
        return False
    if birth_of(place.owner) is not None:
        stores = [store for store in book.stores.values() if _holds([store.peek()], place.owner)]
        return any(map(outlives_trace, stores))
    frames = _converted_frames()
    if is_global(place):
        return True
    if not frames:  # The function has returned.
        return bool(reachable(book.roots, [place.owner]))
    code = frames[-1].f_code
    if isinstance(place, Cell):
        name = place.name.strip("`")
        if name in code.co_freevars or any(name in f.f_code.co_cellvars for f in frames):
            return name in code.co_freevars
    arguments, varargs, keywords, values = inspect.getargvalues(frames[-1])
    # The containers among the arguments are the trace's own copies.
    given = [values.get(name or "") for name in (*arguments, varargs, keywords)]
    roots = trees.flatten(given, composites=False)[0]
    roots += [values.get(name) for name in code.co_freevars]
    return bool(reachable([*roots, *_globals_of(code, frames[-1].f_globals)], [place.owner]))
