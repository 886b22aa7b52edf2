"""Pickles a dataset: its stages, the IR of their functions, and all that they captured.

Stages hold closures, so they go through cloudpickle into bytes. Arrays and the cells of Variables
are left to the caller's pickler, which keeps them shared with the other objects that it is given,
and may send them out of band.
"""

from __future__ import annotations

import copyreg
import functools
import io
import marshal
import pickle
from collections.abc import Hashable, Sequence
from types import CodeType
from typing import Any

import cloudpickle
import numpy as np

from headrace._src.backends.cpu.pipeline_vtable import Table, table_addressed_by
from headrace._src.core.buffers import on_host
from headrace._src.core.dtypes import DType
from headrace._src.core.sites import explained
from headrace._src.core.version import VERSION
from headrace._src.data.engine.stage import Stage
from headrace._src.data.engine.structure import Structure
from headrace._src.data.methods.recipe import Recipe
from headrace._src.function.tracing import Traced
from headrace._src.ir import types
from headrace._src.ir.nodes import Op, Value
from headrace._src.ir.primitive import Opaque
from headrace._src.ir.types import contents_of, role_of
from headrace._src.prims.markers import WithGradient
from headrace._src.prims.pipelines import HEADER, table_of
from headrace._src.runtime.handles import Handle
from headrace._src.tensor.box import Tensor

_SMALLEST_SHARED_ARRAY = 1024  # In bytes.
# These lose their cached properties, and these attributes, which are made again when needed.
_LEFT_OUT: dict[type, dict[str, Any]] = {
    Recipe: {"_closure": None, "_eager_handle": None},
    Stage: {},
    Traced: {"births": ()},
}
_FACTS_OF_TABLES = ("constants", "work", "plan")


def reduce_dataset(dataset: Recipe) -> tuple[Any, ...]:
    """The value of a dataset's `__reduce__`."""
    file = io.BytesIO()
    pickler = _Pickler(file)
    try:
        pickler.dump(dataset)
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            explained(
                f"This dataset cannot be pickled, because of something that it holds: {error}",
                "Open files, connections and locks inside the generator or the Python callback",
                "that uses them, not outside it.",
            )
        ) from error
    return load_dataset, (VERSION, file.getvalue(), pickler.shared)


def load_dataset(version: str, content: bytes, shared: Sequence[Any]) -> Recipe:
    if version != VERSION:
        raise pickle.UnpicklingError(
            f"This dataset was pickled by Headrace {version}, and this is {VERSION}. "
            "A pickle holds traced code, so only the same version can load it."
        )
    return _Unpickler(content, shared).load()


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes, shared: Sequence[Any]) -> None:
        super().__init__(io.BytesIO(content))
        self._shared = shared

    def persistent_load(self, place: int) -> Any:
        return self._shared[place]


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.shared: list[Any] = []
        self._places: dict[int, int] = {}
        self._handles: dict[Hashable, Handle] = {}

    def _first(self, handle: Handle) -> Handle:
        """Compiled code gives out a new Handle each time that it is asked for the same cells."""
        return self._handles.setdefault(handle.identity, handle)

    def _is_shared(self, item: Any) -> bool:
        if isinstance(item, Handle):
            return role_of(item.dtype) == types.VARIABLE and item.holds_only_data
        if type(item) is not np.ndarray:
            return False
        if not item.dtype.hasobject:
            return item.nbytes >= _SMALLEST_SHARED_ARRAY
        held = item.item() if item.shape == () else None
        return isinstance(held, Handle) and self._first(held) is held and self._is_shared(held)

    def persistent_id(self, item: Any) -> int | None:
        if not self._is_shared(item):
            return None
        item = self._first(item) if isinstance(item, Handle) else item
        if id(item) not in self._places:
            self._places[id(item)] = len(self.shared)
            self.shared.append(item)
        return self._places[id(item)]

    def reducer_override(self, item: Any) -> Any:
        kind = type(item)
        if kind is np.ndarray:
            table = table_addressed_by(item)
            return NotImplemented if table is None else (_address_of, (table,))
        if kind is CodeType:  # cloudpickle would drop its file's name, which errors quote.
            return marshal.loads, (marshal.dumps(item),)
        if kind is Value:  # Its region first, or a long function would be one deep recursion.
            return _from_slots(item, region=item.region)
        if kind is Op and item.primitive is WithGradient:  # No tape can reach into a dataset.
            return _from_slots(item, attrs=item.attrs | {"rule": Opaque(None)})
        if kind is Tensor or (issubclass(kind, Tensor) and item._is_weak):
            return kind, (on_host(item._value), item._dtype)
        if kind is Structure:  # Its hash is of this process.
            return Structure, (item.spec,)
        if kind is Table:
            definition = item.start, item.next, item.element_types, item.field_names
            facts = {name: getattr(item, name) for name in _FACTS_OF_TABLES}
            # The facts come afterwards, as they may lead back to the table.
            return functools.partial(Table, constants={}, work=None, plan=None), definition, facts
        if issubclass(kind, Handle):
            return self._reduce_handle(item)
        for base, blanks in _LEFT_OUT.items():
            if issubclass(kind, base):
                state = {
                    name: value
                    for name, value in vars(item).items()
                    if not isinstance(getattr(kind, name, None), functools.cached_property)
                }
                return copyreg.__newobj__, (kind,), state | blanks  # type: ignore[attr-defined]
        return super().reducer_override(item)

    def _reduce_handle(self, handle: Handle) -> Any:
        if self._first(handle) is not handle:
            return _same, (self._first(handle),)
        role = role_of(handle.dtype)
        if role == types.DATASET:
            handle = handle.seen_as(table_of(handle).box_dtype)
        elif role not in (types.BOX, types.VARIABLE):
            return NotImplemented
        return _new_cells, (handle.dtype, handle.fields())


def _from_slots(item: Any, **first: Any) -> Any:
    names = [name for name in type(item).__slots__ if name not in ("__weakref__", *first)]
    slots = first | {name: getattr(item, name) for name in names}
    return copyreg.__newobj__, (type(item),), (None, slots)  # type: ignore[attr-defined]


def _same(item: Any) -> Any:
    return item


def _address_of(table: Table) -> np.ndarray:
    return table.header()[1]


def _new_cells(dtype: DType, fields: list[np.ndarray]) -> Handle:
    if contents_of(dtype)[: len(HEADER)] == HEADER and isinstance(fields[0].item(), Table):
        fields[: len(HEADER)] = fields[0].item().header()
    return Handle(dtype, fields)
