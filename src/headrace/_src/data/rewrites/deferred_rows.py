"""Lets the stages that only move large rows of an array move their positions instead."""

from __future__ import annotations

import copy

from headrace._src.core import dtypes
from headrace._src.core.specs import TensorSpec
from headrace._src.data.engine import element_buffer
from headrace._src.data.engine.computed import Computed, Tensors
from headrace._src.data.engine.stage import Stage
from headrace._src.data.engine.structure import Structure
from headrace._src.data.stages.sources import Range, Rows


class Fetch(Computed):
    """The rows at the positions that its source gives."""

    is_helper = True

    def __init__(self, positions: Stage, rows: Rows) -> None:
        super().__init__(rows.structure, positions)
        self.rows, self.site, self.label = rows, rows.site, rows.label

    def computed(self, tensors: Tensors) -> Tensors:
        return self.rows.at(tensors[0])


def _has_large_rows(stage: Stage) -> bool:
    types = stage.structure.types
    return isinstance(stage, Rows) and any(element_buffer.stored_type(t) is not t for t in types)


def _fetching(stage: Stage) -> Fetch | None:
    if not _has_large_rows(stage):
        return stage if isinstance(stage, Fetch) else None
    assert isinstance(stage, Rows)
    positions = Range(Structure(TensorSpec([], dtypes.int64)), 0, 1, stage.count)
    positions.site, positions.label = stage.site, stage.label
    return Fetch(positions, stage)


def deferred(stage: Stage) -> Stage:
    """A pipeline with the same elements."""
    sources = tuple(map(deferred, stage.sources))
    fetch = _fetching(sources[0]) if stage.only_moves else None
    if fetch is None and sources == stage.sources:
        return stage
    changed = copy.copy(stage)
    if fetch is None:
        changed.sources = sources
        return changed
    changed.sources, changed.structure = fetch.sources, fetch.source.structure
    return Fetch(changed, fetch.rows)
