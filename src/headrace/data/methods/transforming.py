"""Applying a user's function to each element, and doing so ahead of time."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from headrace.core.sites import explained, public
from headrace.data import mapping
from headrace.data.ahead import stages as ahead
from headrace.data.callback import Callback
from headrace.data.methods.recipe import DatasetSpec, Recipe, check_autotuned, dataset_of
from headrace.data.structure import Structure
from headrace.tensor.box import TensorLike

if TYPE_CHECKING:
    from headrace.data.dataset import Dataset


class Transforming(Recipe):
    @public
    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: TensorLike | None = None,
        deterministic: bool | None = None,
        synchronous: bool | None = None,
        use_unbounded_threadpool: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Applies `map_func` to each element. The order is always kept."""
        check_autotuned(num_parallel_calls, "num_parallel_calls", 1)
        function = Callback(map_func, self._structure)
        return dataset_of(ahead.mapped(self._stage, function, num_parallel_calls))

    @public
    def flat_map(self, map_func: Callable[..., Any], name: str | None = None) -> Dataset:
        """The elements of the datasets that `map_func` returns, one dataset after another."""
        function = Callback(map_func, self._structure)
        spec = function.structure.spec
        if not isinstance(spec, DatasetSpec):
            raise TypeError(explained(f"`map_func` must return a Dataset, not {spec}."))
        return dataset_of(mapping.FlatMap(Structure(spec.element_spec), self._stage, function))

    @public
    def prefetch(self, buffer_size: TensorLike, name: str | None = None) -> Dataset:
        """Lets later elements be made while earlier ones are used. It never changes them."""
        check_autotuned(buffer_size, "buffer_size", 0)
        return dataset_of(ahead.prefetched(self._stage, buffer_size))
