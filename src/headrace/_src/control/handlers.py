"""`try` statements, which also catch what compiled code raises at run time.

The body is traced in place. If one of its ops may raise something that is caught, they all move
into a `try` op. A handler needs the variables as they were when that op raised, so just before
each such op, those that have changed are saved in cells.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.control import (
    branches,
    carried_values,
    changed_copies,
    deferred_errors,
    regions,
    tensor_aliases,
)
from headrace._src.control.deferred_errors import Caught
from headrace._src.control.unset_values import NOTHING
from headrace._src.core import errors
from headrace._src.ir import types
from headrace._src.ir.nodes import Effect, Op, Region
from headrace._src.ir.types import INDEX, PYTHON, TensorType, blank_array
from headrace._src.prims.cells import NewCells, Read, Write
from headrace._src.prims.control import Check, Try
from headrace._src.pylang import container_aliases, mutation_log
from headrace._src.pylang.ledger import ledger
from headrace._src.pylang.mutation_log import Journal, Key, Scope
from headrace._src.pylang.places import Box, Order, Place, Untracked
from headrace._src.pylang.python_lists import ListLayout, forwarded
from headrace._src.tensor.binding import bind, value_of
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.placeholders import blank
from headrace._src.tensor.shaping import dim_tensor
from headrace._src.tensor.trace import current

Block = Callable[[], Any]
Handler = tuple[Callable[[], Any], Callable[[BaseException], Any]]  # Its classes, and its block.


def run_try(
    body: Block,
    handlers: Sequence[Handler],
    orelse: Block | None,
    final: Block | None,
    scope: Scope,
) -> None:
    if final is None:
        return _try_except(body, handlers, orelse, scope)
    inner = functools.partial(_try_except, body, handlers, orelse, scope) if handlers else body
    try:
        outcome = _guard(inner, lambda: [BaseException], scope)
    except BaseException:
        final()
        raise
    final()
    if outcome is not None:
        deferred_errors.rethrow_unless(outcome.handler < 0, outcome.exception)
        if outcome.always:
            raise Caught(outcome.exception)


def _try_except(
    body: Block, handlers: Sequence[Handler], orelse: Block | None, scope: Scope
) -> None:
    try:
        outcome = _guard(body, lambda: [classes() for classes, _ in handlers], scope)
    except BaseException as error:
        if current.trace is not None and isinstance(error, errors.StagingError):
            raise
        for classes, handler in handlers:
            if isinstance(error, classes()):
                handler(error)
                return
        raise
    if outcome is None:
        branches.branch(True, orelse, None, scope)
        return

    def handle(place: int) -> None:
        run = functools.partial(handlers[place][1], Caught(outcome.exception))
        test = place == len(handlers) - 1 or outcome.handler == place
        branches.branch(test, run, lambda: handle(place + 1), scope)

    branches.branch(outcome.always or outcome.handler >= 0, lambda: handle(0), orelse, scope)


class _Outcome(NamedTuple):
    handler: Tensor  # Which one is to run, or -1.
    exception: Tensor
    always: bool  # Whether the body can only end by raising.


class _Sample(NamedTuple):
    """The values of the changed places just before an op that may raise."""

    op: Op
    values: dict[Key, Any]
    contents: dict[int, Tensor]  # What the tensors among them held then, by `id`.


def _guard(body: Block, classes: Callable[[], list[Any]], scope: Scope) -> _Outcome | None:
    """Runs a body. If nothing in it needs catching at run time, it is plain Python."""
    trace = current.trace
    if trace is None:
        body()
        return None
    region, earlier = trace.region, trace.region.ops[-1:]
    notes = Journal(scope, is_staged=False)
    depth = len(mutation_log.state.journals)
    samples: list[_Sample] = []
    classes = functools.cache(classes)

    def watch(op: Op) -> None:
        if _may_raise(op, classes):
            if (inner := mutation_log.innermost()) is not None:
                inner.catch_up()
            entries = (e for j in mutation_log.state.journals[depth:] for e in j.entries.values())
            values = {e.place.key: e.place.get() for e in entries}
            tensors = (x for value in values.values() for x in tensor_aliases.tensors_in(value))
            samples.append(_Sample(op, values, {id(x): x.__copy__() for x in tensors}))

    failure = None
    try:
        with notes, _watching(watch):
            try:
                body()
            except Exception as error:
                if not deferred_errors.can_stage(error) or not (
                    samples or isinstance(error, Caught)
                ):
                    raise
                failure = error
                deferred_errors.stage(error)
    except BaseException:
        notes.commit()
        raise
    # Counted only now, as a gradient in the body may have put ops before an earlier loop.
    start = region.ops.index(earlier[0]) + 1 if earlier else 0
    traced = {op for top in region.ops[start:] for op in top.walk()}
    samples = [sample for sample in samples if sample.op in traced]
    if not samples:
        notes.commit()
        return None
    notes.seal()
    moved = regions.split_off(region, start)
    for key in [key for key, entry in notes.entries.items() if isinstance(entry.place, Untracked)]:
        mutation_log.log(notes.entries.pop(key).place)
    changes = notes.rewind()
    finals = {key: NOTHING if failure else change.new for key, change in changes.items()}
    places = [change.place for change in changes.values()]
    _report_later_changes(
        samples, places, [e for k, e in notes.entries.items() if k not in changes]
    )
    _follow_assigned(samples, finals, tensor_aliases.assigned_in(changes))
    for place in places:
        seen = [x.values.get(place.key, place.get()) for x in samples]
        values = [finals[place.key], *_landmarks(seen)]
        layout = carried_values.join_all(
            map(carried_values.leaving, values), branches.subject_of(place)
        )
        if any(changed_copies.changed_and_copied(value, layout, changes) for value in values):
            ledger().tell(
                f"{place.name} may be an object that this `try` also changes, and misses that.",
                "Change the object outside the `try`, or change a copy of it.",
            )
    return _Outcome(*_emit(moved, places, finals, samples, classes()), failure is not None)


def _report_later_changes(
    samples: Sequence[_Sample], places: Sequence[Place], own: Sequence[mutation_log.Change]
) -> None:
    """An object that the body has made is saved as it ends up, not as it was when an op raised."""
    for sample in samples if own else ():
        values = (sample.values[place.key] for place in places if place.key in sample.values)
        held = {id(x) for value in values for x, _ in container_aliases.within(value)}
        for place, old, _, site in own:
            if id(place.owner) in held and not isinstance(place, Box | Order):
                then = mutation_log.Change(place, sample.values.get(place.key, old), place.get())
                if not mutation_log.is_unchanged(then):
                    ledger().tell(
                        "An object is made in a `try`, and changed after an op that may raise.",
                        "If that raises, it has the later change too. Make it before the `try`.",
                        site=site,
                    )
                    return


def _follow_assigned(
    samples: Sequence[_Sample], finals: dict[Key, Any], assigned: dict[int, Tensor]
) -> None:
    """Makes each value say what it held at its own moment, whatever items were assigned later."""
    for key, final in finals.items():
        seen = [sample for sample in samples if key in sample.values]
        is_one_older = id(final) in assigned and len(seen) == len(samples)
        if is_one_older and all(sample.values[key] is final for sample in seen):
            continue
        finals[key] = tensor_aliases.as_it_was(final, assigned)
        for sample in seen:
            sample.values[key] = tensor_aliases.as_it_was(sample.values[key], sample.contents)


@contextlib.contextmanager
def _watching(watch: Callable[[Op], None]) -> Iterator[None]:
    watchers = regions.active_trace().watchers
    watchers.append(watch)
    try:
        yield
    finally:
        watchers.remove(watch)


def _may_raise(top: Op, classes: Callable[[], list[Any]]) -> bool:
    for op in top.walk():
        effects = op.primitive.effects_of(op)
        if Effect.RAISES not in effects:
            continue
        if Effect.HOST in effects:
            return True
        wanted = _flat(classes())
        if op.primitive is not Check:
            if any(
                issubclass(c, errors.OpError) or issubclass(errors.DTypeError, c) for c in wanted
            ):
                return True
        elif not isinstance(example := _example(op), BaseException) or isinstance(example, wanted):
            return True
    return False


def _flat(classes: Any) -> tuple[type, ...]:
    if isinstance(classes, type):
        return (classes,)
    return tuple(cls for part in classes for cls in _flat(part))


def _example(check: Op) -> Any:
    """An exception of the class that a check raises, if its details do not decide that."""
    details = [value.type for value in check.operands[1:]]
    try:
        return check.attrs["error"].item(
            *(blank_array(t.dtype, [dim or 1 for dim in t.shape or ()]) for t in details)
        )
    except Exception:
        return None


def _emit(
    body: Region,
    places: Sequence[Place],
    finals: dict[Key, Any],
    samples: Sequence[_Sample],
    classes: list[Any],
) -> tuple[Tensor, Tensor]:
    trace = regions.active_trace()
    plans = []
    sources: dict[Key, list[Tensor]] = {}
    saved: dict[Key, tuple[Tensor, int]] = {}
    for place in places:
        values = [sample.values.get(place.key, place.get()) for sample in samples]
        found = map(carried_values.leaving, [*_landmarks(values), finals[place.key]])
        layout = carried_values.join_all(found, branches.subject_of(place))
        plans.append((place, layout))
        sources[place.key] = tensor_aliases.tensors_in([*_landmarks(values), finals[place.key]])
        if layout.types() and not all(carried_values.same(value, place.get()) for value in values):
            dtype = types.handle(types.CELLS, layout.types())
            cells = bind(NewCells, *layout.encode(NOTHING), dtype=dtype)
            saved[place.key] = cells, len(layout.types())
            _save_before_each(samples, values, layout, cells, body)

    with trace.inside(body):
        results = [dim_tensor(-1), blank(TensorType(PYTHON))]
        results += [x for place, layout in plans for x in layout.encode(finals[place.key])]
        body.results = list(map(value_of, results))

    def handler(exception: Tensor) -> list[Tensor]:
        results = [_matching(exception, classes), exception]
        for place, layout in plans:
            if place.key in saved:
                cells, count = saved[place.key]
                results += [bind(Read, cells, field=field) for field in range(count)]
            elif layout.types():
                results += layout.encode(place.get())
        return results

    # What the handler raises again is as the body left it, which an outer `try` has saved.
    watchers, trace.watchers = trace.watchers, []
    try:
        on_failure = regions.traced(handler, [TensorType(PYTHON)])
    finally:
        trace.watchers = watchers
    results = bind(Try, body=body, handler=on_failure)
    tensors = iter(results[2:])
    moments = [*(sample.values for sample in samples), finals]
    paths: list[list[tuple[Any, Any]]] = [[] for _ in moments]
    for place, layout in plans:
        parts = [next(tensors) for _ in layout.types()]
        for part in parts:
            tensor_aliases.may_be(part, [x for x in sources[place.key] if x._dtype is part._dtype])
        value = tensor_aliases.one_of(layout.decode(iter(parts)), sources[place.key])
        for pairs, moment in zip(paths, moments, strict=True):
            pairs += branches.copies_at(place, moment.get(place.key, place.get()), value)
        mutation_log.settle(place, value)
    container_aliases.crossed(paths)
    return results[0], results[1]


def _extends(value: Any, before: Any) -> bool:
    """Whether both are Python's lists, and `value` begins with the items of `before`."""
    if type(value) is not list or type(before) is not list or len(value) < len(before):
        return False
    return forwarded(value) is value and all(map(carried_values.same, value, before))


def _landmarks(values: list[Any]) -> list[Any]:
    """Without the lists that are only a step in the growth of one, and so tell nothing new."""
    grows = [False, *map(_extends, values[1:], values), False]
    return [value for place, value in enumerate(values) if not (grows[place] and grows[place + 1])]


def _save_before_each(
    samples: Sequence[_Sample], values: Sequence[Any], layout: Any, cells: Tensor, body: Region
) -> None:
    trace = regions.active_trace()
    around = _enclosing(body, [body])
    last: tuple[_Sample, Any] | None = None
    is_list = isinstance(layout, ListLayout)
    longest = max([len(value) for value in values if type(value) is list], default=0)
    for sample, value in zip(samples, values, strict=True):
        path = around[sample.op]
        region = path[-1]
        follows = last and around[last[0].op][-1] is region and not last[0].op.regions
        before: Any = last[1] if last and follows else NOTHING
        last = sample, value
        grows = is_list and _extends(value, before)
        if follows and (
            carried_values.same(before, value) or (grows and len(value) == len(before))
        ):
            continue
        position = region.ops.index(sample.op)
        later, region.ops[position:] = region.ops[position:], []
        with contextlib.ExitStack() as stack:
            for outer in path:
                stack.enter_context(trace.inside(outer))
            if grows:
                held = [bind(Read, cells, field=field) for field in range(len(layout.types()))]
                tensors = layout.with_items(held, value, len(before))
            else:
                tensors = layout.encode(value)
                tensors = layout.with_room(tensors, longest) if is_list and longest else tensors
            for field, tensor in reversed([*enumerate(tensors)]):
                bind(Write, cells, tensor, field=field)
        region.ops += later


def _enclosing(region: Region, path: list[Region]) -> dict[Op, list[Region]]:
    """For each op in a region, at any depth, the regions that lead to it."""
    found = dict.fromkeys(region.ops, path)
    for op in region.ops:
        for inner in op.regions:
            found |= _enclosing(inner, [*path, inner])
    return found


def _matching(exception: Tensor, classes: list[Any]) -> Tensor:
    """The number of the first handler that takes an exception. If none does, it is raised again."""
    if classes == [BaseException]:
        return dim_tensor(0)

    def find_handler(error: np.ndarray) -> list[np.ndarray]:
        for place, wanted in enumerate(classes):
            if deferred_errors.is_instance(error.item(), wanted):
                return [np.array(place, np.int64)]
        raise error.item()

    return host_call(find_handler, [exception], [INDEX])[0]
