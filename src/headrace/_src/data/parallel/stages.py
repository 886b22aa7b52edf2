"""`prefetch` and the parallel `map`.

Where threads cannot pay, they are no stage at all and a plain `Map`. Elsewhere the upstream becomes
an iterator of its own, the *source*, which a feed pulls from. The random keys of the source stay
cells of the consumer, and each item brings their values along. So they are drawn, and derived by a
later `repeat`, just as without threads, however far ahead the source has got.
"""

from __future__ import annotations

import copy
import functools
from typing import Any

import numpy as np

from headrace._src.data.engine.dataset_value import Closure
from headrace._src.data.engine.stage import Cell, KeptCell, Stage, State, Step
from headrace._src.data.engine.structure import Structure
from headrace._src.data.engine.user_function import Callback
from headrace._src.data.options import options_of
from headrace._src.data.parallel import element_cost
from headrace._src.data.parallel.sources import Jobs, Source
from headrace._src.data.parallel.thread_plan import Limits, ThreadPlan
from headrace._src.data.stages.mapping import Map
from headrace._src.ir import types
from headrace._src.ir.types import BOOL, TensorType, object_scalar
from headrace._src.prims.cells import Read
from headrace._src.prims.worker_queue import FEED, TakeItem
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import host_call
from headrace._src.tensor.placeholders import blank
from headrace._src.tensor.shaping import Dim, to_dim


def prefetched(source: Stage, buffer_size: Any) -> Stage:
    size, cost = chosen(buffer_size), element_cost.of_stage(source)
    if size != 0 and cost.may_be_slow and cost.may_have_a_feed:
        return Prefetch(source, cost, size)
    return source


def mapped(source: Stage, function: Callback, calls: Any) -> Stage:
    plain = Map(function.structure, source, function)
    if (
        calls is not None
        and element_cost.of_call(function).may_be_slow
        and element_cost.of_stage(plain).may_have_a_feed
    ):
        return ParallelMap(source, function, chosen(calls))
    return plain


def chosen(number: Any) -> int | None:
    """None for AUTOTUNE, and for a number that is computed in a compiled function."""
    count = to_dim(number)
    return count if isinstance(count, int) and count >= 0 else None


def limited(stage: Stage, limits: Limits) -> Stage:
    """The same pipeline, with `limits` on each stage that starts workers."""
    sources = tuple(limited(source, limits) for source in stage.sources)
    if sources == stage.sources and getattr(stage, "limits", limits) == limits:
        return stage
    changed = copy.copy(stage)
    changed.sources = sources
    vars(changed).pop("_feeding", None)
    if hasattr(changed, "limits"):
        changed.limits = limits
    return changed


class _Fed(Stage):
    has_workers = True
    team: int | None = None

    def __init__(
        self, structure: Structure, source: Stage, cost: element_cost.Work, size: int | None
    ) -> None:
        super().__init__(structure, source)
        self.cost, self.size = cost, size
        self.limits = Limits.of(options_of(source))

    def cardinality(self) -> Dim:
        return self.source.cardinality()

    def _new_source(self) -> Source:
        raise NotImplementedError

    def _reads_unseen(self) -> bool:
        return element_cost.of_stage(self).has(element_cost.Trait.UNSEEN)

    @functools.cached_property
    def _feeding(self) -> tuple[Source, Closure, ThreadPlan]:
        source = self._new_source()
        source.site, source.label = self.site, self.label
        closure = Closure(source, lambda: self._plan(source))
        return source, closure, closure.table.plan

    def _plan(self, source: Source) -> ThreadPlan:
        iterator = types.handle(types.ITERATOR, source.structure.types)
        item = types.handle(types.BOX, [BOOL, *source.item.types])
        dtype = types.handle(FEED, [TensorType(iterator), TensorType(item)])
        return ThreadPlan(
            dtype,
            self.cost,
            has_jobs=isinstance(source, Jobs),
            size=self.size,
            key_fields=tuple(source.keys),
            kept_fields=source.kept_fields,
            limits=self.limits,
            team=self.team,
            reads_unseen=self._reads_unseen(),
        )

    def start(self) -> State:
        source, _, plan = self._feeding
        keys = [key.twin() for key in source.keys.values()]
        feed = (KeptCell if plan.kept_fields else Cell)(blank(TensorType(plan.dtype)))
        return State(keys=keys, feed=feed, is_open=Cell(False))

    def next(self, state: State) -> Step:
        if not state.is_open.get():
            state.feed.set(self._opened(state.feed.get(), [key.get() for key in state.keys]))
            state.is_open.set(True)
        return self._unpacked(state, bind(TakeItem, state.feed.get()))

    def _opened(self, last_feed: Tensor, keys: list[Tensor]) -> Tensor:
        _, closure, _ = self._feeding
        return host_call(start_workers, [closure.handle(), last_feed, *keys], [last_feed._type])[0]

    def _unpacked(self, state: State, item: Tensor) -> Step:
        count = len(self.structure.types)
        found, *rest = (bind(Read, item, field=f) for f in range(1 + count + len(state.keys)))
        for cell, key in zip(state.keys, rest[count:], strict=True):
            cell.set(key)
        return self.step(found, rest[:count])


def start_workers(dataset: np.ndarray, last_feed: np.ndarray, *keys: np.ndarray) -> list[Any]:
    from headrace._src.data.parallel import worker_queue

    return [object_scalar(worker_queue.start(dataset, last_feed.item(), keys))]


class Prefetch(_Fed):
    def __init__(self, source: Stage, cost: element_cost.Work, size: int | None) -> None:
        super().__init__(source.structure, source, cost, size)

    def _new_source(self) -> Source:
        return Source(self.source, self.structure.types)


class ParallelMap(_Fed):
    def __init__(self, source: Stage, function: Callback, calls: int | None) -> None:
        super().__init__(function.structure, source, element_cost.of_call(function), calls)
        self.function = function

    def _new_source(self) -> Source:
        return Jobs(self.source, self.function)
