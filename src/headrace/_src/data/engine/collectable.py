"""Keeps a pipeline that calls the user's Python where the garbage collector can see it.

That Python often refers back to the dataset, as a method of the object that holds it does. The
collector cannot follow a cycle through a NumPy array or a native block. So such a dataset keeps
no array that leads to a table, and makes those anew for each pass.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from headrace._src.backends.cpu.pipeline_vtable import Table, table_addressed_by
from headrace._src.data.parallel.element_cost import Trait
from headrace._src.ir.types import object_scalar
from headrace._src.runtime.handles import Handle


def calls_python(table: object) -> bool:
    return isinstance(table, Table) and table.work.has(Trait.RUNS_USER_CODE)


def _maker(payload: Any) -> Callable[[], Any]:
    if type(payload) is np.ndarray and payload.shape == ():
        item, table = payload[()], table_addressed_by(payload)
        if table is not None and calls_python(table):
            return lambda: table.header()[1]
        if calls_python(item):
            return functools.partial(object_scalar, item)
        fields = item._values if isinstance(item, Handle) else None
        if fields and fields[0].shape == () and calls_python(fields[0][()]):
            return _box_maker(item.dtype, list(map(_maker, fields)))
    return functools.partial(_same, payload)


def _box_maker(dtype: Any, fields: list[Callable[[], Any]]) -> Callable[[], np.ndarray]:
    return lambda: object_scalar(Handle(dtype, [make() for make in fields]))


def _same(payload: Any) -> Any:
    return payload


class Fields(Mapping[int, Any]):
    """The values of some fields of a dataset's box."""

    def __init__(self, payloads: Mapping[int, Any]) -> None:
        self._makers = {field: _maker(payload) for field, payload in payloads.items()}

    def __getitem__(self, field: int) -> Any:
        return self._makers[field]()

    def __iter__(self) -> Iterator[int]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)

    def __reduce__(self) -> Any:
        return dict, (dict(self),)
