"""Lets stages move the many like columns of a table as one tensor.

A stage that looks at the columns parts and joins them inside its own branch, so that no branch,
loop or buffer holds them one by one.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from headrace._src.control import regions
from headrace._src.data.engine import element_buffer
from headrace._src.data.engine.columns import room
from headrace._src.data.engine.computed import Tensors
from headrace._src.data.engine.packing import Pack, Packing, Unpack
from headrace._src.data.engine.stage import Stage, argument
from headrace._src.data.engine.structure import Structure
from headrace._src.data.engine.user_function import Callback
from headrace._src.data.stages.batching import Batch
from headrace._src.data.stages.caching import Cache
from headrace._src.data.stages.mapping import Filter, Map
from headrace._src.data.stages.shuffling import Shuffle
from headrace._src.data.stages.sifting import IgnoreErrors, TakeWhile
from headrace._src.data.stages.sources import Rows
from headrace._src.function.arguments import Arguments
from headrace._src.ir import types
from headrace._src.ir.types import INDEX
from headrace._src.runtime.handles import Handle
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, staged

_LEAST_SAVED = 12  # For a batch or a shuffle, packing pays once it leaves this many fewer tensors.


class _Batched(Unpack):
    """It ends a run of stages that only move what a batch or a shuffle has packed.

    A later shuffle keeps that packing in its buffer, and so in saved states.
    """


class _PackedRows(Rows):
    """Reads each group of columns in a loop. They stay where they are."""

    saved_as = "Rows"

    def __init__(self, rows: Rows, packing: Packing) -> None:
        vars(self).update(vars(rows), structure=packing.structure(rows.structure.types))
        self.groups = packing.groups

    def at(self, position: Tensor) -> Tensors:
        return [
            self._gathered(group, position)
            if group[1:]
            else shaping.row(self._column(group[0]), position)
            for group in self.groups
        ]

    def _gathered(self, group: list[int], position: Tensor) -> Tensor:
        first = self.columns[group[0]]._type
        column_type = first.with_shape((None, *first.dims[1:]))
        dtype = types.handle(types.BOX, [column_type])
        handles = (Handle(dtype, [self.columns[place]._value]) for place in group)
        boxes = argument(Tensor(np.fromiter(handles, object), dtype), [len(group)])

        def put(place: Tensor, cells: Tensor) -> list[Tensor]:
            column = element_buffer.restored(shaping.row(boxes, place), column_type)
            return [place + 1, shaping.with_row(cells, place, shaping.row(column, position))]

        start = [shaping.dim_tensor(0), room([len(group), *first.dims[1:]], first.dtype)]
        kinds = [INDEX, start[1]._type]
        return regions.repeat(lambda place, _: place < len(group), put, start, kinds)[1]


class _Adapted(Callback):
    """A user's function that is called in another way."""

    _call: Any

    def __init__(
        self, function: Callback, structure: Structure, call: Callable[[Tensors, Tensors], Tensors]
    ) -> None:
        vars(self).update(vars(function), structure=structure, _call=call)

    def apply(self, drawn: Tensors, tensors: Tensors) -> list[Tensor]:
        return list(self._call(drawn, tensors))


def _changed(stage: Stage, *sources: Stage, **changes: Any) -> Stage:
    if sources == stage.sources and not changes:
        return stage
    changed = copy.copy(stage)
    vars(changed).update(changes, sources=sources)
    return changed


def packed(stage: Stage) -> Stage:
    """A pipeline with the same elements."""
    sources = tuple(map(packed, stage.sources))
    if type(stage) is Rows and (packing := Packing.of(stage.structure)):
        is_eager = all(type(column._value) is np.ndarray for column in stage.columns)
        return Unpack(stage.structure, _PackedRows(stage, packing), packing) if is_eager else stage
    if len(sources) != 1:
        return _changed(stage, *sources)
    (source,) = sources
    if type(stage) is Pack:
        return _narrowed(source, stage.packing)
    if type(stage) is Map:
        return _mapping(stage, source)
    kind, packing = Unpack, None
    if type(stage) is Batch or isinstance(stage, Shuffle):
        kind, packing = _Batched, Packing.of(source.structure, _LEAST_SAVED)
        if isinstance(source, _Batched):
            packing = source.packing
        elif isinstance(stage, Shuffle) and (in_boxes := Packing.with_boxes(source.structure)):
            kind, packing = Unpack, in_boxes
    elif isinstance(stage, Cache):
        packing = stage.packing
    elif stage.only_moves and isinstance(source, Unpack):
        kind, packing = type(source), source.packing
    elif stage.only_moves or type(stage) in (Filter, TakeWhile, IgnoreErrors):
        is_packed = isinstance(source, Unpack) and source.packing.is_wide
        packing = cast(Unpack, source).packing if is_packed else Packing.of(source.structure)
    if packing is None:
        return _changed(stage, source)
    return kind(stage.structure, *_moving(stage, _narrowed(source, packing), packing))


def _narrowed(source: Stage, packing: Packing) -> Stage:
    """A stage that gives the elements of `source`, packed."""
    if isinstance(source, Unpack) and source.packing == packing:
        return source.source
    if type(source) is not Map or not packing.is_wide:
        return Pack(source, packing)
    function, structure = source.function, packing.structure(source.structure.types)
    packs = _Adapted(function, structure, lambda *given: packing.pack(function.apply(*given)))
    return _changed(source, *source.sources, function=packs, structure=structure)


def _unpacking(function: Callback, packing: Packing) -> Callback:
    def call(drawn: Tensors, tensors: Tensors) -> Tensors:
        return function.apply(drawn, packing.unpack(tensors))

    return _Adapted(function, function.structure, call)


def _moving(stage: Stage, narrow: Stage, packing: Packing) -> tuple[Stage, Packing]:
    """A stage that gives elements of its source, or batches of them, on packed ones."""
    if isinstance(stage, Batch):
        batch = Batch(narrow, stage.size, stage.drop_remainder)
        batch.site, batch.label = stage.site, stage.label
        return batch, packing._replace(axis=packing.axis + 1)
    changes: dict[str, Any] = {"structure": narrow.structure}
    if isinstance(stage, Filter | TakeWhile):
        changes["function"] = _unpacking(stage.function, packing)
    return _changed(stage, narrow, **changes), packing


def _mapping(stage: Map, source: Stage) -> Stage:
    changed = _changed(stage, source)
    if isinstance(source, Unpack) and source.packing.is_wide:
        narrow, packing = source.source, source.packing
        if places := _new_places(stage.function):
            same = _Adapted(stage.function, narrow.structure, lambda drawn, tensors: tensors)
            changed = _changed(stage, narrow, function=same, structure=narrow.structure)
            groups = [[places[old] for old in group] for group in packing.groups]
            return Unpack(stage.structure, changed, packing._replace(groups=groups))
        changed = _changed(stage, narrow, function=_unpacking(stage.function, packing))
    given = Packing.of(stage.structure)
    return Unpack(stage.structure, _narrowed(changed, given), given) if given else changed


def _new_places(function: Callback) -> list[int] | None:
    """Where each tensor goes, if the function does nothing but name or order them."""
    if isinstance(function, _Adapted):
        return None
    traced = function.traced
    stand_ins = [*map(staged, traced.function.parameters)]
    if traced.function.ops or traced.captures:
        return None
    outputs = traced.results.build([*map(staged, traced.function.results)], Arguments(stand_ins))
    places = {output._value: place for place, output in enumerate(outputs)}
    is_permutation = len(outputs) == len(places) == len(stand_ins)
    return [places[x._value] for x in stand_ins] if is_permutation else None
