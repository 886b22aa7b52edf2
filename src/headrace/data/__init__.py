"""`tf.data`: datasets, which are staged state machines, and their iterators."""

import typing as _typing

from headrace._src import namespaces as _namespaces
from headrace._src.data.dataset import Dataset
from headrace._src.data.engine.stage import INFINITE as INFINITE_CARDINALITY
from headrace._src.data.engine.stage import UNKNOWN as UNKNOWN_CARDINALITY
from headrace._src.data.iterator import Iterator, IteratorSpec, NumpyIterator
from headrace._src.data.methods.recipe import AUTOTUNE, DatasetSpec
from headrace._src.data.options import Options, ThreadingOptions
from headrace._src.data.reshuffle_warnings import ReshuffleWarning
from headrace._src.data.stages.caching import StaleCacheWarning

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace._src.data.files.datasets import (
        FixedLengthRecordDataset,
        TextLineDataset,
        TFRecordDataset,
    )
    from headrace._src.data.frameworks.parquet import ParquetDataset
    from headrace._src.ops.parsing.csv import CsvWarning

_namespaces.equip_module(__name__)
