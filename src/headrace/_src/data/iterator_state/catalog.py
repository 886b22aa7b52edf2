"""What a dataset holds from the moment it is built, under names that another process finds too."""

from __future__ import annotations

import collections
from collections.abc import Hashable
from typing import Any

from headrace._src.backends.cpu.pipeline_vtable import Table
from headrace._src.core.dtypes import DType
from headrace._src.data.stages.shuffling import EPOCHS
from headrace._src.ir import types
from headrace._src.ir.types import contents_of, role_of
from headrace._src.prims.pipelines import table_of
from headrace._src.runtime.handles import Handle
from headrace._src.tensor import random_state


class Catalog:
    """The tables and handles that a dataset captures, at any depth. A state only names them."""

    def __init__(self, dataset: Handle) -> None:
        self.tables: dict[str, Table] = {}
        self.handles: dict[str, tuple[Handle, DType]] = {}
        self.epochs: list[Handle] = []
        self.random_cells: list[Handle] = []  # Those of the streams that its functions draw from.
        self._names: dict[Hashable, str] = {}
        self._counts: collections.Counter[str] = collections.Counter()
        self._visit(dataset, types.handle(types.DATASET, table_of(dataset).element_types))
        self.generators = random_state.generators_among(x for x, _ in self.handles.values())

    def name_of(self, item: Table | Handle) -> str | None:
        return self._names.get(item if isinstance(item, Table) else item.address)

    def _new_name(self, key: Hashable, kind: str) -> str:
        self._counts[kind] += 1
        name = self._names[key] = f"{kind}#{self._counts[kind]}"
        return name

    def _visit(self, item: Any, dtype: DType) -> None:
        if not isinstance(item, Table | Handle) or self.name_of(item):
            return
        if isinstance(item, Table):
            self.tables[self._new_name(item, item.name)] = item
            return
        self.handles[self._new_name(item.address, dtype.name)] = item, dtype
        if dtype is EPOCHS:
            self.epochs.append(item)
        elif role_of(dtype) in (types.DATASET, types.BOX):
            table = table_of(item) if role_of(dtype) == types.DATASET else None
            dtype = table.box_dtype if table else dtype
            box = item.seen_as(dtype)
            for field, type_ in enumerate(contents_of(dtype)):
                for inner in box.load(field).flat if role_of(type_.dtype) else ():
                    self._visit(inner, type_.dtype)
                    # A Variable may have the same dtype, but it is among the constants.
                    if type_.dtype is random_state.CELL and table and field not in table.constants:
                        self.random_cells.append(inner)
