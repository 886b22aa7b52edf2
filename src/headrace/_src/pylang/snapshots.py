"""Notices what code that is not converted has changed, by comparing objects before and after."""

from __future__ import annotations

import array
import collections
import contextlib
import contextvars
import dis
import functools
import gc
import io
import itertools
import operator
import random
import sys
import zlib
from collections.abc import Container, Hashable, Iterable, Iterator, Sized
from types import CodeType, FunctionType, GeneratorType, MemberDescriptorType, MethodType
from typing import Any

import numpy as np

from headrace._src.control.unset_values import UNBOUND
from headrace._src.core.protocols import StagedSequence
from headrace._src.core.sites import is_hidden, is_library_file
from headrace._src.pylang.escape_analysis import names_in
from headrace._src.pylang.ledger import INERT, ledger
from headrace._src.pylang.places import Attribute, Box, Cell, Item, Order, Place, Untracked
from headrace._src.pylang.python_lists import Contents, forwarded
from headrace._src.pylang.rewriting.names import is_converted
from headrace._src.pylang.user_code import is_ours, is_run_unasked, is_users_class, per_class
from headrace._src.tensor.box import Tensor

# What is handed over is compared in full. Of what that leads to, only so much is.
_MOST_OBJECTS = 256
_MOST_ITEMS = 1024
_MOST_BYTES = 1 << 22
_OPEN_MODULES = ("collections", "queue", "argparse")  # Their objects only wrap plain containers.
_NOTHING_INSIDE = INERT - {FunctionType, MethodType, type}
_SIZED = (list, dict, set, collections.deque)
_REFLECTION = ("__dict__", "getattr", "vars")
# The instructions that change an object, and the methods that do.
_WRITING = frozenset(
    "DELETE_ATTR DELETE_SUBSCR STORE_ATTR STORE_SLICE STORE_SUBSCR "
    "append extend insert pop popitem popleft remove setdefault update".split()
)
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
    """The state of `roots`, and unless it `is_shallow`, of the objects nearest to them.

    The attributes and methods that the user's code among them mentions are taken first, or
    `only_named`.
    """

    def __init__(
        self, roots: Iterable[Any], is_shallow: bool = False, only_named: bool = False
    ) -> None:
        self.names: set[str] = set()  # What that code mentions.
        self._is_partial = False  # Whether it has left out something that can change.
        self._codes: list[CodeType] = []
        self._places: list[Found] = []
        self._lists: list[tuple[list[Any], list[Any], Any]] = []
        self._dicts: list[tuple[dict[Any, Any], dict[Any, Any]]] = []
        self._records: list[tuple[Any, dict[str, Any]]] = []
        self._summaries: list[tuple[Any, bool, Any]] = []
        self._counters: list[tuple[Any, dict[str, Any]]] = []
        self._unnamed: dict[str, list[Any]] = collections.defaultdict(list)
        self._seen = {id(root): root for root in roots if type(root) not in _NOTHING_INSIDE}
        self._pending: collections.deque[Any] = collections.deque()
        self._room = 0 if is_shallow else _MOST_OBJECTS
        for root in list(self._seen.values()):
            self._follow(self._take(root, is_root=True))
        self._take_pending()
        has_missed_named, codes, names = self._is_partial, self._codes[:], set(self.names)
        while self._unnamed and not self._is_partial and not only_named:
            unnamed = list(itertools.chain(*self._unnamed.values()))
            self._unnamed.clear()
            self._follow(unnamed)
            self._take_pending()
        self.names = names
        has_missed_named |= self._is_partial and not names.isdisjoint(_REFLECTION)
        # Whether the user's code among them may change what it has left out.
        self._may_miss_changes = has_missed_named and any(map(_has_effects, codes))

    def _follow(self, values: Iterable[Any]) -> None:
        for value in values:
            kind = type(value)
            if kind not in _NOTHING_INSIDE and id(value) not in self._seen:
                if kind is Tensor or not is_ours(kind):
                    if not self._room:
                        self._is_partial = True
                        return
                    self._room -= 1
                    self._seen[id(value)] = value
                    self._pending.append(value)

    def _take_pending(self) -> None:
        while self._pending:
            self._follow(self._take(self._pending.popleft(), is_root=False))

    def _named(self, members: Iterable[tuple[str, Any]]) -> Iterator[Any]:
        """Puts aside those that no code has mentioned yet."""
        for name, member in members:
            if name in self.names or is_run_unasked(name):
                yield member
            elif type(member) not in _NOTHING_INSIDE:
                self._unnamed[name].append(member)

    def _take(self, value: Any, is_root: bool) -> Iterable[Any]:
        """Notes the state of one object, and gives those that it holds."""
        kind = type(value)
        if kind is FunctionType:
            return self._take_function(value)
        if kind is MethodType:
            return value.__func__, value.__self__
        if kind is functools.partial:
            return value.func, *value.args, *value.keywords.values()
        if kind in (property, staticmethod, classmethod):
            return (value.fget, value.fset) if kind is property else (value.__func__,)
        if kind is Tensor:
            self._places.append((Box(value), value._value))
        if is_ours(kind) or kind.__module__ == "logging":
            return ()
        if isinstance(value, type):
            if not is_users_class(value):
                return ()
            methods = [(n, x) for n, x in vars(value).items() if type(x) is FunctionType]
            return [*self._take_fields(value), *self._named(methods), *value.__bases__]
        is_container = isinstance(value, (tuple, *_SIZED))
        is_whole = is_root or not is_container or _length(value) <= _MOST_ITEMS
        self._is_partial |= not is_whole
        inner: Iterable[Any] = ()
        if isinstance(value, dict) and is_whole:
            self._dicts.append((value, _items(value)))
            inner = self._dicts[-1][1].values()
        elif isinstance(value, list) and is_whole:
            staged = forwarded(value)
            inner = list.copy(value)
            self._lists.append((value, inner, inner if staged is value else staged._snapshot()))
        elif (summary := _summary(value, is_root)) is not None:
            self._summaries.append((value, is_root, summary))
            self._is_partial |= isinstance(value, np.ndarray) and _stride(value, is_root) > 1
        if isinstance(value, tuple | collections.deque):
            inner = value if is_whole else itertools.islice(value, _MOST_ITEMS)
        if is_users_class(kind) or kind.__module__ in _OPEN_MODULES:
            return itertools.chain([kind] * is_users_class(kind), self._take_fields(value), inner)
        if counters := _private_counters(value):
            self._counters.append((value, counters))
        return inner

    def _take_function(self, function: FunctionType) -> Iterable[Any]:
        code = function.__code__
        if is_hidden(code.co_filename):
            return [function.__wrapped__] if hasattr(function, "__wrapped__") else ()
        names = dict.fromkeys(names_in(code))
        if not is_library_file(code.co_filename) and not is_converted(code):
            self._codes.append(code)
        self.names.update(names)
        cells = zip(function.__closure__ or (), code.co_freevars, strict=True)
        places: list[Place] = [Cell(cell, name, is_shared=True) for cell, name in cells]
        places += [Item(function.__globals__, name) for name in names]
        found = [(place, place.peek()) for place in places]
        self._places += found
        named = [member for name in names for member in self._unnamed.pop(name, ())]
        return [*(value for _, value in found), *(function.__defaults__ or ()), *named]

    def _take_fields(self, value: Any) -> Iterable[Any]:
        fields = _fields(value)
        self._records.append((value, fields))
        is_users = isinstance(value, type) or is_users_class(type(value))
        return list(self._named(fields.items())) if is_users else fields.values()

    @property
    def is_empty(self) -> bool:
        """Whether it has found none of the program's data or code."""
        has_data = any(isinstance(x, Sized) for x, _, _ in self._summaries)
        return not (self._lists or self._dicts or self._records or self.names or has_data)

    def report_if_blind(self, has_effect: bool = False) -> None:
        """Says if a change may have gone unseen. Code that `has_effect` is known to make one."""
        if self._may_miss_changes or (has_effect and self._is_partial):
            ledger().tell(
                "Python that is not converted can reach more data than is checked for changes.",
                "A change to it would happen once, while tracing. Hand that code only what it",
                "needs, or call it by `tf.py_function`.",
            )

    def has_named_changes(self, ignored: Container[Hashable] = ()) -> bool:
        """Leaves out the attributes that the code does not mention, and places by their keys."""
        places = (place for place, _ in self.changes() if place.key not in ignored)
        return any(not isinstance(x, Attribute) or x.part in self.names for x in places)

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
        for owner, counters in self._counters:
            if not counters.items() <= _private_counters(owner).items():
                yield untracked(owner), None


@functools.lru_cache(maxsize=512)
def _has_effects(code: CodeType) -> bool:
    """Whether it assigns to part of an object, or makes a call that may be for its effect."""
    steps = [step.opname for step in dis.get_instructions(code)]
    discards = (a.startswith("CALL") and b == "POP_TOP" for a, b in itertools.pairwise(steps))
    inner = (_has_effects(x) for x in code.co_consts if isinstance(x, CodeType))
    return not _WRITING.isdisjoint([*steps, *code.co_names]) or any(discards) or any(inner)


def _length(container: Any) -> int:
    """Past any `__len__` of the user's."""
    base: Any = next(kind for kind in (tuple, *_SIZED) if isinstance(container, kind))
    return int(base.__len__(container))


def _stride(array: np.ndarray, is_root: bool) -> int:
    return array.nbytes // (_MOST_BYTES * (64 if is_root else 1)) + 1


def _private_counters(value: Any) -> dict[str, Any]:
    """The private state of a library's object, but for what may be a cache being filled."""
    return {
        name: len(x) if type(x) in (list, collections.deque) else repr(x)
        for name, x in getattr(value, "__dict__", {}).items()
        if name.startswith("_") and type(x) in (bool, int, float, list, collections.deque)
    }


def is_opaque(value: Any) -> bool:
    """Whether it is a library's object, which may keep state where no snapshot sees it."""
    kind = type(value)
    if kind in INERT or is_users_class(kind) or is_ours(kind) or _is_value(value):
        return False
    is_compared = isinstance(value, (*_SIZED, np.ndarray, bytearray, array.array, io.IOBase, type))
    return not is_compared and kind.__module__ not in ("collections", "argparse", "logging")


def _is_value(value: Any) -> bool:
    """Whether it is like a path, and changes only its caches."""
    return isinstance(value, Hashable) and type(value).__eq__ is not object.__eq__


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
        return {name: x for name, x in fields.items() if not name.startswith(("__", "_abc_"))}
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
        step = _stride(value, is_root)
        return value.shape, zlib.crc32((value if step == 1 else value.flat[::step]).tobytes())
    if isinstance(value, bytearray | array.array):
        return len(value), zlib.crc32(value)
    if isinstance(value, list | dict | set | collections.deque):
        return len(value), list(map(id, itertools.islice(value, None if is_root else _MOST_ITEMS)))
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
    if _is_value(value) or callable(value):
        return None
    if isinstance(value, random.Random):
        return None  # What is drawn from it is fixed anyway.
    if hasattr(value, "__dict__"):
        return [(id(x), type(x) in _SIZED and len(x)) for x in vars(value).values()]
    if isinstance(value, Sized):
        return len(value)
    probes = (getattr(value, name, None) for name in ("digest", "locked", "qsize"))
    held = [id(value.get(None))] if isinstance(value, contextvars.ContextVar) else []
    return [*held, *(probe() for probe in probes if probe), *map(id, gc.get_referents(value))]
