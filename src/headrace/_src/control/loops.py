"""Staged loops."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from headrace._src.control import (
    branches,
    carried_values,
    changed_copies,
    regions,
    tensor_aliases,
    weak_numbers,
)
from headrace._src.control.carried_values import Layout
from headrace._src.control.deferred_errors import attempt
from headrace._src.control.unset_values import NOTHING
from headrace._src.core import dtypes, trees
from headrace._src.core.errors import StagingError
from headrace._src.core.sites import Site, explained, public, user_site
from headrace._src.ir.nodes import Effect, Region, Value
from headrace._src.prims.control import While
from headrace._src.prims.markers import StopGradient
from headrace._src.pylang import container_aliases, escape_analysis, mutation_log
from headrace._src.pylang.ledger import birth_of, note_birth, tick
from headrace._src.pylang.mutation_log import Journal, Key, Scope
from headrace._src.pylang.places import Box, Cell, Place
from headrace._src.tensor.binding import bind, value_of
from headrace._src.tensor.box import Operand, Tensor, TensorLike, staged
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.trace import current
from headrace._src.tensor.variable import Variable

_BECOME_TENSORS = (Operand, np.ndarray, str, bytes)
_MOST_TRACES = 16
_MOST_RESTARTS = 2  # An object that each iteration makes anew, such as a tape, never settles.


class _Carried:
    """A place that a loop changes. One that `is_read` must be a parameter before tracing."""

    def __init__(self, place: Place, layout: Layout, is_read: bool = True) -> None:
        self.place, self.initial, self.layout, self.is_read = place, place.get(), layout, is_read
        self.parameters: list[Tensor] = []
        self.entered: Any = NOTHING
        self.final: Any = NOTHING
        self._restarts = 0

    def enter(self, region: Region) -> None:
        """Gives the place its value at the start of an iteration."""
        self.parameters = [staged(region.add_parameter(type_)) for type_ in self.layout.types()]
        self.entered = self.layout.decode(map(note_birth, self.parameters))
        self.place.set(self.entered)

    def layout_with(self, value: Any) -> Layout:
        subject = branches.subject_of(self.place)
        return carried_values.join(self.layout, carried_values.leaving(value), subject)

    def widen(self) -> bool:
        """Makes the layout fit the final value too. Says whether the body must be traced again."""
        subject, found = branches.subject_of(self.place), carried_values.leaving(self.final)
        wider = carried_values.join(self.layout, found, subject)
        is_new = isinstance(wider, carried_values.Conflict) and not isinstance(
            self.layout, carried_values.Conflict
        )
        if is_new and self._restarts < _MOST_RESTARTS:
            self._restarts += 1
            # The old layout may stem from a trace in which some number had no dtype yet.
            wider = carried_values.join(carried_values.Same(self.initial), found, subject)
        changed, self.layout = wider != self.layout, wider
        return changed and self.is_read


class Loop:
    """Stages `while test(): body()`, where both work on the live places of `scope`.

    The body is traced until the types of what it carries stop changing. It need not be traced
    again for a place in `unread`, which it assigns before any use.
    """

    def __init__(
        self,
        scope: Scope,
        unread: Collection[Place] = (),
        containers: tuple[type, ...] = (tuple,),
    ) -> None:
        self._scope = scope
        self.limit: Any = None  # The most iterations, which the body may set while it is traced.
        self.start = 0  # When the latest trace of its body began.
        self._count = Cell.holding(0)
        self._were_stale = set(container_aliases.aliases().stale)
        self._entries: dict[Key, mutation_log.Change] = {}
        self._carried: dict[Key, _Carried] = {}
        for place in scope.live:
            is_read = place not in unread
            guess = carried_values.varying(place.get(), containers) if is_read else None
            self._carried[place.key] = _Carried(
                place, guess or carried_values.Same(place.get()), is_read
            )

    def stage(self, test: Callable[[], Any], body: Callable[[], Any]) -> None:
        with mutation_log.retraceable() as again:
            forget_staleness = container_aliases.checkpoint()
            for _ in range(_MOST_TRACES):
                again()
                forget_staleness()
                region = self._trace(body)
                if self.limit is not None and self._count.key not in self._carried:
                    self._carried[self._count.key] = _Carried(
                        self._count, carried_values.Number("i")
                    )
                    forget_staleness()
                    return self.stage(*self._limited(test, body, again))
                if not [item for item in self._carried.values() if item.widen()]:
                    return self._emit(test, region)
        raise StagingError(
            explained(
                "What this loop carries has a new structure after each iteration.",
                "Keep its structure fixed, or collect values in a list or a `tf.TensorArray`.",
            )
        )

    def _limited(
        self, test: Callable[[], Any], body: Callable[[], Any], again: Callable[[], None]
    ) -> tuple[Callable[[], Any], Callable[[], Any]]:
        count, limit = self._count, weak_numbers.wide(_hoisted(self.limit), "i")
        again()

        def counted() -> None:
            count.set(count.get() + 1)
            body()

        return lambda: branches.choose(limit > count.get(), test, lambda: False), counted

    def _restore(self) -> None:
        for item in self._carried.values():
            item.place.set(item.initial)

    def _trace(self, body: Callable[[], Any]) -> Region:
        region = Region()
        items = list(self._carried.values())
        self.start = tick()
        try:
            with regions.active_trace().inside(region):
                for item in items:
                    if item.is_read:
                        item.enter(region)
                entered = _copies(items, "initial", [x.entered for x in items])
                container_aliases.crossed([], entered, self._were_stale, watches=True)
                scope = self._scope.carrying(*(item.place for item in items))
                notes = Journal(scope, loop=self)
                try:
                    with notes:
                        error = attempt(body)
                        notes.seal()
                    for item in items:
                        item.final = NOTHING if error else item.place.get()
                finally:
                    self._entries = notes.entries
                    changes = notes.rewind(self._restore)
        finally:
            self._restore()
        for key, change in changes.items():
            if key not in self._carried:
                self._carried[key] = _Carried(change.place, carried_values.Same(change.old))
                self._carried[key].initial, self._carried[key].final = change.old, change.new
            elif not error:
                self._carried[key].final = change.new
        self._follow_assigned(tensor_aliases.assigned_in(changes))
        if not all(isinstance(change.place, Cell | Box) for change in changes.values()):
            for item in self._carried.values():
                item.final = changed_copies.as_left(item.final, item.layout_with, changes)
        return region

    def _follow_assigned(self, assigned: dict[int, Tensor]) -> None:
        """Sees to names that the body leaves on an older tensor in which it assigned an item."""
        for item in self._carried.values():
            final = tensor_aliases.as_it_was(item.final, assigned, item.initial)
            if final is not item.final and item.is_read:  # The next assignment would show in it.
                raise StagingError(tensor_aliases.refusal(user_site()))
            item.final = final

    def _emit(self, test: Callable[[], Any], body: Region) -> None:
        trace = regions.active_trace()
        items = sorted(self._carried.values(), key=lambda item: not item.is_read)
        with trace.inside(body):
            for item in items:
                if not item.is_read:
                    item.parameters = [staged(body.add_parameter(t)) for t in item.layout.types()]
            finals = [tensor for item in items for tensor in item.layout.encode(item.final)]
            body.results = list(map(value_of, finals))
        parameters = [tensor for item in items for tensor in item.parameters]
        start = [tensor for item in items for tensor in item.layout.encode(item.initial)]
        container_aliases.close_loop(
            self.start, _copies(items, "final", [x.entered for x in items])
        )
        condition = Region()
        try:
            with trace.inside(condition):
                for item in items:
                    item.enter(condition)
                condition.results = [value_of(convert(branches.truth(test())))]
        finally:
            self._restore()
        results = bind(While, *start, condition=condition, body=body)
        for box, value, final in zip(parameters, body.parameters, finals, strict=True):
            if box._value is not value and final is not box:
                self._refuse_older(final, self._site_of(box))
        slots = zip(start, parameters, body.parameters, finals, results, strict=True)
        tensors = iter([self._box_after(body, *slot) for slot in slots])
        values = [item.layout.decode(tensors) for item in items]
        for item, value in zip(items, values, strict=True):
            mutation_log.settle(item.place, value)
        container_aliases.crossed(
            [_copies(items, "final", values)], _copies(items, "initial", values), self._were_stale
        )

    def _site_of(self, box: Tensor) -> Site:
        """Where an item is assigned in it."""
        assigned = self._entries.get(Box(box).key)
        return (assigned and assigned.site) or user_site()

    def _refuse_older(self, final: Tensor, site: Site) -> None:
        """Eagerly, the next iteration would assign in `final` itself, under all of its names."""
        roots = [*self._scope.roots, *(item.initial for item in self._carried.values())]
        boxes = [x for x in tensor_aliases.with_origins(final) if (birth_of(x) or 0) < self.start]
        if escape_analysis.reachable(roots, boxes):
            raise StagingError(tensor_aliases.refusal(site))

    def _box_after(
        self, body: Region, start: Tensor, box: Tensor, value: Any, final: Tensor, result: Tensor
    ) -> Tensor:
        """The Tensor that a name has after the loop: eagerly, it may be the one that it had."""
        if box._value is value:
            tensor_aliases.may_be(result, [start, final])
            return start if final is box else result
        site = self._site_of(box)
        if value_of(start) in body.free_values() and value_of(start).concrete is None:
            raise StagingError(tensor_aliases.refusal(site))
        if final is not box or not (value_of(start).op or value_of(start).concrete is None):
            tensor_aliases.spoil(start, site)
            return result
        tensor_aliases.spoil_origins(start, site)
        mutation_log.settle(Box(start), result)
        return start


def _copies(items: Sequence[_Carried], moment: str, copies: Sequence[Any]) -> list[tuple[Any, Any]]:
    """The objects in the items' "initial" or "final" values, each with its part of `copies`."""
    return [
        pair
        for item, copy in zip(items, copies, strict=True)
        for pair in branches.copies_at(item.place, getattr(item, moment), copy)
    ]


def _hoisted(limit: Any) -> Any:
    """A bound that a loop's body has computed, computed again before the loop."""
    value = limit._value if isinstance(limit, Tensor) else None
    if not isinstance(value, Value) or regions.active_trace().can_see(value):
        return limit
    op = value.op
    if op is None or op.regions or op.effects & ~(Effect.READS | Effect.RAISES):
        raise StagingError(
            explained(
                "This loop's `maximum_iterations` depends on what the loop does.",
                "Compute it before the loop.",
            )
        )
    results = bind(op.primitive, *(_hoisted(staged(x)) for x in op.operands), **op.attrs)
    return results[op.results.index(value)] if op.primitive.multiple_results else results


@public
def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: TensorLike = None,
    name: str | None = None,
) -> Any:
    """Replaces `loop_vars` by `body(*loop_vars)` while `cond(*loop_vars)`, and returns them.

    Shapes may change from one iteration to the next, so `shape_invariants` is never needed.
    """
    if not callable(cond) or not callable(body):
        raise TypeError("`tf.while_loop` needs two functions, `cond` and `body`.")
    if parallel_iterations < 1:
        raise TypeError("`parallel_iterations` must be a positive integer.")
    if not isinstance(loop_vars, Sequence):
        loop_vars = list(loop_vars)
    limit = None if maximum_iterations is None else convert(maximum_iterations, hint=dtypes.int64)
    if limit is not None and limit._type.shape not in ((), None):
        raise ValueError(f"`maximum_iterations` must be a scalar, and has shape {limit.shape}.")
    if current.trace is not None:
        from headrace._src.pylang.conversion import converted

        cond, body = converted(cond), converted(body)
    values, count = Cell.holding(loop_vars, "A loop variable"), Cell.holding(0)

    def holds() -> Any:
        with mutation_log.not_carried(cond):
            return cond(*values.get())

    def test() -> Any:
        if limit is None:
            return holds()
        within = cast(limit, dtypes.int64) > count.get()
        return branches.choose(within, lambda: branches.truth(holds()), lambda: False)

    returned = [loop_vars]

    def step() -> None:
        returned[0] = _as_sequence(body(*branches.usable(values.get())), loop_vars)
        values.set(trees.join(type(loop_vars), None, list(returned[0])))
        count.set(count.get() + 1)

    if current.trace is None:
        while test():
            step()
    else:
        scope = Scope([cond, body]).carrying(values, *([] if limit is None else [count]))
        Loop(scope, containers=(tuple, list, dict)).stage(test, step)
    result = trees.join(type(returned[0]), None, list(branches.usable(values.get())))
    return trees.map_leaves(lambda leaf: _finished(leaf, back_prop), result, composites=False)


def _as_sequence(result: Any, loop_vars: Sequence[Any]) -> Any:
    """What a body returned, with one item for each variable."""
    if not isinstance(result, tuple | list) or len(loop_vars) == 1 != len(result):
        result = trees.join(type(loop_vars), None, [result]) if len(loop_vars) == 1 else [result]
    if len(result) != len(loop_vars):
        raise StagingError(
            explained(f"The loop has {len(loop_vars)} variables, but its body gave {len(result)}.")
        )
    return result


def _finished(leaf: Any, back_prop: bool) -> Any:
    if isinstance(leaf, trees.Composite) and not isinstance(leaf, Variable):
        return leaf
    if weak_numbers.kind_of(leaf) or isinstance(leaf, _BECOME_TENSORS):
        leaf = convert(leaf)
    if back_prop or not isinstance(leaf, Tensor):
        return leaf
    return bind(StopGradient, leaf)
