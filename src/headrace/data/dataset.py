"""`tf.data.Dataset`. Its methods check their arguments, and add a stage."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from headrace.core import dtypes, trees
from headrace.core.sites import explained, public
from headrace.core.specs import MakeTensor, TensorSpec, TypeSpec
from headrace.data import batching, counting, mapping, shuffling, sources, windows
from headrace.data.callback import Callback
from headrace.data.closure import Closure
from headrace.data.iterator import Iterator, NumpyIterator
from headrace.data.stage import INFINITE, UNKNOWN, Stage
from headrace.data.structure import Structure, map_parts, normalized, parts_of
from headrace.ir import types
from headrace.prims.pipelines import Start
from headrace.staging.conversion import converted
from headrace.tensor import shaping
from headrace.tensor.binding import bind
from headrace.tensor.box import Tensor, TensorLike
from headrace.tensor.checks import check
from headrace.tensor.shaping import Dim, to_dim
from headrace.tensor.subscripts import clamp
from headrace.tensor.trace import current

AUTOTUNE = -1


def positive(value: TensorLike, name: str) -> Dim:
    count = to_dim(value)
    check(count > 0, f"`{name}` must be greater than zero, and is {{}}.", count)
    return count


def _check_autotuned(value: TensorLike | None, name: str, lowest: int) -> None:
    if value is not None:
        count = to_dim(value)
        ok = (count >= lowest) | (count == AUTOTUNE)
        check(ok, f"`{name}` must be AUTOTUNE or at least {lowest}, and is {{}}.", count)


class Dataset(trees.Composite):
    """A recipe for a sequence of elements. Iterating it, even from Python, runs machine code."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._closure: Closure | None = None
        self._eager_handle: Tensor | None = None

    @property
    def _structure(self) -> Structure:
        return self._stage.structure

    @property
    def element_spec(self) -> Any:
        """The structure of an element, with a spec for each of its parts."""
        return self._structure.spec

    @property
    def _type_spec(self) -> DatasetSpec:
        return DatasetSpec(self.element_spec)

    @property
    def _handle(self) -> Tensor:
        if self._eager_handle is not None:
            return self._eager_handle
        if isinstance(self._stage, sources.Indirect):
            return self._stage.handle
        self._closure = self._closure or Closure(self._stage)
        handle = self._closure.handle()
        if type(handle._value) is np.ndarray:
            self._eager_handle = handle
        return handle

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        return self._structure, (self._handle,)

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> Dataset:
        return Dataset(sources.Indirect(static, parts[0]))

    def __repr__(self) -> str:
        return f"<{type(self._stage).__name__}Dataset element_spec={self.element_spec!r}>"

    # Consuming

    @public
    def __iter__(self) -> Iterator:
        handle = self._handle
        return Iterator(self._structure, bind(Start, handle))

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
        from headrace.staging.function import function

        def fold() -> Any:
            return converted(_fold)(self, normalized(initial_state), converted(reduce_func))

        return fold() if current.trace is not None else function(fold, autograph=False)()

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

    # Sources

    @staticmethod
    @public
    def from_tensors(tensors: Any, name: str | None = None) -> Dataset:
        """A dataset of one element."""
        element = normalized(tensors)
        structure = Structure.of(element)
        return Dataset(sources.Single(structure, structure.flatten(element)))

    @staticmethod
    @public
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        """A dataset of the rows of some tensors, which are all of one length."""
        whole = normalized(tensors)
        columns = parts_of(whole)
        if not columns or not all(shaping.rank_of(column) for column in columns):
            raise ValueError("`from_tensor_slices` needs tensors of rank 1 or more.")
        first, *others = (shaping.dims_of(column)[0] for column in columns)
        for length in others:
            check(length == first, _unequal_lengths, first, length)
        spec = map_parts(lambda column: TensorSpec(column.shape[1:], column.dtype), whole)
        return Dataset(sources.Rows(Structure(spec), columns))

    @staticmethod
    @public
    def range(*args: TensorLike, output_type: Any = dtypes.int64, name: Any = None) -> Dataset:
        """Takes `stop`, `start, stop` or `start, stop, step`, as Python's `range` does."""
        if not 1 <= len(args) <= 3:
            raise ValueError(f"`Dataset.range` takes one to three numbers, not {len(args)}.")
        start, stop, step = map(to_dim, (0, *args, 1) if len(args) == 1 else (*args, 1)[:3])
        check(step != 0, "The step of a range cannot be zero.")
        count = clamp(counting.ceiling_divide(stop - start, step), 0, dtypes.int64.max)
        return Dataset(sources.Range(Structure(TensorSpec([], output_type)), start, step, count))

    @staticmethod
    @public
    def zip(*args: Any, datasets: Any = None, name: str | None = None) -> Dataset:
        """Pairs up the elements of a structure of datasets, until one of them ends."""
        nest = datasets if datasets is not None else args[0] if len(args) == 1 else args
        parts = parts_of(nest)
        if isinstance(nest, list) or not parts or not all(isinstance(p, Dataset) for p in parts):
            raise TypeError("`Dataset.zip` takes datasets, or a tuple or dict of them.")
        structure = Structure(map_parts(lambda part: part.element_spec, nest))
        return Dataset(counting.Zip(structure, [part._stage for part in parts]))

    # Transformations

    @public
    def repeat(self, count: TensorLike | None = None, name: str | None = None) -> Dataset:
        """Goes through the elements `count` times, or for ever."""
        return Dataset(counting.Repeat(self._stage, -1 if count is None else to_dim(count)))

    @public
    def take(self, count: TensorLike, name: str | None = None) -> Dataset:
        """The first `count` elements, or all for -1."""
        return Dataset(counting.Take(self._stage, to_dim(count)))

    @public
    def skip(self, count: TensorLike, name: str | None = None) -> Dataset:
        """All but the first `count` elements, or none for -1."""
        return Dataset(counting.Skip(self._stage, to_dim(count)))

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
        _check_autotuned(num_parallel_calls, "num_parallel_calls", 1)
        function = Callback(map_func, self._structure)
        return Dataset(mapping.Map(function.structure, self._stage, function))

    @public
    def filter(self, predicate: Callable[..., Any], name: str | None = None) -> Dataset:
        """The elements for which `predicate` is true."""
        function = Callback(predicate, self._structure).require_scalar(dtypes.bool_, "predicate")
        return Dataset(mapping.Filter(self._structure, self._stage, function))

    @public
    def flat_map(self, map_func: Callable[..., Any], name: str | None = None) -> Dataset:
        """The elements of the datasets that `map_func` returns, one dataset after another."""
        function = Callback(map_func, self._structure)
        spec = function.structure.spec
        if not isinstance(spec, DatasetSpec):
            raise TypeError(explained(f"`map_func` must return a Dataset, not {spec}."))
        return Dataset(mapping.FlatMap(Structure(spec.element_spec), self._stage, function))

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
        return Dataset(shuffling.Shuffle(self._stage, size, epochs))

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
        _check_autotuned(num_parallel_calls, "num_parallel_calls", 1)
        size = positive(batch_size, "batch_size")
        return Dataset(batching.Batch(self._stage, size, bool(drop_remainder)))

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
        return Dataset(windows.Window(structure, self._stage, *counts, bool(drop_remainder)))

    @public
    def prefetch(self, buffer_size: TensorLike, name: str | None = None) -> Dataset:
        """Lets later elements be made while earlier ones are used. It never changes them."""
        _check_autotuned(buffer_size, "buffer_size", 0)
        return Dataset(self._stage)


def _unequal_lengths(first: Any, other: Any) -> ValueError:
    return ValueError(f"Dimensions {first} and {other} are not compatible: rows must pair up.")


def _fold(dataset: Dataset, state: Any, step: Callable[..., Any]) -> Any:
    for element in dataset:
        state = normalized(step(state, element))
    return state


class DatasetSpec(TypeSpec):
    """Describes a dataset."""

    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        if list(dataset_shape):
            raise ValueError("A DatasetSpec describes one dataset, so its shape is ().")
        self.element_spec = element_spec

    @staticmethod
    def from_value(value: Dataset) -> DatasetSpec:
        return value._type_spec

    def _serialize(self) -> tuple[Any, ...]:
        return (self.element_spec,)

    def _to_value(self, make_tensor: MakeTensor) -> Dataset:
        structure = Structure(self.element_spec)
        handle = make_tensor(types.handle(types.DATASET, structure.types), ())
        return Dataset(sources.Indirect(structure, handle))
