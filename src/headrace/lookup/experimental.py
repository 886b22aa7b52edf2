"""`tf.lookup.experimental`."""

from headrace.ops.lookup.tables import MutableHashTable

__all__ = ["MutableHashTable"]
