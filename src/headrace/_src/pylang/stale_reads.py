"""Warns when a flag, tensor or Variable that a trace has read from an object is replaced.

The trace goes on using what it read, as in TensorFlow.
"""

from __future__ import annotations

import enum
import functools
import operator
from collections.abc import Callable, Hashable
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core.sites import Site, user_site
from headrace._src.core.staging_warnings import warn
from headrace._src.core.trees import Composite
from headrace._src.ir.nodes import Value
from headrace._src.pylang import escape_analysis
from headrace._src.pylang.ledger import birth_of, ledger, reference_to
from headrace._src.pylang.places import Attribute, Item, Place
from headrace._src.pylang.user_code import is_ours, is_users_class
from headrace._src.tensor.box import Operand, Tensor

_CONTENTS = operator.attrgetter("cell_contents")
_MOST_READS = 256  # Each costs every call about as much as reading an attribute twice.


class Read(NamedTuple):
    owner: Callable[[], Any]
    fetch: Callable[[Any], Any]
    value: Callable[[], Any]
    name: str
    site: Site


def _is_watched(value: Any) -> bool:
    """Numbers are not, as programs count their traces in them."""
    if type(value) in (list, tuple, dict):
        first = next(iter(value.values() if type(value) is dict else value), None)
        return isinstance(first, Operand) or hasattr(type(first), "variables")
    if isinstance(value, Tensor):
        return not isinstance(value._value, Value)
    if isinstance(value, bool | str | enum.Enum | Operand | Composite | np.ndarray | None):
        return True
    return is_users_class(type(value)) or hasattr(type(value), "variables")


def note_attribute(owner: Any, name: str, value: Any) -> None:
    is_choice = type(value) is FunctionType and not isinstance(owner, type | ModuleType)
    is_choice = is_choice and name in getattr(owner, "__dict__", ())
    if (is_choice or _is_watched(value)) and birth_of(owner) is None and not name.startswith("__"):
        is_bookkeeping = name.startswith("_") and is_ours(type(owner))
        place = Attribute(owner, name)
        if place.key not in ledger().reads and not is_bookkeeping and place.get() is value:
            _note(place, operator.attrgetter(name), value)
            if type(value) is list and len(value) <= _MOST_READS and birth_of(value) is None:
                is_same = functools.partial(_has_items, tuple(value))
                _note(Place(value, name=f"Part of the list `{name}`"), is_same, True)


def _has_items(items: tuple[Any, ...], now: list[Any]) -> bool:
    return len(items) == len(now) and all(map(operator.is_, items, now))


def note_item(owner: Any, key: Any, value: Any) -> None:
    if type(key) in (str, int) and _is_watched(value) and birth_of(owner) is None:
        _note(Item(owner, key), operator.itemgetter(key), value)


def note_variable(place: Place) -> None:
    """For a global or nonlocal name."""
    if isinstance(value := place.peek(), Tensor) and _is_watched(value):
        is_global = isinstance(place, Item)
        _note(place, operator.itemgetter(place.part) if is_global else _CONTENTS, value)


def _note(place: Place, fetch: Callable[[Any], Any], value: Any) -> None:
    book = ledger()
    is_assigned = place.key in book.stores or (id(place.owner), "Contents", None) in book.stores
    if not is_assigned and place.key not in book.reads and len(book.reads) < _MOST_READS:
        references = reference_to(place.owner), fetch, reference_to(value)
        book.reads[place.key] = Read(*references, place.name, user_site())


def will_replace(place: Place, key: Hashable = None) -> None:
    """The trace may set a flag or build a part, but a tensor that it replaces is lost state.

    So is one that it leaves where it found None.
    """
    book, key = ledger(), key or place.key
    if key not in book.reads or key in book.stores:
        return
    read = book.reads.pop(key)
    is_state = isinstance(read.value(), Tensor | Composite) and not hasattr(read.value(), "assign")

    def keep_if_staged() -> None:
        now = place.peek()
        if isinstance(now, Tensor) and isinstance(now._value, Value):
            if now._value.concrete is None and escape_analysis.outlives_trace(place):
                book.reads[key] = read

    if is_state and escape_analysis.outlives_trace(place):
        book.reads[key] = read
    elif read.value() is None:
        book.at_end.append(keep_if_staged)


def will_replace_item(contents: Place, index: int) -> None:
    """For one item of a list, all of whose items are a single place."""
    if (key := Item(contents.owner, index).key) in ledger().reads:
        will_replace(contents, key)
        ledger().stores[key] = contents


class Reads:
    """What a finished trace has read."""

    def __init__(self, reads: dict[Hashable, Read], stores: dict[Hashable, Place]) -> None:
        self.by_key = {key: read for key, read in reads.items() if key in stores or _holds(read)}
        # The first call may use what the trace itself has replaced.
        self._checked = [read[:3] for key, read in self.by_key.items() if key not in stores]
        self._is_first = len(self._checked) < len(self.by_key)

    def check(self) -> None:
        try:
            for owner, fetch, value in self._checked:
                if fetch(owner()) is not value():
                    break
            else:
                if not self._is_first:
                    return
        except (AttributeError, LookupError, TypeError):
            pass
        self._look_closer()

    def pass_on(self) -> None:
        """Makes them the reads of the trace that this one is being inlined in."""
        book = ledger()
        for key, read in self.by_key.items():
            is_outer = birth_of(read.owner()) is None and key not in book.stores
            if is_outer and len(book.reads) < _MOST_READS:
                book.reads.setdefault(key, read)

    def _look_closer(self) -> None:
        checked = {id(value) for _, _, value in self._checked}
        reads = {key: read for key, read in self.by_key.items() if read.owner() is not None}
        replaced = [x for x in reads.values() if id(x.value) in checked and not _holds(x)]
        self.by_key, self._is_first = {} if replaced else reads, False
        self._checked = [read[:3] for read in self.by_key.values()]
        if replaced:
            warn(
                f"{replaced[0].name} has been replaced since a compiled function read it:",
                "The function goes on using the old value. Pass it as an argument, or keep it in",
                "a `tf.Variable` and `assign` to that.",
                site=replaced[0].site,
            )


def _holds(read: Read) -> bool:
    try:
        now, then = read.fetch(read.owner()), read.value()
    except (AttributeError, LookupError, TypeError):
        return False
    return now is then or (type(now) is type(then) is str and now == then)
