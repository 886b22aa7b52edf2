"""Saves and restores whole iterators and datasets.

Restoring has two steps, so that a checkpoint can refuse before anything has changed: `prepare_*`
checks a state and builds its values, and the function that it returns puts them in place.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from headrace._src.core.collector import collecting_rarely
from headrace._src.core.errors import FailedPreconditionError, OpError
from headrace._src.data.engine.dataset_value import FIRST_CELL
from headrace._src.data.iterator_state import version_1
from headrace._src.data.iterator_state.catalog import Catalog
from headrace._src.data.iterator_state.container import Packer, Unpacker, damaged
from headrace._src.data.iterator_state.reading import StateReader, mismatch
from headrace._src.data.iterator_state.writing import Writer, dataset_of
from headrace._src.prims.pipelines import HEADER, table_of
from headrace._src.runtime import bridge, pushback
from headrace._src.runtime.handles import Handle
from headrace._src.runtime.structs import Block
from headrace._src.tensor import random_state


def _alone(iterator: Handle, action: Callable[[], Any]) -> Any:
    """Runs `action` between two elements."""
    pins = bridge.word(iterator.address, Block, "pins")

    def checked() -> Any:
        if pins.value > 1:
            raise FailedPreconditionError(
                "An iterator cannot be saved or restored from inside itself."
            )
        return action()

    return iterator.atomically(checked)


def _pipeline(dataset: Handle, catalog: Catalog) -> dict[str, Any]:
    """What tells one pipeline from another, whatever its seeds and threads."""
    table = table_of(dataset)
    return {
        "stages": {name: sorted(each.field_names) for name, each in catalog.tables.items()},
        "elements": [str(type_) for type_ in table.element_types],
        "length": int(dataset.seen_as(table.box_dtype).load(len(HEADER))),
    }


def _epochs(catalog: Catalog) -> list[list[int]]:
    return [[int(cells.load(0)), int(cells.load(1))] for cells in catalog.epochs]


def _randomness(catalog: Catalog) -> dict[str, Any]:
    """A checkpoint that holds a pipeline is that of a run, whose later draws it must decide."""
    own = [int(cell.load(0)) for cell in catalog.random_cells]
    generators = [cell.load(0).tolist() for cell in catalog.generators]
    return {"random": random_state.saved() | {"own": own, "generators": generators}}


def _prepare_randomness(outline: dict[str, Any], catalog: Catalog) -> Callable[[], None]:
    if "random" not in outline:
        return lambda: None
    restore, own = random_state.prepare(outline["random"]), outline["random"]["own"]
    values = np.array(own if len(own) == len(catalog.random_cells) else [], np.uint64)
    saved, held = outline["random"].get("generators", []), [x.load(0) for x in catalog.generators]
    fits = list(map(np.shape, saved)) == list(map(np.shape, held))  # An older state has none.
    states = [np.array(x, old.dtype) for x, old in zip(saved, held, strict=True)] if fits else []

    def apply() -> None:
        for cell, state in zip(catalog.generators, states, strict=False):
            cell.store(0, state)
        for cell, value in zip(catalog.random_cells, values, strict=False):
            cell.store(0, np.array(value))
        restore()

    return apply


@collecting_rarely()
def save_iterator(iterator: Handle, for_checkpoint: bool) -> bytes:
    dataset = dataset_of(iterator)
    catalog = Catalog(dataset)
    writer = Writer(catalog)
    cells, waiting, epochs = _alone(
        iterator, lambda: (writer.cells(iterator), writer.unread(iterator), _epochs(catalog))
    )
    outline = {"kind": "iterator", **_pipeline(dataset, catalog), "epochs": epochs}
    outline |= {"unread": waiting, **(_randomness(catalog) if for_checkpoint else {})}
    return writer.packer.finish({**outline, "cells": cells, "records": writer.records})


def save_dataset(dataset: Handle) -> bytes:
    catalog = Catalog(dataset)
    return Packer().finish({"kind": "dataset", "epochs": _epochs(catalog), **_randomness(catalog)})


@contextlib.contextmanager
def _reading(state: Any, kind: str) -> Iterator[Unpacker]:
    if not isinstance(state, bytes | bytearray | memoryview):
        raise TypeError(f"A state is the bytes from `get_state`, not a {type(state).__name__}.")
    try:
        unpacker = Unpacker(bytes(state))
        if unpacker.outline["kind"] != kind:
            raise mismatch(f"it was not saved from this kind of object, the {kind}")
        yield unpacker
    except OpError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise damaged("its outline is not valid") from None


def _prepare_epochs(outline: dict[str, Any], catalog: Catalog) -> Callable[[], None]:
    saved, apply_randomness = outline["epochs"], _prepare_randomness(outline, catalog)
    if len(saved) != len(catalog.epochs):
        raise mismatch(f"it has {len(saved)} shuffles, and this one {len(catalog.epochs)}")
    values = [(np.array(int(key), np.uint64), np.array(int(n), np.int64)) for key, n in saved]

    def apply() -> None:
        for cells, (key, count) in zip(catalog.epochs, values, strict=True):
            cells.store(0, key)
            cells.store(1, count)
        apply_randomness()

    return apply


def _require_same(saved: Any, own: dict[str, Any]) -> None:
    if saved["stages"] != own["stages"]:
        theirs, ours = (
            {field for fields in each["stages"].values() for field in fields}
            for each in (saved, own)
        )
        differing = min(theirs ^ ours, key=lambda name: (len(name), name), default="a stage")
        raise mismatch(f"only one of them has {differing}")
    for fact in ("elements", "length"):
        is_open = fact == "length" and max(saved[fact], own[fact]) < 0  # Unknown, or endless.
        if saved[fact] != own[fact] and not is_open:
            raise mismatch(f"it has {fact} {saved[fact]}, and this one {own[fact]}")


@collecting_rarely()
def prepare_iterator(iterator: Handle, state: Any) -> Callable[[], None]:
    table, dataset = table_of(iterator), dataset_of(iterator)
    catalog = Catalog(dataset)
    with _reading(state, "iterator") as unpacker:
        own = _pipeline(dataset, catalog)
        for stages in (unpacker.outline["stages"], own["stages"]) if unpacker.version == 1 else ():
            stages.update({name: version_1.comparable(cells) for name, cells in stages.items()})
        _require_same(unpacker.outline, own)
        apply_epochs = _prepare_epochs(unpacker.outline, catalog)
        reader = StateReader(catalog, unpacker)
        values = reader.cells(unpacker.outline["cells"], table)
        waiting = reader.unread(unpacker.outline["unread"], table)

    @collecting_rarely()
    def apply() -> None:
        record = iterator.seen_as(table.state_dtype)
        for field, value in enumerate(values, FIRST_CELL):
            record.store(field, value)
        pushback.replace(iterator, table.element_types, waiting)
        apply_epochs()

    def apply_all() -> None:
        try:
            apply()
        except BaseException:  # An interrupt must not leave half of each state.
            apply()
            raise

    return lambda: _alone(iterator, apply_all)


def prepare_dataset(dataset: Handle, state: Any) -> Callable[[], None]:
    catalog = Catalog(dataset)
    with _reading(state, "dataset") as unpacker:
        return _prepare_epochs(unpacker.outline, catalog)
