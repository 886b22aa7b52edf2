"""`tf.lookup.experimental`."""

from headrace._src.ops.lookup.lookup_table import DenseHashTable, MutableHashTable

__all__ = ["DenseHashTable", "MutableHashTable"]
