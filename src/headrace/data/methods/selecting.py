"""Which elements come, how often, and in what order."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from headrace.core import dtypes
from headrace.core.sites import public
from headrace.data import counting, mapping, shuffling
from headrace.data.callback import Callback
from headrace.data.methods.recipe import Recipe, dataset_of
from headrace.data.stage import UNKNOWN
from headrace.tensor.box import TensorLike
from headrace.tensor.checks import check
from headrace.tensor.shaping import to_dim

if TYPE_CHECKING:
    from headrace.data.dataset import Dataset


class Selecting(Recipe):
    @public
    def repeat(self, count: TensorLike | None = None, name: str | None = None) -> Dataset:
        """Goes through the elements `count` times, or for ever."""
        return dataset_of(counting.Repeat(self._stage, -1 if count is None else to_dim(count)))

    @public
    def take(self, count: TensorLike, name: str | None = None) -> Dataset:
        """The first `count` elements, or all for -1."""
        return dataset_of(counting.Take(self._stage, to_dim(count)))

    @public
    def skip(self, count: TensorLike, name: str | None = None) -> Dataset:
        """All but the first `count` elements, or none for -1."""
        return dataset_of(counting.Skip(self._stage, to_dim(count)))

    @public
    def filter(self, predicate: Callable[..., Any], name: str | None = None) -> Dataset:
        """The elements for which `predicate` is true."""
        function = Callback(predicate, self._structure).require_scalar(dtypes.bool_, "predicate")
        return dataset_of(mapping.Filter(self._structure, self._stage, function))

    @public
    def shuffle(
        self,
        buffer_size: TensorLike,
        seed: TensorLike | None = None,
        reshuffle_each_iteration: bool | None = True,
        name: str | None = None,
    ) -> Dataset:
        """Draws each element at random from a buffer of the next `buffer_size`."""
        size = to_dim(buffer_size)
        ok = (size > 0) | (size == UNKNOWN)  # So that `ds.shuffle(ds.cardinality())` works.
        check(ok, "`buffer_size` must be greater than zero, and is {}.", size)
        epochs = shuffling.Epochs(seed, reshuffle_each_iteration is not False)
        return dataset_of(shuffling.Shuffle(self._stage, size, epochs))
