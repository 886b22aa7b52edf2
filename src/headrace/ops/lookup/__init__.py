"""Hash tables, and what fills them."""

from headrace.ops.lookup.tables import LookupInterface, MutableHashTable
