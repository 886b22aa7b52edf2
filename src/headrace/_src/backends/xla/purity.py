"""Whether a pipeline may run ahead of its consumer without any program being able to tell."""

from __future__ import annotations

from headrace._src.data.iterator_state.catalog import Catalog
from headrace._src.data.iterator_state.writing import dataset_of
from headrace._src.data.parallel.element_cost import Trait, total
from headrace._src.ir import types
from headrace._src.ir.types import role_of
from headrace._src.prims.pipelines import table_of
from headrace._src.runtime.handles import Handle


def effect_of(source: Handle) -> str | None:
    """What a dataset or an iterator does that must keep its place in program order, if anything."""
    table = table_of(source)
    if table.is_interpreted:
        return "is interpreted"
    work = table.work
    if work.has(Trait.UNSEEN):
        is_dataset = role_of(source.dtype) in (types.DATASET, types.BOX)
        inside = Catalog(source if is_dataset else dataset_of(source)).tables.values()
        work = total(each.work for each in inside)
    if work.has(Trait.RUNS_USER_CODE):
        return "runs Python"
    return "prints, or uses a Variable or other shared state" if work.has(Trait.ORDERED) else None
