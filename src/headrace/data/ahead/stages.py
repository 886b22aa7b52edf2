"""`prefetch` and the parallel `map`.

Where threads cannot pay, they are no stage at all and a plain `Map`. Elsewhere the upstream becomes
an iterator of its own, the *source*, which a feed pulls from. The random keys of the source stay
cells of the consumer, and each item brings their values along. So they are drawn, and derived by a
later `repeat`, just as without threads, however far ahead the source has got.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace.core import dtypes
from headrace.core.specs import TensorSpec
from headrace.data.ahead import work
from headrace.data.ahead.plan import Plan
from headrace.data.callback import Callback
from headrace.data.closure import FIRST_CELL, Closure
from headrace.data.mapping import Map
from headrace.data.stage import Cell, KeyCell, Stage, State, Step
from headrace.data.structure import Structure
from headrace.ir import types
from headrace.ir.types import BOOL, TensorType, object_scalar
from headrace.prims.cells import Read
from headrace.prims.feeds import FEED, TakeItem
from headrace.prims.pipelines import Start
from headrace.tensor.binding import bind
from headrace.tensor.box import Tensor
from headrace.tensor.checks import host_call
from headrace.tensor.placeholders import blank
from headrace.tensor.shaping import Dim, to_dim
from headrace.tensor.trace import Trace

_KEY = TensorType(dtypes.uint64)


def prefetched(source: Stage, buffer_size: Any) -> Stage:
    size, cost = _chosen(buffer_size), work.of_stage(source)
    if size != 0 and cost.may_be_slow and cost.may_run_ahead:
        return Prefetch(source, cost, size)
    return source


def mapped(source: Stage, function: Callback, calls: Any) -> Stage:
    plain = Map(function.structure, source, function)
    if calls is None or not work.of_callback(function).may_be_slow:
        return plain
    if not work.of_stage(plain).may_run_ahead:
        return plain
    return ParallelMap(source, function, _chosen(calls))


def _chosen(number: Any) -> int | None:
    """None for AUTOTUNE, and for a number that is computed in a compiled function."""
    count = to_dim(number)
    return count if isinstance(count, int) and count >= 0 else None


def _flat(element_types: Sequence[TensorType]) -> Structure:
    return Structure(tuple(TensorSpec(type_.shape, type_.dtype) for type_ in element_types))


def _key_cells(state: State) -> list[KeyCell]:
    return [cell for _, cell in state.cells() if isinstance(cell, KeyCell)]


class Source(Stage):
    """Gives items: the tensors of an element, then the keys."""

    def __init__(self, source: Stage, element_types: Sequence[TensorType]) -> None:
        super().__init__(source.structure, source)
        with Trace("keys").active():
            cells = [cell for _, cell in self._fresh().cells()]
        self.keys = {f: c for f, c in enumerate(cells, FIRST_CELL) if isinstance(c, KeyCell)}
        self.item = self.structure = _flat([*element_types, *[_KEY] * len(self.keys)])

    def _fresh(self) -> State:
        return State(upstream=self.source.started())

    def start(self) -> State:
        state = self._fresh()
        for cell in _key_cells(state):
            cell.skip_draw()
        return state

    def next(self, state: State) -> Step:
        given = state.upstream.next()
        return self.step(given.found, [*given.tensors, *(key.get() for key in _key_cells(state))])


class Jobs(Source):
    """Gives, even at its end, an iterator whose `next` calls the function and gives the item."""

    def __init__(self, source: Stage, function: Callback) -> None:
        self.function = function
        super().__init__(source, function.structure.types)
        self.structure = _flat([TensorType(types.handle(types.ITERATOR, self.item.types))])

    def _fresh(self) -> State:
        return State(upstream=self.source.started(), function=self.function.start())

    def next(self, state: State) -> Step:
        given = state.upstream.next()
        keys = [key.get() for key in _key_cells(state)]
        job = Job(self.item, self.function, given, self.function.draw(state.function), keys)
        return self.step(given.found, [bind(Start, Closure(job).handle())])


class Job(Stage):
    def __init__(
        self,
        item: Structure,
        function: Callback,
        given: Step,
        drawn: list[Tensor],
        keys: list[Tensor],
    ) -> None:
        super().__init__(item)
        self.function, self.given, self.drawn, self.keys = function, given, drawn, keys

    def start(self) -> State:
        return State()

    def next(self, state: State) -> Step:
        if self.given.found:
            step = self.element([*self.function.apply(self.drawn, self.given.tensors), *self.keys])
        else:
            step = self.step(self.given.found, [*self._blanks(), *self.keys])
        return step

    def _blanks(self) -> list[Tensor]:
        return [blank(type_) for type_ in self.function.structure.types]


class _Fed(Stage):
    def __init__(
        self, structure: Structure, source: Stage, cost: work.Work, size: int | None
    ) -> None:
        super().__init__(structure, source)
        self.cost, self.size = cost, size

    def cardinality(self) -> Dim:
        return self.source.cardinality()

    def _new_source(self) -> Source:
        raise NotImplementedError

    @functools.cached_property
    def _feeding(self) -> tuple[Source, Closure, Plan]:
        source = self._new_source()
        source.site = self.site
        closure = Closure(source)
        iterator = types.handle(types.ITERATOR, source.structure.types)
        item = types.handle(types.BOX, [BOOL, *source.item.types])
        dtype = types.handle(FEED, [TensorType(iterator), TensorType(item)])
        plan = Plan(dtype, self.cost, isinstance(source, Jobs), self.size, tuple(source.keys))
        closure.table.plan = plan
        return source, closure, plan

    def start(self) -> State:
        source, _, plan = self._feeding
        keys = [key.twin() for key in source.keys.values()]
        return State(keys=keys, feed=Cell(blank(TensorType(plan.dtype))), is_open=Cell(False))

    def next(self, state: State) -> Step:
        if not state.is_open.get():
            state.feed.set(self._opened([key.get() for key in state.keys]))
            state.is_open.set(True)
        return self._unpacked(state, bind(TakeItem, state.feed.get()))

    def _opened(self, keys: list[Tensor]) -> Tensor:
        _, closure, plan = self._feeding
        return host_call(_open_feed, [closure.handle(), *keys], [TensorType(plan.dtype)])[0]

    def _unpacked(self, state: State, item: Tensor) -> Step:
        count = len(self.structure.types)
        found, *rest = (bind(Read, item, field=f) for f in range(1 + count + len(state.keys)))
        for cell, key in zip(state.keys, rest[count:], strict=True):
            cell.set(key)
        return self.step(found, rest[:count])


def _open_feed(dataset: np.ndarray, *keys: np.ndarray) -> list[np.ndarray]:
    from headrace.data.ahead.feed import Feed

    return [object_scalar(Feed.started(dataset, keys).handle())]


class Prefetch(_Fed):
    def __init__(self, source: Stage, cost: work.Work, size: int | None) -> None:
        super().__init__(source.structure, source, cost, size)

    def _new_source(self) -> Source:
        return Source(self.source, self.structure.types)


class ParallelMap(_Fed):
    def __init__(self, source: Stage, function: Callback, calls: int | None) -> None:
        super().__init__(function.structure, source, work.of_callback(function), calls)
        self.function = function

    def _new_source(self) -> Source:
        return Jobs(self.source, self.function)
