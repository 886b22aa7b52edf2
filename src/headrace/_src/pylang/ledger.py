"""What one trace knows about the Python objects that its code has made, read and changed."""

from __future__ import annotations

import collections
import itertools
import sys
import weakref
from collections.abc import Callable, Hashable, Set
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from headrace._src.core.sites import Site, user_site
from headrace._src.core.staging_warnings import warn
from headrace._src.tensor.trace import current

if TYPE_CHECKING:
    from headrace._src.pylang.container_aliases import Aliases
    from headrace._src.pylang.places import Place
    from headrace._src.pylang.stale_reads import Read

_T = TypeVar("_T")
# No staged block changes these, and none stands in for another value.
INERT = frozenset(
    {int, float, bool, complex, str, bytes, type(None), range, slice, type}
    | {FunctionType, BuiltinFunctionType, MethodType, ModuleType}
)
tick = itertools.count(1).__next__  # A clock that orders births, uses and the starts of blocks.


class Ledger:
    def __init__(self) -> None:
        self.births: dict[int, tuple[Callable[[], Any], int]] = {}  # By id: the object, and when.
        self.roots: list[Any] = []  # The function that is traced, and its arguments.
        self.stores: dict[Hashable, Place] = {}  # The changed places of objects not born here.
        self.resets: set[Hashable] = set()  # Those that each call gives a blank value.
        self.reads: dict[Hashable, Read] = {}
        self.aliases: Aliases | None = None
        self.checks_own_changes = False  # To its caller's objects, as a recursive helper does.
        self.has_merged = False  # Whether paths have met, and so may have left stand-ins.
        self.unordered: dict[int, Any] = {}  # Dicts whose order depends on the path.
        self.default_keys: dict[int, tuple[Any, dict[Hashable, Place]]] = {}
        self.other_classes: dict[int, tuple[Callable[[], Any], frozenset[type]]] = {}
        self.first_reads: dict[Hashable, Any] = {}  # Of caches, in staged blocks.
        self.shadows: dict[str, list[Any]] = {}  # By name: who hid their class's attribute.
        self.pulls: collections.Counter[int] = collections.Counter()  # By unconverted code.
        self.idle_call: Site | None = None  # If the last call of a library seemed to do nothing.
        self.at_end: list[Callable[[], Any]] = []
        self._told: set[tuple[str, Site]] = set()

    def inherit(self, outer: Ledger) -> None:
        """A function that is traced inside another may come upon that one's stand-ins."""
        self.has_merged = outer.has_merged
        self.unordered, self.other_classes = dict(outer.unordered), dict(outer.other_classes)
        self.default_keys = dict(outer.default_keys)
        self.aliases = outer.aliases and outer.aliases.for_inner_trace()

    def tell(self, what: str, *advice: str, site: Site | None = None) -> None:
        """Warns, but not again when the same code is traced again."""
        site = site or user_site()
        if (what, site) not in self._told:
            self._told.add((what, site))
            warn(what, *advice, site=site)


def ledger() -> Ledger:
    trace = current.trace
    assert trace is not None, "only a trace has a ledger"
    if trace.python is None:
        trace.python = Ledger()
        if trace.parent is not None and trace.parent.python is not None:
            trace.python.inherit(trace.parent.python)
    return trace.python


def reference_to(value: Any) -> Callable[[], Any]:
    """A weak reference, or a strong one to what can have none."""
    try:
        return weakref.ref(value)
    except TypeError:
        return itertools.repeat(value).__next__


def note_birth(value: _T, when: int | None = None) -> _T:
    if current.trace is not None:
        ledger().births[id(value)] = reference_to(value), when or tick()
    return value


def birth_of(value: Any) -> int | None:
    """When the open traces made an object. None if it is older, or its making went unseen."""
    trace = current.trace
    while trace is not None:
        entry = trace.python and trace.python.births.get(id(value))
        if entry and entry[0]() is value:
            return entry[1]
        trace = trace.parent
    return None


def other_classes_of(value: Any) -> frozenset[type]:
    """The classes that a stand-in has on some paths, apart from the one it is taken to have."""
    entry = current.trace and ledger().other_classes.get(id(value))
    return entry[1] if entry and entry[0]() is value else frozenset()


def note_other_classes(value: _T, classes: Set[type]) -> _T:
    if classes and current.trace is not None:
        ledger().other_classes[id(value)] = reference_to(value), other_classes_of(value) | classes
    return value


def is_callers(value: Any) -> bool:
    """Whether a trace around the current one has made an object."""
    own = ledger().births.get(id(value))
    return not (own and own[0]() is value) and birth_of(value) is not None


def _references(value: Any) -> int:
    return sys.getrefcount(value)


_SOLE = _references([])


def made(value: _T) -> _T:
    """The value of an expression. If nothing else refers to it, it is new.

    This only saves `escape_analysis` a search, so no program's meaning rests on the count.
    """
    if type(value) not in INERT and sys.getrefcount(value) <= _SOLE and birth_of(value) is None:
        note_birth(value)
    return value
