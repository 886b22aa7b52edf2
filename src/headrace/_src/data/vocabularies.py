"""Lookup tables whose entries come from a dataset."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.sites import public
from headrace._src.core.specs import TensorSpec
from headrace._src.data.dataset import Dataset
from headrace._src.ops.lookup.initializers import KeyValueTensorInitializer
from headrace._src.ops.lookup.lookup_table import StaticHashTable, StaticVocabularyTable
from headrace._src.tensor import shaping


class DatasetInitializer(KeyValueTensorInitializer):
    """Takes the entries of a table from a dataset of pairs of scalars."""

    @public
    def __init__(self, dataset: Dataset) -> None:
        spec = dataset.element_spec
        is_pair = isinstance(spec, tuple) and len(spec) == 2
        if not is_pair or not all(isinstance(x, TensorSpec) and x.shape.rank == 0 for x in spec):
            raise ValueError(f"The elements must be pairs of scalars, a key and a value: {spec}.")
        nothing = Dataset.from_tensors(tuple(shaping.zeros([0], x.dtype) for x in spec))
        everything = dataset.batch(dtypes.int64.max).concatenate(nothing)
        super().__init__(*iter(everything).get_next())


@public
def table_from_dataset(
    dataset: Any = None,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: Any = None,
    *,
    key_dtype: Any = dtypes.string,
    name: str | None = None,
) -> Any:
    """A table of the first `vocab_size` pairs of a key and a value."""
    if num_oov_buckets < 0 or (vocab_size is not None and vocab_size < 1):
        raise ValueError("`num_oov_buckets` cannot be negative, and `vocab_size` must be positive.")
    entries = DatasetInitializer(dataset if vocab_size is None else dataset.take(vocab_size))
    if entries.key_dtype.is_integer != dtypes.as_dtype(key_dtype).is_integer:
        raise TypeError(f"The keys are {entries.key_dtype.name}, so pass that as `key_dtype`.")
    if num_oov_buckets:
        return StaticVocabularyTable(entries, num_oov_buckets)
    if default_value is None:
        default_value = "" if entries.value_dtype is dtypes.string else -1
    return StaticHashTable(entries, default_value, name)


@public
def index_table_from_dataset(
    dataset: Any = None,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: Any = -1,
    **options: Any,
) -> Any:
    """A table from each element to its place."""
    pairs = dataset.enumerate().map(lambda place, key: (key, place))
    return table_from_dataset(pairs, num_oov_buckets, vocab_size, default_value, **options)
