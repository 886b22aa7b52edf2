"""Applying a user's function to each element, and doing so ahead of time."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from headrace._src.core.sites import explained, public
from headrace._src.data.engine.examples import dataset_function
from headrace._src.data.engine.structure import Structure, normalized
from headrace._src.data.engine.user_function import Callback
from headrace._src.data.methods.recipe import (
    AUTOTUNE,
    Recipe,
    check_autotuned,
    dataset_of,
    inner_structure,
    positive,
    require_dataset,
)
from headrace._src.data.parallel import stages as ahead
from headrace._src.data.parallel.interleaving import inner_datasets
from headrace._src.data.stages import counting, mapping, mixing, scanning
from headrace._src.tensor.box import TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.shaping import choose, dim_tensor, to_dim

if TYPE_CHECKING:
    from headrace._src.data.dataset import Dataset

# Not the number of CPUs, as in TensorFlow: the order must be the same on every machine.
_DEFAULT_CYCLE = 4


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
        function = dataset_function(map_func, self)
        structure = inner_structure(function, "map_func")
        return dataset_of(mapping.FlatMap(structure, self._stage, function))

    @public
    def interleave(
        self,
        map_func: Callable[..., Any],
        cycle_length: TensorLike | None = None,
        block_length: TensorLike | None = None,
        num_parallel_calls: TensorLike | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Takes `block_length` elements in turn from `cycle_length` datasets of `map_func`."""
        cycle = AUTOTUNE if cycle_length is None else to_dim(cycle_length)
        check_autotuned(cycle, "cycle_length", 1)
        check_autotuned(num_parallel_calls, "num_parallel_calls", 1)
        if num_parallel_calls is not None:
            ok = (cycle == AUTOTUNE) | (to_dim(num_parallel_calls) <= cycle)
            check(ok, "`num_parallel_calls` must be at most `cycle_length`, which is {}.", cycle)
        cycle = choose(cycle == AUTOTUNE, _DEFAULT_CYCLE, cycle)
        block = positive(1 if block_length is None else block_length, "block_length")
        function = dataset_function(map_func, self)
        structure = inner_structure(function, "map_func")
        source, function = inner_datasets(self._stage, function, num_parallel_calls, block)
        return dataset_of(mixing.Interleave(structure, source, function, cycle, block))

    @public
    def scan(
        self, initial_state: Any, scan_func: Callable[..., Any], name: str | None = None
    ) -> Dataset:
        """Maps with a state: `scan_func(state, element)` gives the next state and the result."""

        def new_state(result: Any) -> Any:
            if not isinstance(result, tuple) or len(result) != 2:
                raise TypeError(explained("`scan_func` must return a pair: (new state, result)."))
            return result[0]

        initial = normalized(initial_state)
        function, carried = scanning.settled(
            scan_func, Structure.of(initial), self._structure, new_state
        )
        first = Structure.of(initial).flatten(initial)
        return dataset_of(scanning.Scan(self._stage, function, carried, first))

    @public
    def enumerate(self, start: TensorLike = 0, name: str | None = None) -> Dataset:
        """Pairs of a count from `start` and an element."""
        numbers = scanning.Counter(dim_tensor(to_dim(start)), dim_tensor(1))
        structure = Structure((numbers.structure.spec, self.element_spec))
        return dataset_of(counting.Zip(structure, [numbers, self._stage]))

    @public
    def apply(self, transformation_func: Callable[[Any], Any]) -> Dataset:
        """`transformation_func(self)`, for use in a chain of calls."""
        return require_dataset(transformation_func(self), "The result of `transformation_func`")

    @public
    def prefetch(self, buffer_size: TensorLike | None, name: str | None = None) -> Dataset:
        """Lets later elements be made while earlier ones are used. It never changes them."""
        size = AUTOTUNE if buffer_size is None else buffer_size
        check_autotuned(size, "buffer_size", 0)
        return dataset_of(ahead.prefetched(self._stage, size))
