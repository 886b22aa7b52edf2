"""Which elements come, how often, and in what order."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from headrace._src.core import dtypes
from headrace._src.core.sites import public
from headrace._src.core.specs import TensorSpec
from headrace._src.data import reshuffle_warnings
from headrace._src.data.engine.stage import UNKNOWN
from headrace._src.data.engine.user_function import Callback
from headrace._src.data.methods.recipe import Recipe, dataset_of, flag, positive
from headrace._src.data.stages import counting, mapping, resampling, shuffling, sifting
from headrace._src.tensor.box import TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.shaping import to_dim

if TYPE_CHECKING:
    from headrace._src.data.dataset import Dataset


class Selecting(Recipe):
    @public
    def repeat(self, count: TensorLike | None = None, name: str | None = None) -> Dataset:
        """Goes through the elements `count` times, or for ever."""
        return dataset_of(counting.Repeat(self._stage, -1 if count is None else to_dim(count)))

    @public
    def take(self, count: TensorLike, name: str | None = None) -> Dataset:
        """The first `count` elements, or all for -1."""
        reshuffle_warnings.note_cut(self._stage, "take")
        return dataset_of(counting.Take(self._stage, to_dim(count)))

    @public
    def skip(self, count: TensorLike, name: str | None = None) -> Dataset:
        """All but the first `count` elements, or none for -1."""
        reshuffle_warnings.note_cut(self._stage, "skip")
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

    @public
    def shard(self, num_shards: TensorLike, index: TensorLike, name: str | None = None) -> Dataset:
        """Every `num_shards`th element, from the one at `index` on."""
        shards, first = positive(num_shards, "num_shards"), to_dim(index)
        ok = (first >= 0) & (first < shards)
        check(ok, "`index` must be at least 0 and below {}, and is {}.", shards, first)
        return dataset_of(sifting.Shard(self._stage, shards, first))

    @public
    def take_while(self, predicate: Callable[..., Any], name: str | None = None) -> Dataset:
        """The elements before the first for which `predicate` is false."""
        function = Callback(predicate, self._structure).require_scalar(dtypes.bool_, "predicate")
        return dataset_of(sifting.TakeWhile(self._structure, self._stage, function))

    @public
    def unique(self, name: str | None = None) -> Dataset:
        """Each different element, the first time that it comes."""
        spec = self.element_spec
        if not isinstance(spec, TensorSpec) or not (
            spec.dtype.is_integer or spec.dtype is dtypes.string
        ):
            raise TypeError(f"`unique` needs one tensor of integers or strings, not {spec}.")
        return dataset_of(sifting.Unique(self._stage))

    @public
    def ignore_errors(self, log_warning: bool = False, name: str | None = None) -> Dataset:
        """Leaves out the elements that could not be made."""
        return dataset_of(sifting.IgnoreErrors(self._stage, flag(log_warning, "log_warning")))

    @public
    def rejection_resample(
        self,
        class_func: Callable[..., Any],
        target_dist: TensorLike,
        initial_dist: TensorLike | None = None,
        seed: TensorLike | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Pairs of a class and an element, dropped at random so that classes have `target_dist`."""
        return resampling.resampled(self, class_func, target_dist, initial_dist, seed)
