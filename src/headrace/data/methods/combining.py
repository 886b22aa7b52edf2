"""One dataset out of several."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from headrace.core.sites import public
from headrace.data import counting
from headrace.data.methods.recipe import Recipe, dataset_of
from headrace.data.structure import Structure, map_parts, parts_of

if TYPE_CHECKING:
    from headrace.data.dataset import Dataset


class Combining(Recipe):
    @staticmethod
    @public
    def zip(*args: Any, datasets: Any = None, name: str | None = None) -> Dataset:
        """Pairs up the elements of a structure of datasets, until one of them ends."""
        nest = datasets if datasets is not None else args[0] if len(args) == 1 else args
        parts = parts_of(nest)
        if isinstance(nest, list) or not parts or not all(isinstance(p, Recipe) for p in parts):
            raise TypeError("`Dataset.zip` takes datasets, or a tuple or dict of them.")
        structure = Structure(map_parts(lambda part: part.element_spec, nest))
        return dataset_of(counting.Zip(structure, [part._stage for part in parts]))
