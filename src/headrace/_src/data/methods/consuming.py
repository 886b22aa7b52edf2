"""Getting elements out of a dataset, and counting them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core.protocols import StagedLength
from headrace._src.core.sites import explained, public
from headrace._src.data.engine.stage import INFINITE, UNKNOWN
from headrace._src.data.engine.structure import normalized
from headrace._src.data.iterator import Iterator, NumpyIterator
from headrace._src.data.methods.recipe import Recipe
from headrace._src.prims.pipelines import Start, table_of
from headrace._src.pylang.conversion import converted
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind, plain_array
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.checks import check
from headrace._src.tensor.trace import current


class Consuming(Recipe, StagedLength):
    @public
    def __iter__(self) -> Iterator:
        handle = self._handle
        array = plain_array(handle)
        if array is None:
            return Iterator(self._structure, bind(Start, handle))
        table = table_of(array.item())
        return Iterator(self._structure, Tensor(table.run_start(array), table.iterator_dtype))

    @public
    def as_numpy_iterator(self) -> NumpyIterator:
        """An iterator whose elements are NumPy arrays."""
        if current.trace is not None:
            raise RuntimeError(
                explained("`as_numpy_iterator` cannot be staged.", "Loop over the dataset itself.")
            )
        return NumpyIterator(iter(self))

    @public
    def reduce(self, initial_state: Any, reduce_func: Callable[..., Any], name: Any = None) -> Any:
        """Folds `reduce_func(state, element)` over the elements."""
        from headrace._src.function.decorator import function

        def fold() -> Any:
            return converted(_fold)(self, normalized(initial_state), converted(reduce_func))

        return fold() if current.trace is not None else function(fold, autograph=False)()

    @public
    def get_single_element(self, name: str | None = None) -> Any:
        """The element of a dataset that has exactly one."""
        iterator = iter(self)
        found, element = iterator._pull()
        check(found, "Dataset was empty.")
        check(~iterator._pull()[0], "Dataset had more than one element.")
        return element

    @public
    def cardinality(self) -> Tensor:
        """The number of elements, INFINITE_CARDINALITY or UNKNOWN_CARDINALITY."""
        return shaping.dim_tensor(self._stage.cardinality()).__copy__()

    def _staged_len(self) -> Tensor:
        count = self.cardinality()
        check(count != INFINITE, lambda: TypeError("The dataset is infinite."))
        check(count != UNKNOWN, lambda: TypeError("The dataset length is unknown."))
        return count

    @public
    def __len__(self) -> int:
        return int(self._staged_len())

    def __bool__(self) -> bool:
        return True


def _fold(dataset: Any, state: Any, step: Callable[..., Any]) -> Any:
    for element in dataset:
        state = normalized(step(state, element))
    return state
