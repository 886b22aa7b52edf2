"""Whether a pipeline may run ahead of its consumer without any program being able to tell."""

from __future__ import annotations

import weakref

from headrace.data.saving.catalog import Catalog
from headrace.data.saving.writing import dataset_of
from headrace.data.shuffling import EPOCHS
from headrace.ir import types
from headrace.ir.nodes import Region
from headrace.ir.types import contents_of, object_scalar, role_of
from headrace.native.tables import Table
from headrace.prims.control import Call, HostCall, PyFunction
from headrace.prims.pipelines import HEADER, table_of
from headrace.runtime.handles import Handle
from headrace.tensor import random_keys

# Their host calls only compute, or read the files that the pipeline was given.
_HARMLESS = ("headrace.data.", "headrace.formats.", "headrace.ops.text.", "headrace.staging.")
_known: weakref.WeakKeyDictionary[Table, str | None] = weakref.WeakKeyDictionary()


def effect_of(iterator: Handle) -> str | None:
    """What its pipeline does that must keep its place in the program's order, if anything."""
    table = table_of(iterator)
    return _known[table] if table in _known else effect_of_dataset(dataset_of(iterator))


def effect_of_dataset(dataset: Handle) -> str | None:
    table = table_of(dataset)
    effect = _find_effect(Catalog(dataset))
    captures = list(enumerate(contents_of(table.box_dtype)))[len(HEADER) :]
    if all(field in table.constants or not role_of(type_.dtype) for field, type_ in captures):
        _known[table] = effect  # Every dataset of this table holds the same objects.
    return effect


def _find_effect(catalog: Catalog) -> str | None:
    for handle, dtype in catalog.handles.values():
        is_own = dtype is EPOCHS or random_keys.is_stream(object_scalar(handle))
        if role_of(dtype) == types.ITERATOR:
            return "advances another iterator"
        if role_of(dtype) == types.VARIABLE and not is_own:
            return "uses a Variable or a table"
    for table in catalog.tables.values():
        if table.is_interpreted:
            return "is interpreted"
        if _runs_python(table.next, set()):
            return "prints or runs Python"
    return None


def _runs_python(region: Region, seen: set[Region]) -> bool:
    seen.add(region)
    for op in region.walk():
        if op.primitive in (HostCall, PyFunction):
            module = getattr(op.attrs["function"].item, "__module__", None) or ""
            if not module.startswith(_HARMLESS) or "generat" in module:
                return True
        elif op.primitive is Call and op.attrs["callee"] not in seen:
            if _runs_python(op.attrs["callee"], seen):
                return True
    return False
