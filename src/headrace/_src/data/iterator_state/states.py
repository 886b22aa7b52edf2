"""Saves and restores whole iterators and datasets.

Restoring has two steps, so that a checkpoint can refuse before anything has changed: `prepare_*`
checks a state and builds its values, and the function that it returns puts them in place.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from headrace._src.core.errors import FailedPreconditionError, OpError
from headrace._src.data.engine.dataset_value import FIRST_CELL
from headrace._src.data.iterator_state.catalog import Catalog
from headrace._src.data.iterator_state.container import Packer, Unpacker, damaged
from headrace._src.data.iterator_state.reading import StateReader, mismatch
from headrace._src.data.iterator_state.writing import Writer, dataset_of
from headrace._src.prims.pipelines import HEADER, table_of
from headrace._src.runtime import bridge, pushback
from headrace._src.runtime.handles import Handle
from headrace._src.runtime.structs import Block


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


def save_iterator(iterator: Handle) -> bytes:
    dataset = dataset_of(iterator)
    catalog = Catalog(dataset)
    writer = Writer(catalog)
    cells, waiting, epochs = _alone(
        iterator, lambda: (writer.cells(iterator), writer.unread(iterator), _epochs(catalog))
    )
    outline = {"kind": "iterator", **_pipeline(dataset, catalog), "epochs": epochs}
    outline["unread"] = waiting
    return writer.packer.finish({**outline, "cells": cells, "records": writer.records})


def save_dataset(dataset: Handle) -> bytes:
    return Packer().finish({"kind": "dataset", "epochs": _epochs(Catalog(dataset))})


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


def _prepare_epochs(saved: Any, catalog: Catalog) -> Callable[[], None]:
    if len(saved) != len(catalog.epochs):
        raise mismatch(f"it has {len(saved)} shuffles, and this one {len(catalog.epochs)}")
    values = [(np.array(int(key), np.uint64), np.array(int(n), np.int64)) for key, n in saved]

    def apply() -> None:
        for cells, (key, count) in zip(catalog.epochs, values, strict=True):
            cells.store(0, key)
            cells.store(1, count)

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
        if saved[fact] != own[fact]:
            raise mismatch(f"it has {fact} {saved[fact]}, and this one {own[fact]}")


def prepare_iterator(iterator: Handle, state: Any) -> Callable[[], None]:
    table, dataset = table_of(iterator), dataset_of(iterator)
    catalog = Catalog(dataset)
    with _reading(state, "iterator") as unpacker:
        _require_same(unpacker.outline, _pipeline(dataset, catalog))
        apply_epochs = _prepare_epochs(unpacker.outline["epochs"], catalog)
        reader = StateReader(catalog, unpacker)
        values = reader.cells(unpacker.outline["cells"], table)
        waiting = reader.unread(unpacker.outline["unread"], table)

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
        return _prepare_epochs(unpacker.outline["epochs"], catalog)
