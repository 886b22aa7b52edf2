"""The functions of `tf.data.experimental`. Most are older spellings of a method, for `apply`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core.errors import OutOfRangeError
from headrace._src.core.sites import public
from headrace._src.data.dataset import Dataset
from headrace._src.data.engine import element_buffer
from headrace._src.data.engine.stage import INFINITE
from headrace._src.data.engine.structure import Structure, common_structure, normalized
from headrace._src.data.engine.user_function import Callback
from headrace._src.data.iterator import Iterator
from headrace._src.data.methods.recipe import AUTOTUNE, dataset_of, require_dataset
from headrace._src.data.stages import groups, scanning, sifting
from headrace._src.data.stages.counting import Skip
from headrace._src.data.stages.shuffling import in_one_order
from headrace._src.data.stages.sources import Indirect, Single, StoredRows
from headrace._src.ir import types
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.placeholders import blank

Transformation = Callable[[Dataset], Dataset]


def _for_apply(method: Callable[..., Dataset]) -> Callable[..., Transformation]:
    def transformation(*args: Any, **kwargs: Any) -> Transformation:
        return lambda dataset: method(dataset, *args, **kwargs)

    transformation.__name__ = transformation.__qualname__ = method.__name__
    transformation.__doc__ = f"For `Dataset.apply`: {method.__doc__}"
    _, *parameters = inspect.signature(method).parameters.values()
    vars(transformation)["__signature__"] = inspect.Signature(parameters)
    return transformation


bucket_by_sequence_length = _for_apply(Dataset.bucket_by_sequence_length)
dense_to_ragged_batch = _for_apply(Dataset.ragged_batch)
dense_to_sparse_batch = _for_apply(Dataset.sparse_batch)
enumerate_dataset = _for_apply(Dataset.enumerate)
group_by_window = _for_apply(Dataset.group_by_window)
ignore_errors = _for_apply(Dataset.ignore_errors)
rejection_resample = _for_apply(Dataset.rejection_resample)
scan = _for_apply(Dataset.scan)
snapshot = _for_apply(Dataset.snapshot)
take_while = _for_apply(Dataset.take_while)
unbatch = _for_apply(Dataset.unbatch)
unique = _for_apply(Dataset.unique)

Counter, RandomDataset = Dataset.counter, Dataset.random
load, sample_from_datasets = Dataset.load, Dataset.sample_from_datasets


@public
def save(dataset: Dataset, path: Any, *args: Any, **kwargs: Any) -> None:
    """The same as `dataset.save(path, ...)`."""
    dataset.save(path, *args, **kwargs)


@public
def cardinality(dataset: Dataset) -> Tensor:
    """The same as `dataset.cardinality()`."""
    return require_dataset(dataset, "`dataset`").cardinality()


@public
def get_single_element(dataset: Dataset) -> Any:
    """The same as `dataset.get_single_element()`."""
    return require_dataset(dataset, "`dataset`").get_single_element()


def get_next_as_optional(iterator: Iterator) -> Any:
    """The same as `iterator.get_next_as_optional()`."""
    return iterator.get_next_as_optional()


def get_structure(dataset_or_iterator: Any) -> Any:
    """The `element_spec` of a dataset or an iterator."""
    if not isinstance(dataset_or_iterator, Dataset | Iterator):
        raise TypeError(f"Expected a Dataset or an Iterator, and got {dataset_or_iterator!r}.")
    return dataset_or_iterator.element_spec


def to_variant(dataset: Dataset) -> Tensor:
    """The dataset as an opaque scalar."""
    return dataset._handle.__copy__()


@public
def from_variant(variant: Tensor, structure: Any) -> Dataset:
    """The dataset that `to_variant` was given. `structure` is its `element_spec`."""
    elements = Structure(structure)
    if variant._type != types.TensorType(types.handle(types.DATASET, elements.types)):
        raise TypeError(f"This is not a dataset with elements of {structure}.")
    return dataset_of(Indirect(elements, variant))


def choose_from_datasets(
    datasets: Sequence[Dataset], choice_dataset: Dataset, stop_on_empty_dataset: bool = False
) -> Dataset:
    """The method, with the opposite default."""
    return Dataset.choose_from_datasets(datasets, choice_dataset, stop_on_empty_dataset)


@_for_apply
@public
def assert_cardinality(dataset: Dataset, expected_cardinality: TensorLike) -> Dataset:
    """Tells `len` the number of elements, and raises during a pass that shows another."""
    count = shaping.to_dim(expected_cardinality)
    check(count >= INFINITE, "A cardinality must be INFINITE or at least 0, and is {}.", count)
    return dataset_of(sifting.AssertCardinality(dataset._stage, count))


@_for_apply
@public
def pad_to_cardinality(
    dataset: Dataset, cardinality: TensorLike, mask_key: str = "valid"
) -> Dataset:
    """Adds dicts of zeros up to `cardinality`, and to each dict whether it is a real one."""
    structure = dataset._structure
    if not isinstance(structure.spec, dict):
        raise ValueError("`pad_to_cardinality` needs elements that are dicts.")
    if len(structure.types) != len(structure.parts) or not all(
        part.spec.shape.is_fully_defined() for part in structure.parts
    ):
        raise ValueError("`pad_to_cardinality` needs dense tensors of fully known shapes.")
    zeros = dataset_of(Single(structure, [*map(blank, structure.types)])).repeat()
    real = dataset.map(lambda element: {**element, mask_key: True})
    both = real.concatenate(zeros.map(lambda element: {**element, mask_key: False}))
    count = shaping.to_dim(cardinality)

    def fits(place: Tensor, element: Any) -> Tensor:
        text = "The dataset has more than the {} elements to pad it to."
        check((place < count) | ~element[mask_key], text, count)
        return place < count

    padded = both.enumerate().take_while(fits).map(lambda _, element: element)
    return assert_cardinality(count)(padded)


@_for_apply
def map_and_batch(
    dataset: Dataset,
    map_func: Callable[..., Any],
    batch_size: TensorLike,
    num_parallel_batches: TensorLike | None = None,
    drop_remainder: bool = False,
    num_parallel_calls: TensorLike | None = None,
) -> Dataset:
    """`map`, and then `batch`."""
    if num_parallel_batches is not None and num_parallel_calls is not None:
        raise ValueError("Give `num_parallel_batches` or `num_parallel_calls`, not both.")
    calls = AUTOTUNE if num_parallel_calls is None else num_parallel_calls
    return dataset.map(map_func, calls).batch(batch_size, drop_remainder)


@_for_apply
def parallel_interleave(
    dataset: Dataset,
    map_func: Callable[..., Any],
    cycle_length: TensorLike,
    block_length: TensorLike = 1,
    sloppy: bool = False,
    buffer_output_elements: TensorLike | None = None,
    prefetch_input_elements: TensorLike | None = None,
) -> Dataset:
    """`interleave`, always in its order."""
    return dataset.interleave(map_func, cycle_length, block_length, AUTOTUNE)


@_for_apply
def shuffle_and_repeat(
    dataset: Dataset, buffer_size: TensorLike, count: Any = None, seed: Any = None
) -> Dataset:
    """`shuffle`, and then `repeat`."""
    return dataset.shuffle(buffer_size, seed).repeat(count)


@_for_apply
def prefetch_to_device(dataset: Dataset, device: str, buffer_size: Any = None) -> Dataset:
    """`prefetch`. Elements stay on the host until an op needs them elsewhere."""
    return dataset.prefetch(AUTOTUNE if buffer_size is None else buffer_size)


@_for_apply
def copy_to_device(dataset: Dataset, target_device: str, source_device: str = "/cpu:0") -> Dataset:
    """The same dataset. Elements stay on the host until an op needs them elsewhere."""
    return dataset


@_for_apply
def parse_example_dataset(
    dataset: Dataset, features: Any, num_parallel_calls: Any = 1, deterministic: Any = None
) -> Dataset:
    """Maps `tf.io.parse_example` over batches of records."""
    from headrace._src.ops.parsing.examples import parse_example

    return dataset.map(lambda records: parse_example(records, features), num_parallel_calls)


class Reducer:
    """`init_func(key)` starts a state, `reduce_func(state, element)` advances it, and
    `finalize_func(state)` gives the result."""

    def __init__(self, init_func: Any, reduce_func: Any, finalize_func: Any) -> None:
        self.init_func, self.reduce_func, self.finalize_func = init_func, reduce_func, finalize_func


@_for_apply
@public
def group_by_reducer(dataset: Dataset, key_func: Callable[..., Any], reducer: Reducer) -> Dataset:
    """One result for the elements of each key, by ascending key."""
    key = groups.int64_callback(key_func, dataset._structure)
    first = Callback(reducer.init_func, key.structure)
    fold, carried = scanning.settled(
        reducer.reduce_func, first.structure, dataset._structure, lambda state: state
    )
    totals = groups.Totals(carried, dataset._stage, key, first, fold)
    return dataset_of(totals).map(reducer.finalize_func)


@public
def from_list(elements: Sequence[Any], name: str | None = None) -> Dataset:
    """A dataset of these elements, which may differ in shape."""
    if not isinstance(elements, list) or not elements:
        raise ValueError("`elements` must be a list that is not empty.")
    values = list(map(normalized, elements))
    structure = common_structure(list(dict.fromkeys(map(Structure.of, values))))
    columns = zip(structure.types, *map(structure.flatten, values), strict=True)
    rows = [
        shaping.stack([element_buffer.stored(x, type_) for x in column])
        for type_, *column in columns
    ]
    return dataset_of(StoredRows(structure, rows))


@public
def at(dataset: Dataset, index: TensorLike) -> Any:
    """The element at `index`. It reads all those before it. A shuffle keeps one order here."""
    place = shaping.to_dim(index)
    found, element = iter(dataset_of(Skip(in_one_order(dataset._stage), place)))._pull()
    check(found, lambda n: OutOfRangeError(f"Index {n} is out of range for the dataset."), place)
    return element
