"""`tf.data`: datasets, which are staged state machines, and their iterators."""

import typing as _typing

from headrace.core import namespaces as _namespaces
from headrace.data.caching import StaleCacheWarning
from headrace.data.dataset import Dataset
from headrace.data.iterator import Iterator, IteratorSpec, NumpyIterator
from headrace.data.leaks import ReshuffleWarning
from headrace.data.methods.recipe import AUTOTUNE, DatasetSpec
from headrace.data.options import Options, ThreadingOptions
from headrace.data.stage import INFINITE as INFINITE_CARDINALITY
from headrace.data.stage import UNKNOWN as UNKNOWN_CARDINALITY

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace.data.files.datasets import (
        FixedLengthRecordDataset,
        TextLineDataset,
        TFRecordDataset,
    )
    from headrace.data.frameworks.parquet import ParquetDataset

_namespaces.equip_module(__name__)
