"""Builds cells from a saved description, which it does not trust.

Every type, table and address comes from the pipeline that is being restored. The description
gives only numbers and strings, which compiled code checks as it checks any data.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from headrace._src.backends.cpu.pipeline_vtable import Table
from headrace._src.core import dtypes, errors, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.sites import explained
from headrace._src.data.engine.dataset_value import FIRST_CELL
from headrace._src.data.iterator_state import version_1
from headrace._src.data.iterator_state.catalog import Catalog
from headrace._src.data.iterator_state.container import Unpacker, damaged
from headrace._src.data.iterator_state.writing import PLAIN_RECORDS, is_plain_box
from headrace._src.data.parallel.worker_queue import Feed
from headrace._src.ir import types
from headrace._src.ir.types import TensorType, contents_of, object_scalar, role_of
from headrace._src.prims.pipelines import HEADER, table_of
from headrace._src.prims.worker_queue import FEED
from headrace._src.runtime import pushback
from headrace._src.runtime.handles import Handle

_DEEPEST = 100


def mismatch(why: str) -> errors.OpError:
    return errors.ShapeError(
        explained(
            f"The saved state belongs to another pipeline: {why}.",
            "Build the dataset just as it was built when the state was saved.",
        )
    )


class StateReader:
    def __init__(self, catalog: Catalog, unpacker: Unpacker) -> None:
        self._catalog, self._unpacker = catalog, unpacker
        self._built: dict[tuple[int, DType], tuple[Handle, int]] = {}
        self._height = 0  # Of the tallest record so far under the one being built.

    def cells(self, saved: Any, table: Table) -> list[np.ndarray]:
        pairs = zip(table.field_names, contents_of(table.state_dtype)[FIRST_CELL:], strict=True)
        if self._unpacker.version == 1:
            return version_1.cells(saved, dict(pairs), self._tensor)
        if saved.keys() != set(table.field_names):
            raise damaged("it does not have the cells that it lists")
        return [self._tensor(saved[name], type_) for name, type_ in pairs]

    def unread(self, saved: Any, table: Table) -> list[pushback.Entry]:
        def chunk(columns: Any) -> pushback.Chunk:
            length = columns[0][1][0]
            pairs = zip(columns, table.element_types, strict=True)
            arrays = [self._tensor(x, row.with_shape((length, *row.dims))) for x, row in pairs]
            return pushback.Chunk(arrays, len(arrays[0]))

        return [_failure(entry) if isinstance(entry, dict) else chunk(entry) for entry in saved]

    def _tensor(self, saved: Any, type_: TensorType) -> np.ndarray:
        dtype_name, dims, content = saved
        shape, dtype = tuple(dims), type_.dtype
        if len(shape) > shapes.MAX_RANK or any(type(dim) is not int or dim < 0 for dim in shape):
            raise damaged("a shape is not valid")
        if dtype_name != dtype.name or not type_.accepts(TensorType(dtype, shape)):
            raise mismatch(f"it holds {dtype_name}{list(shape)} in place of {type_}")
        if not role_of(dtype):
            return self._unpacker.array(content, dtype, shape)
        if isinstance(content, dict) and is_plain_box(dtype):
            return self._boxes(content, dtype, shape)
        if len(content) != math.prod(shape):
            raise damaged("an array does not fill its shape")
        return np.fromiter((self._handle(x, dtype) for x in content), object).reshape(shape)

    def _boxes(self, saved: Any, dtype: DType, shape: tuple[int, ...]) -> np.ndarray:
        (type_,), read = contents_of(dtype), self._unpacker.array
        is_there = read(saved["there"], dtypes.bool_, shape)
        table = read(saved["shapes"], dtypes.int64, (int(is_there.sum()), type_.rank))
        found = [*map(tuple, table.tolist())]
        if (table < 0).any() or not all(type_.accepts(type_.with_shape(x)) for x in set(found)):
            raise damaged("a shape is not valid")
        bounds = [*itertools.accumulate(map(math.prod, found), initial=0)]
        values = read(saved["values"], type_.dtype, (bounds[-1],))
        arrays = (
            values[a:b].reshape(x) for a, b, x in zip(bounds, bounds[1:], found, strict=False)
        )
        boxes = np.full(shape, None, object)
        boxes[is_there] = np.fromiter((Handle(dtype, [array]) for array in arrays), object)
        return boxes

    def _handle(self, saved: Any, dtype: DType) -> Handle | None:
        if saved is None:
            return None
        if isinstance(saved, str):
            handle, found = self._catalog.handles.get(saved, (None, None))
            if found is not dtype:
                raise mismatch(f"this one has no {saved}")
            return handle
        around = self._height
        if (saved, dtype) not in self._built:
            self._height = 0
            handle = self._record(self._unpacker.outline["records"][saved], dtype)
            self._built[saved, dtype] = handle, self._height + 1
        handle, height = self._built[saved, dtype]
        if height > _DEEPEST:
            raise damaged("it is nested too deeply")
        self._height = max(around, height)
        return handle

    def _record(self, saved: Any, dtype: DType) -> Handle:
        role = role_of(dtype)
        if role in PLAIN_RECORDS:
            pairs = zip(saved["fields"], contents_of(dtype), strict=True)
            return Handle(dtype, [self._tensor(*pair) for pair in pairs])
        if role == types.DATASET:
            return self._dataset(saved, dtype)
        if role == types.ITERATOR:
            return self._iterator(saved, dtype)
        if role == FEED:
            return self._feed(saved, dtype)
        raise damaged("it holds a resource")

    def _dataset(self, saved: Any, dtype: DType) -> Handle:
        table = self._catalog.tables[saved["table"]]
        if table.element_types != contents_of(dtype):
            raise damaged("a dataset has elements of the wrong type")
        contents = contents_of(table.box_dtype)
        values = dict(enumerate(table.header())) | dict(table.constants)
        varying = [field for field in range(len(HEADER), len(contents)) if field not in values]
        for field, tensor in zip(varying, saved["fields"], strict=True):
            values[field] = self._tensor(tensor, contents[field])
        return Handle(table.box_dtype, [values[field] for field in range(len(contents))])

    def _iterator(self, saved: Any, dtype: DType) -> Handle:
        dataset = self._handle(saved["dataset"], types.handle(types.DATASET, contents_of(dtype)))
        if dataset is None:
            raise damaged("an iterator has no dataset")
        table = table_of(dataset)
        cells = self.cells(saved["cells"], table)
        fixed = [*table.header(), object_scalar(dataset), object_scalar(None)]
        return Handle(table.state_dtype, [*fixed, *cells])

    def _feed(self, saved: Any, dtype: DType) -> Handle:
        source_type, item = contents_of(dtype)
        source = self._iterator(saved["source"], source_type.dtype)
        plan = table_of(source).plan
        if plan is None or plan.dtype is not dtype:
            raise damaged("a queue has the wrong source")
        ahead = [
            _failure(made) if isinstance(made, dict) else self._handle(made, item.dtype)
            for made in saved["ahead"]
        ]
        if None in ahead:
            raise damaged("a queue has a gap")
        return Feed(source, ahead).handle()


def _failure(saved: Any) -> errors.OpError:
    kind = getattr(errors, saved["error"])
    if not issubclass(kind, errors.OpError):
        raise damaged("an error is of no known class")
    error: errors.OpError = kind(str(saved["message"]))
    return error
