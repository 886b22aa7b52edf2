"""Keeping elements for later passes: in memory, or in files."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from headrace.core.sites import public
from headrace.data import caching
from headrace.data.methods.recipe import Recipe, dataset_of

if TYPE_CHECKING:
    from headrace.data.dataset import Dataset


class Storing(Recipe):
    @public
    def cache(self, filename: Any = "", name: str | None = None) -> Dataset:
        """Keeps the elements of the first whole pass, in memory or in a file, for later passes."""
        return dataset_of(caching.Cache(self._stage))
