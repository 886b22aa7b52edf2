"""Divides a dataset among processes, which take turns to give its elements."""

from __future__ import annotations

import copy

from headrace._src.data.dataset import Dataset
from headrace._src.data.engine.stage import Stage
from headrace._src.data.parallel import element_cost
from headrace._src.data.parallel import stages as ahead
from headrace._src.data.stages.batching import Batch
from headrace._src.data.stages.mapping import Map

# Each process numbers the calls of a function from its own start, and so draws its own numbers.
_CALLS_PER_SHARE = 1 << 40


def share_of(dataset: Dataset, count: int, index: int) -> Dataset:
    """`dataset.shard(count, index)`, cut ahead of the last maps and batches, to save their work."""
    return Dataset(_share(dataset._stage, count, index, 1))


def _share(stage: Stage, count: int, index: int, block: int) -> Stage:
    """Every `count`th run of `block` elements."""
    if type(stage) is ahead.Prefetch:
        return ahead.prefetched(_share(stage.source, count, index, block), stage.size or -1)
    if type(stage) is Batch and isinstance(stage.size, int) and stage.size * block < 1 << 62:
        shared = copy.copy(stage)
        shared.sources = (_share(stage.source, count, index, block * stage.size),)
        return shared
    if (
        isinstance(stage, Map | ahead.ParallelMap)
        and element_cost.of_call(stage.function).may_run_ahead
    ):
        function = copy.copy(stage.function)
        function.first_call = index * _CALLS_PER_SHARE
        calls = (stage.size or -1) if isinstance(stage, ahead.ParallelMap) else None
        return ahead.mapped(_share(stage.source, count, index, block), function, calls)
    numbered = Dataset(stage).enumerate()
    kept = numbered.filter(lambda place, _: place // block % count == index)
    return kept.map(lambda _, element: element)._stage
