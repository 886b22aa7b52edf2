"""The state of the process's random streams, as plain numbers."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from headrace._src.runtime.handles import Handle
from headrace._src.tensor import random_keys
from headrace._src.tensor.variable import Variable

CELL = random_keys._CELL
_generators: weakref.WeakSet[Handle] = weakref.WeakSet()


def note_generator(state: Variable) -> None:
    """Says that a Variable decides random draws, so a pipeline that uses it must save it."""
    if type(held := state._own_handle._value) is np.ndarray:
        _generators.add(held.item())


def generators_among(handles: Iterable[Handle]) -> list[Handle]:
    known = {handle.identity for handle in _generators.copy()}
    return [handle for handle in handles if handle.identity in known]


def global_seed() -> int:
    """The key that `set_seed` last made of its seed, or 0."""
    return int(random_keys._global_seed._value[()].load(0))


def _cells(seeds: Sequence[int]) -> list[Handle]:
    cells = [random_keys._global_stream.position, random_keys._global_seed, random_keys._generation]
    for seed in seeds:
        stream = random_keys._op_streams.setdefault(seed, random_keys._OpStream(seed))
        cells += [stream.position, stream.seen_generation]
    return [cell._value[()] for cell in cells]


def all_cells() -> list[Handle]:
    return _cells(list(random_keys._op_streams))


def saved() -> dict[str, list[int]]:
    seeds = [int(seed) for seed in random_keys._op_streams]
    return {"seeds": seeds, "cells": [int(cell.load(0)) for cell in _cells(seeds)]}


def prepare(state: dict[str, list[int]]) -> Callable[[], None]:
    """Checks what `saved` gave, and returns the step that restores it."""
    cells = _cells([int(seed) for seed in state["seeds"]])
    pairs = list(zip(cells, np.array(state["cells"], np.uint64), strict=True))

    def restore() -> None:
        for stream in random_keys._op_streams.values():  # Any that the state lacks starts again.
            stream.seen_generation._value[()].store(0, np.array(0, np.uint64))
        for cell, value in pairs:
            cell.store(0, np.array(value))

    return restore
