"""The parallel `interleave`: each inner dataset prefetches, and the next ones start early."""

from __future__ import annotations

from typing import Any

from headrace._src.data.engine.computed import Computed, Tensors, flat_structure
from headrace._src.data.engine.dataset_value import Closure
from headrace._src.data.engine.stage import Cell, Stage, State, Step
from headrace._src.data.engine.structure import Structure
from headrace._src.data.engine.user_function import Callback
from headrace._src.data.options import options_of
from headrace._src.data.parallel import element_cost
from headrace._src.data.parallel.stages import Prefetch, chosen, mapped
from headrace._src.data.parallel.thread_plan import Limits
from headrace._src.data.stages.sources import Indirect
from headrace._src.ir import types
from headrace._src.ir.types import TensorType
from headrace._src.prims.pipelines import Next, Start
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor

_BLOCKS_AHEAD = 2


def inner_datasets(
    source: Stage, function: Callback, calls: Any, block_length: Any
) -> tuple[Stage, Callback]:
    """The source and function of a plain `interleave` that has the same elements."""
    if calls is None:
        return source, function
    datasets, cost = mapped(source, function, calls), element_cost.of_datasets_in(function)
    if element_cost.has_datasets(source.structure):
        cost = element_cost.total([cost, element_cost.of_stage(source)])
    if not (cost.may_be_slow and element_cost.of_stage(datasets).may_have_a_feed):
        if not datasets.has_workers:
            return source, function
        return datasets, Callback(lambda dataset: dataset, datasets.structure)
    inner = Structure(function.structure.spec.element_spec)

    def resume(iterator: Tensor) -> Tensor:
        return Closure(Resumed(inner, iterator)).handle()

    iterators: Stage = Begun(datasets, inner, cost, _BLOCKS_AHEAD * (chosen(block_length) or 1))
    if cost.is_surely_slow:
        iterators = Prefetch(iterators, element_cost.STARTING_EARLY, chosen(calls))
    return iterators, Callback(resume, iterators.structure)


class Begun(Computed):
    """For each dataset of its source, an iterator that prefetches."""

    def __init__(
        self, datasets: Stage, inner: Structure, cost: element_cost.Work, ahead: int
    ) -> None:
        iterator = TensorType(types.handle(types.ITERATOR, inner.types))
        super().__init__(flat_structure([iterator]), datasets)
        self.inner, self.cost, self.ahead = inner, cost, ahead
        self.limits = Limits.of(options_of(datasets))

    def computed(self, tensors: Tensors) -> Tensors:
        prefetching = EarlyPrefetch(Indirect(self.inner, tensors[0]), self.cost, self.ahead)
        prefetching.limits, prefetching.team = self.limits, self.label.order
        prefetching.site, prefetching.label = self.site, self.label
        return [bind(Start, Closure(prefetching).handle())]


class EarlyPrefetch(Prefetch):
    """It sets to work when it is started, not when it is first asked."""

    is_helper = True

    def _reads_unseen(self) -> bool:
        return self.cost.has(element_cost.Trait.UNSEEN)

    def start(self) -> State:
        feed = self._opened(Prefetch.start(self).feed.initial, [])
        return State(keys=[], feed=Cell(feed), is_open=Cell(True))


class Resumed(Stage):
    """The rest of an iterator that nothing else uses."""

    has_workers = True

    def __init__(self, structure: Structure, iterator: Tensor) -> None:
        super().__init__(structure)
        self.iterator = iterator

    def mark_border(self, *found: Tensor) -> None:
        """The stages behind the iterator mark their own."""

    def start(self) -> State:
        return State(iterator=Cell(self.iterator))

    def next(self, state: State) -> Step:
        found, *tensors = bind(Next, state.iterator.get())
        return self.step(found, tensors)
