"""Records what Python code changes while a block is traced, so that staging can follow it.

When the block ends, each change is one of three things. A change to an object that the block made
itself stands. A change to Python state that outlives the trace stands too, once, with a warning.
Any other is undone, and the branch or loop carries it. Converted code announces its changes, and
`snapshots` finds those of other code.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import operator
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from headrace._src.control import carried_values, weak_numbers
from headrace._src.control.unset_values import UNBOUND
from headrace._src.core import trees
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import Site, explained, user_site
from headrace._src.core.staging_warnings import warn
from headrace._src.ir.nodes import Value
from headrace._src.pylang import container_aliases, escape_analysis, stale_reads
from headrace._src.pylang.ledger import birth_of, is_callers, ledger, tick
from headrace._src.pylang.places import RESULT_NAME, Attribute, Box, Cell, Order, Place, Untracked
from headrace._src.pylang.rewriting.names import RESULT
from headrace._src.pylang.user_code import is_ours, is_users_class
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.trace import current

Key = Hashable


class ChangesCapture(StagingError):
    """A function changes what it did not make, and was not given."""


class Scope:
    """The variables of some block functions. `live` are those that must be carried out of them."""

    def __init__(self, functions: Iterable[Any] = (), live: Sequence[str] = ()) -> None:
        self.roots = [function for function in functions if function is not None]
        self.cells: dict[str, Place] = {}
        for function in self.roots:
            closure = getattr(function, "__closure__", None) or ()
            for name, cell in zip(closure and function.__code__.co_freevars, closure, strict=True):
                self.cells.setdefault(name, Cell(cell, RESULT_NAME if name == RESULT else name))
        self.live = self.named(live)

    def named(self, names: Iterable[str]) -> list[Place]:
        return [self.cells[name] for name in names if name in self.cells]

    def carrying(self, *places: Place) -> Scope:
        wider = Scope()
        wider.roots, wider.cells, wider.live = self.roots, self.cells, [*self.live, *places]
        return wider

    def reaching(self, root: Any) -> Scope:
        """The scope of blocks that can also get at whatever `root` can."""
        wider = self.carrying()
        wider.roots = [*self.roots, root]
        return wider


class Change(NamedTuple):
    place: Place
    old: Any
    new: Any = None
    site: Site | None = None


class Journal:
    """The changes of one block. `loop` is the staged loop whose body it is, if any."""

    def __init__(self, scope: Scope, loop: Any = None, is_staged: bool = True) -> None:
        self.scope, self.loop, self.trace = scope, loop, current.trace
        outer = innermost()
        self.in_loop: bool = loop is not None or bool(outer and outer.in_loop)
        self.is_staged: bool = is_staged or bool(outer and outer.is_staged)
        self._variables = [(cell, cell.get()) for cell in scope.cells.values()]
        self._live = {place.key for place in scope.live}
        self.entries = {place.key: Change(place, place.get()) for place in scope.live}
        self.start = tick() if loop is None else loop.start  # A loop's parameters are its own.
        self.watched: dict[int, Any] = {}  # The objects that have been given to `watch`.
        self.stood: set[Key] = set()  # The places that inner blocks have let stand.
        self._snapshots: list[tuple[Any, Callable[[Any], None]]] = []
        self._variables_made = len(self.trace.births) if self.trace else 0

    def __enter__(self) -> Journal:
        state.journals.append(self)
        return self

    def __exit__(self, *failure: Any) -> None:
        try:
            self.catch_up()
        finally:
            state.journals.pop()

    def watch(self, snapshot: Any) -> None:
        """Has a `Snapshot` compared at the end, as unconverted code may run until then."""
        snapshot.report_if_blind()
        self._snapshots.append((snapshot, catching_up(is_immediate=False)))

    def catch_up(self) -> None:
        for snapshot, log in self._snapshots:
            log([(place, old) for place, old in snapshot.changes() if place.key not in self.stood])

    def seal(self) -> None:
        """To be called last in the block's region, where new datasets must get their handles."""
        self.catch_up()
        for entry in list(self.entries.values()):
            value = entry.place.get()
            if not carried_values.same(value, entry.old):
                leaves, tree = trees.flatten(value, composites=False)
                sealed = list(map(_sealed, leaves))
                if any(map(operator.is_not, leaves, sealed)):
                    entry.place.set(tree.build(sealed))

    def commit(self) -> None:
        """Lets every change stand, as the block turned out not to be staged."""
        if outer := innermost():
            for key, entry in self.entries.items():
                if entry.place.is_shared:
                    outer.entries.setdefault(key, entry)

    def rewind(self, leave: Callable[[], None] | None = None) -> dict[Key, Change]:
        """Undoes and returns the changes that staging must carry.

        `leave` takes a loop's parameters out of its variables, so that they count as its own.
        """
        changes = [
            entry._replace(new=entry.place.get())
            for key, entry in self.entries.items()
            if key in self._live or (birth_of(entry.place.owner) or 0) < self.start
        ]
        changes = [
            change
            for change in changes
            if not is_unchanged(change) or (change.place.key in self._live and _is_copied(change))
        ]
        changes.sort(key=lambda change: not isinstance(change.place, Order))  # It is undone last.
        for cell, value in self._variables:
            cell.set(value)
        for change in reversed(changes):
            change.place.set(change.old)
        if leave is not None:
            leave()
        found = [change for change in changes if change.place.key not in self._live]
        older = escape_analysis.older_than(
            self.start,
            [*self.scope.roots, *(place.peek() for place in self.scope.live)],
            [change.place.owner for change in found if not escape_analysis.is_global(change.place)],
        )
        carried = {change.place.key: change for change in changes if change.place.key in self._live}
        outer, frozen = [], []
        # The block's own objects first, as other changes may hold them.
        for change in sorted(found, key=lambda change: isinstance(change.place, Order)):
            if id(change.place.owner) in older or escape_analysis.is_global(change.place):
                outer.append(change)
            else:
                change.place.set(change.new)
        is_building = self._is_building(outer)
        for change in outer:
            if isinstance(change.place, Order):
                _note_order(change)
            elif _can_carry(change, is_building):
                carried[change.place.key] = change
            else:
                frozen.append(change)
        for change in frozen:
            block = "loop" if self.in_loop else "branch"
            once(change.place.key, functools.partial(_stand, change, block, is_building))
            for notes in state.journals:
                notes.stood.add(change.place.key)
        return carried

    def _is_building(self, changes: Sequence[Change]) -> bool:
        """Whether the block makes a layer or a Variable on first use, which is to happen once."""
        firsts = [change.new for change in changes if _is_first_assignment(change)]
        has_new_variables = self.trace and len(self.trace.births) > self._variables_made
        return any(has_new_variables or hasattr(type(new), "variables") for new in firsts)


def _note_order(change: Change) -> None:
    old, new = dict.fromkeys(change.old), dict.fromkeys(change.new)
    kept = [key for key in old if key in new]
    if kept != change.new[: len(kept)]:
        ledger().unordered[id(change.place.owner)] = change.place.owner


def _sealed(leaf: Any) -> Any:
    """A composite that records ops each time that it is taken apart, as one that does not."""
    if not isinstance(leaf, trees.Composite) or current.trace is None:
        return leaf
    ops = current.trace.region.ops
    count = len(ops)
    parts, tree = trees.flatten(leaf)
    return tree.build(parts) if len(ops) > count else leaf


def is_unchanged(change: Change) -> bool:
    old, new = change.old, change.new
    if isinstance(change.place, Order):
        return old == new[: len(old)]
    if isinstance(change.place.owner, list) and type(old) is type(new) is list:
        return len(old) == len(new) and all(map(carried_values.same, old, new))
    return carried_values.same(old, new)


def _is_copied(change: Change) -> bool:
    """Whether a name went to another box, which matters once an item is assigned through it."""
    is_name = isinstance(change.place, Cell) and type(change.old) is type(change.new) is Tensor
    return is_name and change.old is not change.new


def _tensors(value: Any) -> list[Tensor]:
    return [leaf for leaf in trees.flatten(value)[0] if isinstance(leaf, Tensor)]


def _is_first_assignment(change: Change) -> bool:
    return change.old is None or change.old is UNBOUND


def _can_carry(change: Change, is_building: bool) -> bool:
    if isinstance(change.place, Untracked):
        return False
    if isinstance(change.place, Box) or change.place.is_borrowed:
        return True
    tensors = _tensors([change.old, change.new])
    if any(isinstance(tensor._value, Value) for tensor in tensors):
        grows = type(change.old) is type(change.new) is list and len(change.old) != len(change.new)
        if (
            grows
            and isinstance(change.place.owner, list)
            and escape_analysis.outlives_trace(change.place)
        ):
            once((change.place.key, "kept"), lambda: _warn_kept(change))
        return True
    if _is_first_assignment(change):
        is_plain = weak_numbers.kind_of(change.new) or isinstance(change.new, Tensor | str | tuple)
        if is_building and not is_plain:
            return False
    elif any(not tensor._dtype.is_handle for tensor in tensors):
        return True
    return not escape_analysis.outlives_trace(change.place)


def _warn_kept(change: Change) -> Change:
    warn(
        "A staged block adds tensors to a list that outlives the call.",
        "The compiled function can use them, but will not leave them in that list.",
        "Make the list a local variable, and return it or `tf.stack` of it.",
        site=change.site,
    )
    return change


def _stand(change: Change, block: str, is_building: bool) -> Change:
    change.place.set(change.new)
    if isinstance(change.place, Untracked):
        warn_frozen(f"{change.place.name} in a staged {block}", str(change.place.part), change.site)
    elif not is_building:
        warn_frozen(
            f"{change.place.name} belongs to Python, and is changed in a staged {block}",
            "Keep such state in a `tf.Variable`, or change it inside `tf.py_function`.",
            change.site,
        )
    return change  # Keeps the owner alive, so that its id is not reused.


def warn_frozen(what: str, fix: str, site: Site | None) -> None:
    warn(f"{what}.", "That happens once, while tracing, however the code runs.", fix, site=site)


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.journals: list[Journal] = []
        self.outcomes: dict[Key, list[Any]] | None = None  # Of each call of `once`, inside a loop.
        self.counts: collections.Counter[Key] = collections.Counter()
        self.decisions = 0  # How many conditions were tensors, but known while tracing.


state = _ThreadState()


def innermost() -> Journal | None:
    journals = state.journals
    return journals[-1] if journals and journals[-1].trace is current.trace else None


def will_change(place: Place) -> None:
    """Must be called before the program changes a place."""
    if current.trace is not None:
        _refuse_callers(place.owner)
        container_aliases.changed(place.owner)
        _note_store(place)
        log(place)


def _refuse_callers(owner: Any) -> None:
    """The caller then traces the function in place, where its own blocks see the change."""
    trace, kind = current.trace, type(owner)
    if trace is None or trace.parent is None or trace.is_repeated or ledger().checks_own_changes:
        return
    if (kind in (list, dict) or is_users_class(kind)) and not is_ours(kind) and is_callers(owner):
        raise ChangesCapture(
            explained(
                "A compiled function changes an object that its compiled caller has made.",
                "It would change once, not on each call. Return the new value instead.",
            )
        )


def _note_store(place: Place) -> None:
    if birth_of(place.owner) is None and not isinstance(place, Untracked | Order | Box):
        stale_reads.will_replace(place)
        ledger().stores[place.key] = place


def log(place: Place) -> None:
    """Has the innermost block undo or carry whatever happens to a place from now on."""
    journal = innermost()
    if journal is not None and place.key not in journal.entries:
        journal.entries[place.key] = Change(place, place.get(), site=user_site())


def catching_up(is_immediate: bool = True) -> Callable[[Iterable[tuple[Place, Any]]], None]:
    """Gives a function that logs changes after the event, each with the value that it has now."""
    journal, site = innermost(), user_site()
    count = len(journal.entries) if journal else 0

    def catch_up(changes: Iterable[tuple[Place, Any]]) -> None:
        for place, old in changes:
            if journal is None or place.key not in journal.entries or is_immediate:
                container_aliases.changed(place.owner)
                _note_store(place)
            if journal is not None and place.key not in itertools.islice(journal.entries, count):
                known = journal.entries.get(place.key)
                journal.entries[place.key] = Change(place, old, site=known.site if known else site)

    return catch_up


def assign(owner: Any, attribute: str, value: Any) -> None:
    """Sets an attribute of one of our own objects, so that staged branches and loops carry it."""
    if state.journals:
        log(Attribute(owner, attribute))
    setattr(owner, attribute, value)


def settle(place: Place, value: Any) -> None:
    """Gives a place its value after a staged block. Blocks know their own variables already."""
    if place.is_shared:
        log(place)
    place.set(value)


@contextlib.contextmanager
def not_carried(function: Any) -> Iterator[None]:
    """For a call that compiled code repeats, and whose changes to Python nothing could carry."""
    if current.trace is None:
        yield
        return
    notes = Journal(Scope().reaching(function))
    notes.in_loop = True
    with notes:
        yield
    for change in notes.rewind().values():
        if isinstance(change.place, Box) or is_ours(type(change.place.owner)):
            settle(change.place, change.new)
        else:
            once(change.place.key, functools.partial(_stand, change, "loop", False))


def once(key: Key, effect: Callable[[], Any]) -> Any:
    """Runs a Python side effect, or, when a loop's body is traced again, repeats its outcome."""
    if state.outcomes is None:
        return effect()
    outcomes = state.outcomes.setdefault(key, [])
    if state.counts[key] >= len(outcomes):
        outcomes.append(effect())
    state.counts[key] += 1
    return outcomes[state.counts[key] - 1]


@contextlib.contextmanager
def retraceable() -> Iterator[Callable[[], None]]:
    """Gives a function to call before the code in the block is traced again."""
    is_outermost = state.outcomes is None
    if is_outermost:
        state.outcomes, state.counts = {}, collections.Counter()
    counts = state.counts.copy()

    def again() -> None:
        state.counts = counts.copy()

    try:
        yield again
    finally:
        if is_outermost:
            state.outcomes = None
