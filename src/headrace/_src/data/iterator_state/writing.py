"""Describes an iterator's cells, and all that they lead to, as plain data."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from headrace._src.backends.cpu.pipeline_vtable import Table
from headrace._src.core import dtypes, errors
from headrace._src.core.dtypes import DType
from headrace._src.core.sites import explained
from headrace._src.data.engine.dataset_value import FIRST_CELL
from headrace._src.data.iterator_state.catalog import Catalog
from headrace._src.data.iterator_state.container import Packer
from headrace._src.data.parallel.worker_queue import Feed
from headrace._src.ir import types
from headrace._src.ir.types import TensorType, contents_of, role_of
from headrace._src.prims.pipelines import HEADER, table_of
from headrace._src.prims.worker_queue import FEED
from headrace._src.runtime import pushback
from headrace._src.runtime.handles import Handle

PLAIN_RECORDS = (types.BOX, types.CELLS, types.VARIABLE)
_MANY_BOXES = 256  # So many are saved together, and not as a record each.


def is_plain_box(dtype: DType) -> bool:
    """Whether it holds one tensor of numbers or strings, whose rank is known."""
    if role_of(dtype) != types.BOX or len(contents_of(dtype)) != 1:
        return False
    (type_,) = contents_of(dtype)
    return type_.shape is not None and not role_of(type_.dtype)


def _from_python() -> errors.OpError:
    return errors.FailedPreconditionError(
        explained(
            "This iterator cannot be saved: it reads from Python, through `from_generator`.",
            "Python cannot save a generator's place. Count the elements used and `skip` them on",
            "resuming, or map `tf.numpy_function` over a `Dataset.range`.",
        )
    )


class Writer:
    """A handle becomes None, its name in the catalog, or a place in `records`."""

    def __init__(self, catalog: Catalog) -> None:
        for table in catalog.tables.values():
            if any(x.dtype is types.PYTHON for x in contents_of(table.state_dtype)[FIRST_CELL:]):
                raise _from_python()
        self.packer = Packer()
        self.records: list[dict[str, Any]] = []
        self._catalog = catalog
        self._places: dict[Hashable, int] = {}
        self._seen: list[Handle] = []  # Kept alive, so that no address is used twice.

    def cells(self, iterator: Handle) -> dict[str, Any]:
        table = table_of(iterator)
        record, contents = iterator.seen_as(table.state_dtype), contents_of(table.state_dtype)
        return {
            name: self._tensor(record.load(field), contents[field].dtype)
            for field, name in enumerate(table.field_names, FIRST_CELL)
        }

    def unread(self, iterator: Handle) -> list[Any]:
        """The elements that were made for a device and not used."""

        def columns(chunk: pushback.Chunk) -> list[Any]:
            pairs = zip(chunk.columns, table_of(iterator).element_types, strict=True)
            return [self._tensor(x[chunk.start : chunk.stop], type_.dtype) for x, type_ in pairs]

        return [
            _failure(entry) if isinstance(entry, BaseException) else columns(entry)
            for entry in pushback.entries_of(iterator)
        ]

    def _tensor(self, array: np.ndarray, dtype: DType) -> list[Any]:
        if is_plain_box(dtype) and array.size >= _MANY_BOXES:
            return [dtype.name, array.shape, self._boxes(array, contents_of(dtype)[0])]
        if role_of(dtype):
            return [dtype.name, array.shape, [self._handle(item, dtype) for item in array.flat]]
        return [dtype.name, array.shape, self.packer.add(array, dtype)]

    def _boxes(self, boxes: np.ndarray, type_: TensorType) -> dict[str, int]:
        """Which of them are there, their shapes, and all their elements in one vector."""
        is_there = np.fromiter((box is not None for box in boxes.flat), bool)
        arrays = [box.load(0) for box in boxes.ravel()[is_there]]
        shapes = np.array([array.shape for array in arrays], np.int64)
        values = np.concatenate([np.empty(0, type_.dtype.numpy), *arrays], None)
        return {
            "there": self.packer.add(is_there, dtypes.bool_),
            "shapes": self.packer.add(shapes, dtypes.int64),
            "values": self.packer.add(values, type_.dtype),
        }

    def _handle(self, item: Any, dtype: DType) -> int | str | None:
        if dtype is types.PYTHON:
            raise _from_python()
        if item is None:
            return None
        if name := self._catalog.name_of(item):
            return name
        if item.address not in self._places:
            record = self._record(item, dtype)
            if record is None:
                return None
            self._seen.append(item)
            self._places[item.address] = len(self.records)
            self.records.append(record)
        return self._places[item.address]

    def _record(self, item: Handle, dtype: DType) -> dict[str, Any] | None:
        role = role_of(dtype)
        if role in PLAIN_RECORDS:
            contents = enumerate(contents_of(dtype))
            return {"fields": [self._tensor(item.load(f), type_.dtype) for f, type_ in contents]}
        if role == types.DATASET:
            return self._dataset(item)
        if role == types.ITERATOR:
            return self._iterator(item)
        if role == FEED:
            return self._feed(Feed.behind(item))
        return None  # A resource, which its stage opens again from its other cells.

    def _table_name(self, table: Table) -> str:
        name = self._catalog.name_of(table)
        if name is None:
            raise errors.FailedPreconditionError(
                explained(
                    "This iterator cannot be saved: it is reading a dataset that Python or a",
                    "Variable handed to it. Build that dataset inside the pipeline's function.",
                )
            )
        return name

    def _dataset(self, item: Handle) -> dict[str, Any]:
        table = table_of(item)
        box, contents = item.seen_as(table.box_dtype), contents_of(table.box_dtype)
        name = self._table_name(table)
        varying = [f for f in range(len(HEADER), len(contents)) if f not in table.constants]
        fields = [self._tensor(box.load(field), contents[field].dtype) for field in varying]
        return {"table": name, "fields": fields}

    def _iterator(self, item: Handle) -> dict[str, Any]:
        dtype = types.handle(types.DATASET, table_of(item).element_types)
        return {"cells": self.cells(item), "dataset": self._handle(dataset_of(item), dtype)}

    def _feed(self, feed: Feed) -> dict[str, Any]:
        feed.settle()
        ahead = [
            _failure(made)
            if isinstance(made, BaseException)
            else self._handle(made, feed.item_dtype)
            for made in feed.made_ahead()
        ]
        return {"source": self._iterator(feed.source), "ahead": ahead}


def _failure(error: BaseException) -> dict[str, str]:
    known = [kind for kind in type(error).__mro__ if getattr(errors, kind.__name__, None) is kind]
    is_known = isinstance(error, errors.OpError)
    kind = known[0] if is_known else errors.UnknownError
    return {"error": kind.__name__, "message": str(error) if is_known else repr(error)}


def dataset_of(iterator: Handle) -> Handle:
    dataset: Handle = iterator.seen_as(table_of(iterator).state_dtype).load(len(HEADER)).item()
    return dataset
