"""Options, which travel along a pipeline and never change its elements."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING

from headrace.core.sites import public
from headrace.data.methods.recipe import Recipe, dataset_of
from headrace.data.options import Options
from headrace.data.stage import Stage

if TYPE_CHECKING:
    from headrace.data.dataset import Dataset


class Configuring(Recipe):
    @public
    def options(self) -> Options:
        """The options of this dataset and its inputs, merged. They cannot be changed."""
        return options_of(self._stage)._frozen()

    @public
    def with_options(self, options: Options, name: str | None = None) -> Dataset:
        """The same dataset, with what is set in `options` over its own."""
        stage = copy.copy(self._stage)
        stage.options = options_of(stage).merge(options)
        return dataset_of(stage)


def options_of(stage: Stage) -> Options:
    merged = Options()
    for options in [stage.options] if stage.options else map(options_of, stage.sources):
        merged = merged.merge(options)
    return merged
