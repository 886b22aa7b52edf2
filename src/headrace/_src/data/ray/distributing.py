"""`distribute`."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from headrace._src.core.sites import explained, public
from headrace._src.data.dataset import Dataset
from headrace._src.data.engine.stage import Stage
from headrace._src.data.methods.recipe import require_dataset
from headrace._src.data.options import options_of
from headrace._src.data.ray import contents
from headrace._src.data.ray.job import Job, Settings
from headrace._src.data.ray.receiving import Distributed
from headrace._src.data.ray.splitting import SplitWarning, require_splittable
from headrace._src.data.stages.sifting import AssertCardinality
from headrace._src.ir.types import role_of
from headrace._src.tensor.trace import suspended

# An actor that Ray restarted, retried or ran out of order would not be at its shard's place.
_OWN_OPTIONS = ("max_restarts", "max_task_retries", "max_concurrency", "lifetime", "name")


def _whole_number(value: Any, name: str, lowest: int) -> int:
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise TypeError(explained(f"`{name}` must be a Python int, not {value!r}."))
    if int(value) < lowest:
        raise ValueError(explained(f"`{name}` must be at least {lowest}, and is {value}."))
    return int(value)


@public
def distribute(
    workers: int = 1,
    *,
    shards: int | None = None,
    num_consumers: int = 1,
    consumer_index: int | None = None,
    address: str | None = None,
    actor_options: Mapping[str, Any] | None = None,
) -> Callable[[Dataset], Dataset]:
    """For `Dataset.apply`: runs the pipeline before it on `workers` Ray actors.

    The pipeline is split into `shards`, one for each worker unless more are asked for, which take
    turns to give an element. Each of `num_consumers` trainers gets a disjoint share, by its
    `consumer_index`. The cluster is that at `address` or `RAY_ADDRESS`, or else a new local one.
    `actor_options` are Ray's, such as `num_cpus` or `resources`.
    """
    workers = _whole_number(workers, "workers", 1)
    shards = _whole_number(workers if shards is None else shards, "shards", workers)
    consumers = _whole_number(num_consumers, "num_consumers", 1)
    if consumer_index is None and consumers > 1:
        raise ValueError(explained("With `num_consumers`, give each its own `consumer_index`."))
    index = _whole_number(consumer_index or 0, "consumer_index", 0)
    if index >= consumers:
        raise ValueError(explained(f"`consumer_index` must be below {consumers}, and is {index}."))
    if not isinstance(address, str | None):
        raise TypeError(explained(f"`address` must be a string, not {address!r}."))
    options = dict(actor_options or {})
    for name in options.keys() & _OWN_OPTIONS:
        raise ValueError(explained(f"`actor_options` cannot set `{name}`: workers depend on it."))
    settings = Settings(workers, shards, consumers, index, address, options)

    @public
    def distributed(dataset: Dataset) -> Dataset:
        with suspended():
            return Dataset(_distributed(require_dataset(dataset, "`dataset`"), settings))

    return distributed


def _distributed(dataset: Dataset, settings: Settings) -> Stage:
    whole = dataset._stage
    for stage in contents.stages_in(whole):
        if isinstance(stage, Distributed):
            raise contents.refusal("it is already distributed", "Distribute it once.", stage.site)
    if any(role_of(type_.dtype) for type_ in whole.structure.types):
        why = "its elements hold datasets, which cannot leave their worker"
        raise contents.refusal(why, "Flatten them first, with `flat_map`.", whole.site)
    require_splittable(whole)
    contents.require_portable(whole)
    job = Job(dataset, settings)
    splitter = job.splitter(cuts_arrays=False)
    stage = Distributed(job, [job.shard(shard, splitter) for shard in range(settings.shards)])
    for text, cause in dict(splitter.warnings).items():
        warnings.warn_explicit(text, SplitWarning, cause.site.file, cause.site.line)
    stage.options = options_of(whole)
    if isinstance(whole, AssertCardinality) and settings.num_consumers == 1:
        stage = AssertCardinality(stage, whole.count)
        stage.site = whole.site
    return stage
