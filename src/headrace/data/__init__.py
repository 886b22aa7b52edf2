"""`tf.data`: datasets, which are staged state machines, and their iterators."""

from headrace.data.dataset import Dataset
from headrace.data.iterator import Iterator, IteratorSpec, NumpyIterator
from headrace.data.methods.recipe import AUTOTUNE, DatasetSpec
from headrace.data.stage import INFINITE as INFINITE_CARDINALITY
from headrace.data.stage import UNKNOWN as UNKNOWN_CARDINALITY
