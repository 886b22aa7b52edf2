"""Notices what code that is not converted has changed, by comparing objects before and after."""

from __future__ import annotations

import array
import collections
import contextlib
import contextvars
import functools
import gc
import io
import itertools
import operator
import random
import sys
import zlib
from collections.abc import Hashable, Iterable, Iterator, Sized
from types import FunctionType, GeneratorType, MemberDescriptorType, MethodType
from typing import Any

import numpy as np

from headrace._src.control.unset_values import UNBOUND
from headrace._src.core.protocols import StagedSequence
from headrace._src.core.sites import is_hidden
from headrace._src.pylang.escape_analysis import names_in
from headrace._src.pylang.ledger import INERT
from headrace._src.pylang.places import Attribute, Box, Cell, Item, Order, Place, Untracked
from headrace._src.pylang.python_lists import Contents, forwarded
from headrace._src.pylang.user_code import is_ours, is_users_class, per_class
from headrace._src.tensor.box import Tensor

# What is handed over is compared in full. Of what that leads to, only so much is.
_MOST_OBJECTS = 256
_MOST_ITEMS = 1024
_MOST_BYTES = 1 << 22
_OPEN_MODULES = ("collections", "queue", "argparse")  # Their objects only wrap plain containers.
_NOTHING_INSIDE = INERT - {FunctionType, MethodType, type}
_SIZED = (list, dict, set, collections.deque)
Found = tuple[Place, Any]  # A place that has changed, and what it held.


def untracked(owner: Any) -> Untracked:
    """The place for all of an object that staging cannot carry."""
    while isinstance(owner, np.ndarray | np.flatiter) and isinstance(owner.base, np.ndarray):
        owner = owner.base
    if isinstance(owner, Iterator) and not isinstance(owner, io.IOBase):
        fix = "Iterate over a tensor or a `tf.data.Dataset`, such as one made `from_generator`."
        return Untracked(owner, fix, "A Python iterator is advanced")
    fix = "Use a tensor, a list or a `tf.Variable`, or change it inside `tf.py_function`."
    return Untracked(owner, fix, f"A Python {type(owner).__name__} is changed")


class Snapshot:
    """The state of `roots`, and unless it `is_shallow`, of the objects nearest to them."""

    def __init__(self, roots: Iterable[Any], is_shallow: bool = False) -> None:
        self._places: list[Found] = []
        self._lists: list[tuple[list[Any], list[Any], Any]] = []
        self._dicts: list[tuple[dict[Any, Any], dict[Any, Any]]] = []
        self._records: list[tuple[Any, dict[str, Any]]] = []
        self._summaries: list[tuple[Any, bool, Any]] = []
        pending = [root for root in roots if type(root) not in _NOTHING_INSIDE]
        count, seen = len(pending), set()
        for place, value in enumerate(pending):
            if id(value) not in seen:
                seen.add(id(value))
                inner = self._take(value, is_root=place < count)
                room = 0 if is_shallow else max(count + _MOST_OBJECTS - len(pending), 0)
                inner = (
                    x
                    for x in itertools.islice(inner, _MOST_ITEMS)
                    if type(x) not in _NOTHING_INSIDE
                )
                pending += itertools.islice(inner, room)

    def _take(self, value: Any, is_root: bool) -> Iterable[Any]:
        """Notes the state of one object, and gives those that it holds."""
        kind = type(value)
        if kind is FunctionType:
            return self._take_function(value)
        if kind is MethodType:
            return value.__self__, value.__func__
        if kind is functools.partial:
            return value.func, *value.args, *value.keywords.values()
        if kind is Tensor:
            self._places.append((Box(value), value._value))
        if is_ours(kind) or kind.__module__ == "logging":
            return ()
        if isinstance(value, type):
            if not is_users_class(value):
                return ()
            methods = (x for x in vars(value).values() if type(x) is FunctionType)
            return itertools.chain(self._take_fields(value), methods)
        inner: Iterable[Any] = value if isinstance(value, tuple | collections.deque) else ()
        if isinstance(value, list | dict) and (is_root or len(value) <= _MOST_ITEMS):
            if isinstance(value, dict):
                self._dicts.append((value, _items(value)))
                inner = self._dicts[-1][1].values()
            else:
                staged = forwarded(value)
                inner = list.copy(value)
                self._lists.append((value, inner, inner if staged is value else staged._snapshot()))
        elif (summary := _summary(value, is_root)) is not None:
            self._summaries.append((value, is_root, summary))
        if is_users_class(kind) or kind.__module__ in _OPEN_MODULES:
            return itertools.chain(self._take_fields(value), [kind] * is_users_class(kind), inner)
        return inner

    def _take_function(self, function: FunctionType) -> Iterable[Any]:
        code = function.__code__
        if is_hidden(code.co_filename):
            return [function.__wrapped__] if hasattr(function, "__wrapped__") else ()
        cells = zip(function.__closure__ or (), code.co_freevars, strict=True)
        places: list[Place] = [Cell(cell, name, is_shared=True) for cell, name in cells]
        places += [Item(function.__globals__, name) for name in set(names_in(code))]
        found = [(place, place.peek()) for place in places]
        self._places += found
        return [*(value for _, value in found), *(function.__defaults__ or ())]

    def _take_fields(self, value: Any) -> Iterable[Any]:
        self._records.append((value, _fields(value)))
        return self._records[-1][1].values()

    def changes(self) -> Iterator[Found]:
        for place, old in self._places:
            if isinstance(place, Box):
                if place.owner._value is not old:
                    yield place, Tensor(old, place.owner._dtype)
            elif place.peek() is not old:
                yield place, old
        for owner, items, old in self._lists:
            if not _same_items(items, list.copy(owner)):
                is_lost = isinstance(old, StagedSequence)  # The code saw only its first items.
                yield (untracked(owner), None) if is_lost else (Contents(owner), old)
        for mapping, before in self._dicts:
            after = _items(mapping)
            if not _same_items(list(before), list(after)[: len(before)]):
                yield Order(mapping), list(before)
            yield from ((Item(mapping, key), old) for key, old in _differences(before, after))
        for owner, before in self._records:
            for name, old in _differences(before, _fields(owner)):
                yield Attribute(owner, name), _default(owner, name) if old is UNBOUND else old
        for owner, is_root, summary in self._summaries:
            if _summary(owner, is_root) != summary:
                yield untracked(owner), None


def _default(owner: Any, name: str) -> Any:
    """The plain value that an object's class has for an attribute, or UNBOUND."""
    found = UNBOUND if isinstance(owner, type) else getattr(type(owner), name, UNBOUND)
    return UNBOUND if hasattr(type(found), "__get__") else found


def _items(mapping: dict[Any, Any]) -> dict[Any, Any]:
    base: Any = collections.OrderedDict if isinstance(mapping, collections.OrderedDict) else dict
    return dict(base.items(mapping))


def _fields(value: Any) -> dict[str, Any]:
    fields = getattr(value, "__dict__", {})
    fields = {} if fields is value else dict(fields)
    if isinstance(value, type):
        return {name: x for name, x in fields.items() if not name.startswith("_")}
    for slot in _slots(type(value)):
        with contextlib.suppress(AttributeError):
            fields[slot.__name__] = slot.__get__(value)
    return fields


@per_class
def _slots(kind: type) -> list[Any]:
    stored = (x for base in kind.__mro__ if "__slots__" in vars(base) for x in vars(base).values())
    return [x for x in stored if type(x) is MemberDescriptorType]


def _same_items(a: list[Any], b: list[Any]) -> bool:
    return len(a) == len(b) and all(map(operator.is_, a, b))


def _differences(before: dict[Any, Any], after: dict[Any, Any]) -> list[tuple[Any, Any]]:
    """The keys that differ, new ones in their order, each with its earlier value."""
    if _same_items([*before, *before.values()], [*after, *after.values()]):
        return []
    olds = ((key, before.get(key, UNBOUND)) for key in {**before, **after})
    return [(key, old) for key, old in olds if old is not after.get(key, UNBOUND)]


def _summary(value: Any, is_root: bool) -> Any:
    """Something that differs once an object that cannot be carried has changed, or None."""
    if isinstance(value, np.ndarray):
        if not value.flags.writeable:
            return None
        step = value.nbytes // (_MOST_BYTES * (64 if is_root else 1)) + 1
        return value.shape, zlib.crc32((value if step == 1 else value.flat[::step]).tobytes())
    if isinstance(value, bytearray | array.array):
        return len(value), zlib.crc32(value)
    if isinstance(value, list | dict | set | collections.deque):
        return len(value), list(map(id, itertools.islice(value, _MOST_ITEMS)))
    if isinstance(value, io.IOBase):
        with contextlib.suppress(OSError, ValueError):
            return None if value is sys.stdout or value is sys.stderr else value.tell()
        return None
    if isinstance(value, GeneratorType):
        frame = value.gi_frame
        return (frame and frame.f_lasti), (frame and list(map(id, frame.f_locals.values())))
    if isinstance(value, Iterator) and not is_users_class(type(value)):
        return repr(value), operator.length_hint(value)
    kind = type(value)
    if is_users_class(kind) or kind.__module__ in _OPEN_MODULES:
        return None
    if is_root and kind.__module__.partition(".")[0] in sys.stdlib_module_names:
        return _hidden_state(value)
    # A library keeps its caches under private names.
    return {k: id(x) for k, x in getattr(value, "__dict__", {}).items() if not k.startswith("_")}


def _hidden_state(value: Any) -> Any:
    """What shows of the state of an object of the standard library, such as an event or a hash."""
    kind = type(value)
    if (isinstance(value, Hashable) and kind.__eq__ is not object.__eq__) or callable(value):
        return None  # It is a value, like a path, and changes only its caches.
    if isinstance(value, random.Random):
        return None  # What is drawn from it is fixed anyway.
    if hasattr(value, "__dict__"):
        return [(id(x), type(x) in _SIZED and len(x)) for x in vars(value).values()]
    if isinstance(value, Sized):
        return len(value)
    probes = (getattr(value, name, None) for name in ("digest", "locked", "qsize"))
    held = [id(value.get(None))] if isinstance(value, contextvars.ContextVar) else []
    return [*held, *(probe() for probe in probes if probe), *map(id, gc.get_referents(value))]
