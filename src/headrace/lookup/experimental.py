"""`tf.lookup.experimental`."""

from headrace._src.ops.lookup.tables import DenseHashTable, MutableHashTable

__all__ = ["DenseHashTable", "MutableHashTable"]
