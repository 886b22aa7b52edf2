"""Matches objects to a saved graph by their names, and restores all of them or none."""

from __future__ import annotations

import collections
import contextlib
import functools
import itertools
import weakref
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from headrace._src.core import delayed_restores
from headrace._src.core.errors import DTypeError, OpError, ShapeError
from headrace._src.tensor.trace import current, suspended
from headrace._src.train.checkpoints import objects
from headrace._src.train.checkpoints.saved_graph import SAVE_COUNTER, SavedGraph

_NAMES_SHOWN = 5


class _Found(NamedTuple):
    matches: list[tuple[Any, int]]  # Objects that have a value to take, with their nodes.
    owners: list[tuple[Any, int]]  # Objects that may gain attributes, with their nodes.
    # Each list or dict, its node, the nodes that it may lack, and the place of its owner, if any.
    containers: list[tuple[Any, int, list[int], int | None]]


class Restoration:
    """One restore. It lives on while some object may yet make a part that it has a value for."""

    def __init__(self, saved: SavedGraph) -> None:
        self._saved = saved
        self._unused = saved.values
        self._used: set[int] = set()
        self._incomplete = objects.ancestors(self._unused, saved.children)
        self._unused_when_counted = len(self._unused)
        self._has_begun = False
        self._restored: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def restore(self, roots: list[Any], node: int = 0) -> None:
        """Restores what can be reached from `roots`, which stand for `node`, and was not yet."""
        with suspended():
            found = self._match(roots, node)
            # An earlier restore must not be resumed by what happens from here on.
            for target, *_ in (*found.owners, *found.containers) if not self._has_begun else ():
                delayed_restores.cancel(target)
            self._has_begun = True
            changes = [self._prepare(target, number) for target, number in found.matches]
        for (target, number), change in zip(found.matches, changes, strict=True):
            with contextlib.nullcontext() if _gets_its_value_later(target) else suspended():
                change()
            self._restored[id(target)] = target
            self._unused.pop(number, None)
            self._used.add(number)
            self._incomplete.discard(number)
        # Not after each of many Variables. Waiting for a little too long restores nothing more.
        if len(self._unused) <= 0.9 * self._unused_when_counted and found.matches:
            self._incomplete = objects.ancestors(self._unused, self._saved.children)
            self._unused_when_counted = len(self._unused)
        self._wait(found)

    def _wait(self, found: _Found) -> None:
        for owner, number in found.owners:
            delayed_restores.cancel(owner)
            if number in self._incomplete:
                delayed_restores.wait(owner, functools.partial(self._resume, number))
        for container, number, missing, place in found.containers:
            delayed_restores.cancel(container)
            if not self._incomplete.isdisjoint(missing):
                holder = None if place is None else weakref.ref(found.owners[place][0])
                action = functools.partial(self._resume_container, number, holder)
                delayed_restores.watch(container, action)

    def _resume_container(self, node: int, holder: Any, container: Any) -> None:
        """Its owner goes first, as an optimizer checks its slots."""
        if holder is not None and (owner := holder()) is not None:
            delayed_restores.resume(owner)
        else:
            self.restore([container], node)

    def _resume(self, node: int, owner: Any) -> None:
        self.restore([owner], node)

    def _match(self, roots: list[Any], node: int) -> _Found:
        found = _Found([], [], [])
        queue: collections.deque[tuple[Any, int, int | None]]
        queue = collections.deque((root, node, None) for root in roots)
        seen = {id(root) for root in roots}
        while queue:
            target, number, owner = queue.popleft()
            children = objects.children_of(target, but=self._restored.data)  # type: ignore[attr-defined]
            saved_children = self._saved.children[number]
            if objects.state_of(target) is not None:
                if number in self._unused and id(target) not in self._restored:
                    found.matches.append((target, number))
            elif objects.has_attributes(target):
                owner = len(found.owners)
                found.owners.append((target, number))
            else:
                present = {saved_children.get(name) for name in children}
                nodes = [*itertools.filterfalse(present.__contains__, saved_children.values())]
                found.containers.append((target, number, nodes, owner))
            if self._has_all_slots(target):
                self._check_slots(target, number)
            for name, child in (children | objects.seed_states_of(target)).items():
                if name in saved_children and id(child) not in seen:
                    seen.add(id(child))
                    queue.append((child, saved_children[name], owner))
        return found

    def _has_all_slots(self, target: Any) -> bool:
        """Keras's optimizers count as built before they make slots, which resumes a restore."""
        if not hasattr(type(target), "apply_gradients"):
            return False
        is_whole = getattr(target, "built", False) and not self._has_begun
        return bool(getattr(target, "_has_all_slots", is_whole))

    def _check_slots(self, optimizer: Any, node: int) -> None:
        """Slots are matched by their places, which mean nothing to another kind of optimizer."""
        lists = {
            name: len(self._saved.children[child])
            for name, child in self._saved.children[node].items()
        }
        saved, own = lists.get("_variables"), len(optimizer.variables)
        if lists.get("_trainable_variables") and saved != own:
            raise ShapeError(
                f"Checkpoint {self._saved.prefix} does not fit: its optimizer has {saved} "
                f"Variables, and this {type(optimizer).__name__} has {own}."
            )

    def _prepare(self, target: Any, node: int) -> Callable[[], None]:
        state, value = objects.state_of(target), self._unused[node]
        assert state is not None
        refusal = f"Checkpoint {self._saved.prefix} does not fit at {_short(value.key)}"
        if value.arrays is None:
            raise DTypeError(f"{refusal}: only TensorFlow can read this {value.attribute}.")
        if value.attribute != state.attribute:
            raise DTypeError(f"{refusal}: this was not saved from a {type(target).__name__}.")
        try:
            return state.prepare(*value.arrays)
        except (OpError, ValueError) as error:
            error.args = (f"{refusal}: {error}",)
            raise

    def require_all_restored(self, roots: list[Any]) -> None:
        self._require_none(
            "has no value for these objects",
            (
                node.path
                for node in objects.walk(roots)
                if objects.must_be_restored(node.target)
                and id(node.target) not in self._restored
                and node.path != SAVE_COUNTER
            ),
        )

    def require_all_used(self, roots: list[Any]) -> None:
        keys = (_short(value.key) for value in self._unused.values())
        self._require_none("has values that no object took", keys)

    def require_any_used(self, roots: list[Any]) -> None:
        if not self._used - {self._saved.children[0].get(SAVE_COUNTER)}:
            raise AssertionError(f"No object matches a value in checkpoint {self._saved.prefix}.")

    def _require_none(self, fault: str, culprits: Iterable[str]) -> None:
        names = list(culprits)
        if names:
            more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
            listed = ", ".join(names[:_NAMES_SHOWN]) + more
            raise AssertionError(f"Checkpoint {self._saved.prefix} {fault}: {listed}.")


def _gets_its_value_later(target: Any) -> bool:
    """Whether the program being traced will give a Variable its first value, so undoing ours."""
    trace = current.trace
    while trace is not None:
        if any(birth.variable() is target and birth.is_pending for birth in trace.births):
            return True
        trace = trace.parent
    return False


def _short(key: str) -> str:
    return key.partition("/.ATTRIBUTES/")[0]
