"""Hash tables, and what fills them."""

from headrace._src.ops.lookup.tables import LookupInterface, MutableHashTable
