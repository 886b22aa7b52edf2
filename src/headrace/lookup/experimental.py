"""`tf.lookup.experimental`."""

from headrace.ops.lookup.tables import DenseHashTable, MutableHashTable

__all__ = ["DenseHashTable", "MutableHashTable"]
