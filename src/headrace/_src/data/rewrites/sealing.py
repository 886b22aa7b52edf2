"""Keeps very long pipelines traceable, such as a `concatenate` for each of a thousand files.

Tracing recurses through the stages, and copies a stage for each reading of it. So a long run of
stages is closed into a dataset of its own, which later stages call. Runs that are alike share code.
"""

from __future__ import annotations

import numpy as np

from headrace._src.core.sites import explained
from headrace._src.data.engine.dataset_value import Closure
from headrace._src.data.engine.stage import Stage
from headrace._src.data.stages.sources import Indirect

MOST_STAGES = 100_000
# Of one run. A stage adds its `nesting`, and the whole must fit in Python's recursion limit.
_DEEPEST = 96
_MOST_TRACED, _LEAST_DEPTH_TO_SEAL = 256, 24


def within_limits(stage: Stage) -> Stage:
    """A stage with the same elements, on which more can be built."""
    depth, traced, total = stage.extent
    if total > MOST_STAGES:
        raise ValueError(
            explained(
                f"A dataset can have {MOST_STAGES} stages, each counted as often as it is read.",
                "Use `flat_map` or `repeat` in place of a Python loop that adds stages.",
            )
        )
    if depth <= _DEEPEST and (traced <= _MOST_TRACED or depth < _LEAST_DEPTH_TO_SEAL):
        return stage
    from headrace._src.data.options import options_of

    handle = Closure(stage).handle()
    if type(handle._value) is np.ndarray:
        _ = handle._value.item().native  # Later, this would recurse through all earlier runs.
    sealed = Indirect(stage.structure, handle)
    sealed.options, sealed.extent = options_of(stage), sealed.extent._replace(total=total)
    return sealed
