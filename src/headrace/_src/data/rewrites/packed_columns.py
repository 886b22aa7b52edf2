"""Lets stages move the many like columns of a table as one tensor.

A stage has code for each tensor of its element, so hundreds of them would take long to compile.
"""

from __future__ import annotations

import copy

from headrace._src.data.engine import element_buffer
from headrace._src.data.engine.computed import Computed, Tensors, flat_structure
from headrace._src.data.engine.stage import Stage
from headrace._src.data.engine.structure import Structure
from headrace._src.data.stages.batching import Batch
from headrace._src.data.stages.shuffling import Shuffle
from headrace._src.ir.types import TensorType, role_of
from headrace._src.tensor import shaping

_LEAST_SAVED = 12  # Packing pays once it leaves this many fewer tensors.
Groups = list[list[int]]  # The places of the tensors that go together.


class Pack(Computed):
    is_helper = True

    def __init__(self, source: Stage, groups: Groups) -> None:
        firsts = [(source.structure.types[group[0]], len(group)) for group in groups]
        types = [x.with_shape((count, *x.dims)) if count > 1 else x for x, count in firsts]
        super().__init__(flat_structure(types), source)
        self.groups, self.site, self.label = groups, source.site, source.label

    def computed(self, tensors: Tensors) -> Tensors:
        members = ([tensors[place] for place in group] for group in self.groups)
        return [shaping.stack(each) if len(each) > 1 else each[0] for each in members]


class Unpack(Computed):
    """Each group lies along `axis`, which follows those of batches."""

    is_helper = True

    def __init__(self, structure: Structure, source: Stage, groups: Groups, axis: int) -> None:
        super().__init__(structure, source)
        self.groups, self.axis, self.site, self.label = groups, axis, source.site, source.label

    def computed(self, tensors: Tensors) -> Tensors:
        by_place = {}
        for group, x in zip(self.groups, tensors, strict=True):
            if len(group) == 1:
                by_place[group[0]] = x
                continue
            rows = shaping.move_axis(x, self.axis, 0)
            by_place |= {place: shaping.row(rows, number) for number, place in enumerate(group)}
        return [by_place[place] for place in range(len(by_place))]


def _groups(structure: Structure) -> Groups | None:
    alike: dict[TensorType, list[int]] = {}
    for place, type_ in enumerate(structure.types):
        alike.setdefault(type_, []).append(place)
    groups: Groups = []
    for type_, places in alike.items():
        is_small = element_buffer.stored_type(type_) is type_ and not role_of(type_.dtype)
        groups += [places] if is_small and len(places) > 1 else [[place] for place in places]
    return groups if len(structure.types) - len(groups) >= _LEAST_SAVED else None


def packed(stage: Stage) -> Stage:
    """A pipeline with the same elements."""
    sources = tuple(map(packed, stage.sources))
    if stage.only_moves or type(stage) is Batch:
        (source,) = sources
        if isinstance(source, Unpack):
            return _around(stage, source.source, source.groups, source.axis)
        if isinstance(stage, Batch | Shuffle) and (groups := _groups(source.structure)):
            return _around(stage, Pack(source, groups), groups, 0)
    if sources == stage.sources:
        return stage
    changed = copy.copy(stage)
    changed.sources = sources
    return changed


def _around(stage: Stage, narrow: Stage, groups: Groups, axis: int) -> Stage:
    changed: Stage
    if isinstance(stage, Batch):
        changed, axis = Batch(narrow, stage.size, stage.drop_remainder), axis + 1
        changed.site, changed.label = stage.site, stage.label
    else:
        changed = copy.copy(stage)
        changed.sources, changed.structure = (narrow,), narrow.structure
    return Unpack(stage.structure, changed, groups, axis)
