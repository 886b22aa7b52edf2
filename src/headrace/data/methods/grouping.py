"""Putting elements together in batches and windows, and taking them apart."""

from __future__ import annotations

from typing import TYPE_CHECKING

from headrace.core.sites import public
from headrace.data import batching, windows
from headrace.data.methods.recipe import DatasetSpec, Recipe, check_autotuned, dataset_of, positive
from headrace.data.structure import Structure, map_parts
from headrace.tensor.box import TensorLike

if TYPE_CHECKING:
    from headrace.data.dataset import Dataset


class Grouping(Recipe):
    @public
    def batch(
        self,
        batch_size: TensorLike,
        drop_remainder: bool = False,
        num_parallel_calls: TensorLike | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Stacks each `batch_size` elements into one."""
        check_autotuned(num_parallel_calls, "num_parallel_calls", 1)
        size = positive(batch_size, "batch_size")
        return dataset_of(batching.Batch(self._stage, size, bool(drop_remainder)))

    @public
    def window(
        self,
        size: TensorLike,
        shift: TensorLike | None = None,
        stride: TensorLike = 1,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Datasets of `size` elements, `stride` apart, that start every `shift` elements."""
        shift = positive(size if shift is None else shift, "shift")
        counts = positive(size, "size"), shift, positive(stride, "stride")
        structure = Structure(map_parts(DatasetSpec, self.element_spec))
        return dataset_of(windows.Window(structure, self._stage, *counts, bool(drop_remainder)))
