"""Makes one shard of a pipeline, by choosing its elements as near the source as is right.

A split is *exact* if the shard has just the elements at its share's places. Stages that count
their elements need that of their source. For the others, any split will do in which each element
is in one shard. Where the choice can move no further, every shard runs what is left, and sifts.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core.sites import explained
from headrace._src.data.disk.caches import _Decided
from headrace._src.data.disk.stages import ReadChunks
from headrace._src.data.engine.computed import Computed
from headrace._src.data.engine.stage import UNKNOWN, Stage
from headrace._src.data.engine.user_function import Callback
from headrace._src.data.files.reading import Reading
from headrace._src.data.parallel import element_cost
from headrace._src.data.parallel.stages import ParallelMap, Prefetch
from headrace._src.data.ray.contents import held_by, refusal, stages_in
from headrace._src.data.ray.shares import Picked, ShardCache, Share, Sifted
from headrace._src.data.stages import counting, groups, mapping, mixing, scanning, sifting, sources
from headrace._src.data.stages.batching import Batch
from headrace._src.data.stages.caching import Cache
from headrace._src.data.stages.generators import Generator
from headrace._src.data.stages.shuffling import Epochs, Shuffle
from headrace._src.data.stages.stacking import Collect
from headrace._src.data.stages.unstacking import Unbatch
from headrace._src.tensor.box import Tensor

_MOVE_IT = "Put it after `distribute`."
_IN_ORDER = "makes each element depend on all those before it"
_REFUSED: dict[type[Stage], tuple[str, str]] = {
    Generator: (
        "`from_generator` has no index or file to split by",
        "Map `tf.numpy_function` over a `Dataset.range`, or `interleave` several generators.",
    ),
    scanning.Scan: (f"`scan` {_IN_ORDER}", _MOVE_IT),
    sifting.Unique: (f"`unique` {_IN_ORDER}", _MOVE_IT),
    sifting.TakeWhile: (f"`take_while` {_IN_ORDER}", _MOVE_IT),
    groups.Totals: ("`group_by_reducer` needs all the elements of a key in one place", _MOVE_IT),
    _Decided: (
        "its shards would all write one cache file or snapshot",
        "Put it after `distribute`, or `save` the dataset first and distribute `Dataset.load`.",
    ),
}
_ONE_FOR_ONE = (mapping.Map, ParallelMap, Prefetch, Computed, Cache, sifting.AssertCardinality)
_WITHIN_A_SHARD = (mapping.Filter, sifting.IgnoreErrors, Unbatch, groups.Buckets, groups.Keyed)
_EXPANDING = (mapping.FlatMap, mixing.Interleave, ReadChunks)


class SplitWarning(UserWarning):
    """Every worker has to repeat some of a pipeline's work."""


def require_splittable(stage: Stage) -> None:
    for each in stages_in(stage):
        for kind, (why, fix) in _REFUSED.items():
            if isinstance(each, kind):
                raise refusal(why, fix, each.site)


def _rebuilt(stage: Stage, *inputs: Stage, **changes: Any) -> Stage:
    if isinstance(stage, Cache):
        twin: Stage = ShardCache(*inputs)
        twin.site = stage.site
        return twin
    return stage.rebuilt(*inputs, **changes)


def _whole(stage: Stage) -> Stage:
    return _rebuilt(stage, *map(_whole, stage.sources))


class Splitter:
    """`cuts_arrays` copies out a shard's rows, so that no others need travel.

    With `is_alone` False, other processes make other shards, and share no random state with this.
    """

    def __init__(self, is_alone: bool, cuts_arrays: bool) -> None:
        self._is_alone, self._cuts_arrays = is_alone, cuts_arrays
        self.warnings: list[tuple[str, Stage]] = []

    def split(self, stage: Stage, share: Share, counter: Stage | None = None) -> Stage:
        """The split is exact if there is a `counter`: the later stage that needs it to be."""
        shard = self._exactly(stage, share, counter)
        if shard is None and counter is None:
            shard = self._loosely(stage, share)
        return shard or self._sifted(stage, share, counter or stage)

    def _exactly(self, stage: Stage, share: Share, counter: Stage | None) -> Stage | None:
        """For the stages whose split is exact if their source's is."""
        if isinstance(stage, sources.Indexed):
            return self._indexed(stage, share)
        if isinstance(stage, sifting.AssertCardinality):
            return self.split(stage.source, share, counter)  # No shard can check it.
        if isinstance(stage, _ONE_FOR_ONE):
            return _rebuilt(stage, self.split(stage.source, share, counter))
        if isinstance(stage, Batch | Collect) and isinstance(stage.size, int):
            wider = share.times(stage.size)
            return wider and _rebuilt(stage, self.split(stage.source, wider, counter))
        if isinstance(stage, sifting.Shard):
            wider = share.times(int(stage.shards))
            return wider and _rebuilt(stage, self.split(stage.source, wider, stage))
        if isinstance(stage, counting.Take | counting.Skip):
            count = int(stage.count)
            if isinstance(stage, counting.Skip):
                share = share.with_more_before(count)
            return _rebuilt(stage, self.split(stage.source, share, stage), count=share.among(count))
        if isinstance(stage, counting.Zip):
            return _rebuilt(stage, *(self.split(each, share, stage) for each in stage.sources))
        return None

    def _loosely(self, stage: Stage, share: Share) -> Stage | None:
        each = share.one_by_one()
        if isinstance(stage, Reading):
            names = stage.names._value
            if len(names) < share.shards:
                return None
            own = Tensor(names[share.number :: share.shards].copy(), stage.names.dtype)
            return _rebuilt(stage, names=own)
        if isinstance(stage, _EXPANDING):
            return None if self._has_too_few(stage, share) else self._expanded(stage, each)
        if isinstance(stage, Shuffle | counting.Repeat):
            is_endless = isinstance(stage, counting.Repeat) and stage.count < 0
            return _rebuilt(stage, self.split(stage.source, each if is_endless else share))
        if isinstance(stage, (*_WITHIN_A_SHARD, Batch, Collect)):
            return _rebuilt(stage, self.split(stage.source, each))
        if isinstance(stage, mixing.Concatenate):
            return _rebuilt(stage, *(self.split(source, share) for source in stage.sources))
        if isinstance(stage, mixing.Sample) and stage.is_steady and not stage.stops:
            weights, *choices = stage.sources
            return _rebuilt(stage, weights, *(self.split(source, each) for source in choices))
        return None

    def _has_too_few(self, stage: Stage, share: Share) -> bool:
        """Whether shards would be idle for want of files, which are cheap for all to read."""
        is_cheap = not element_cost.of_stage(stage).may_be_slow
        is_few = 0 < stage.source.cardinality() < share.shards
        return bool(is_few) and is_cheap and self._why_unlike(stage) is None

    def _expanded(self, stage: Stage, share: Share) -> Stage:
        source = self.split(stage.source, share)
        if isinstance(stage, ReadChunks):
            return _rebuilt(stage, source, count=UNKNOWN)
        shard = _rebuilt(stage, source)
        if isinstance(stage, mapping.FlatMap):
            shard.__class__ = mapping.FlatMap  # A subclass may know the length of the whole.
        return shard

    def _indexed(self, stage: sources.Indexed, share: Share) -> Stage:
        shard: Stage = Picked(stage, share)
        if type(stage) is sources.Rows and self._cuts_arrays:
            places = share.place_of(share.passed + np.arange(shard.cardinality()))
            rows = [Tensor(column._value[places], column.dtype) for column in stage.columns]
            shard = sources.Rows(stage.structure, rows)
        shard.site = stage.site
        return shard

    def _why_unlike(self, stage: Stage) -> tuple[str, str] | None:
        """Why the shards might not all see the same elements of a pipeline, and the fix."""
        cost = element_cost.of_stage(stage)
        if cost.has(element_cost.Trait.RUNS_USER_CODE):
            return "a Python callback, which every worker would have to repeat", _MOVE_IT
        if any(map(self._hides_state, stages_in(stage))):
            what = "a dataset with state whose stages are hidden: a very long one, or one"
            return f"{what} that a compiled function gave", "Build it in Python, with fewer stages."
        is_unseeded = any(epochs.seed is None for epochs in held_by(stage, Epochs))
        if not self._is_alone and (is_unseeded or cost.has(element_cost.Trait.COUNTS_PASSES)):
            fix = "Give a shuffle a `seed` and `reshuffle_each_iteration=False`, or move this."
            return "random draws, on which several consumers would not agree", fix
        return None

    def _hides_state(self, stage: Stage) -> bool:
        return isinstance(stage, sources.Indirect) and (
            not self._is_alone or not element_cost.of_stage(stage).may_run_ahead
        )

    def _sifted(self, stage: Stage, share: Share, cause: Stage) -> Stage:
        needs = "needs the places of elements that come from"
        if reason := self._why_unlike(stage):
            raise refusal(f"this stage {needs} {reason[0]}", reason[1], cause.site)
        if _computes(stage):
            what = f"This stage {needs} your functions, so every worker runs those on all of them."
            advice = "Put it before those functions or after `distribute`."
            self.warnings.append((explained(what, advice, site=cause.site), cause))
        sifted = Sifted(_whole(stage), share)
        sifted.site = cause.site
        return sifted


def _computes(stage: Stage) -> bool:
    """Whether it may have a function that does more than make datasets."""
    results = [callback.structure for callback in held_by(stage, Callback)]
    is_hidden = any(isinstance(each, sources.Indirect) for each in stages_in(stage))
    return (
        is_hidden
        or element_cost.of_stage(stage).may_be_slow
        or not all(map(element_cost.has_datasets, results))
    )
