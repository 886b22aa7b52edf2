"""Options, which travel along a pipeline and never change its elements."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

from headrace._src.core.sites import public
from headrace._src.data.methods.recipe import Recipe, dataset_of
from headrace._src.data.options import Options, options_of
from headrace._src.data.parallel.stages import limited
from headrace._src.data.parallel.thread_plan import Limits

if TYPE_CHECKING:
    from headrace._src.data.dataset import Dataset


class Configuring(Recipe):
    @public
    def options(self) -> Options:
        """The options of this dataset and its inputs, merged. They cannot be changed."""
        return options_of(self._stage)._frozen()

    @public
    def with_options(self, options: Options, name: str | None = None) -> Dataset:
        """The same dataset, with what is set in `options` over its own."""
        merged = options_of(self._stage).merge(options)
        stage = copy.copy(limited(self._stage, Limits.of(merged)))
        stage.options = merged
        return dataset_of(stage)
