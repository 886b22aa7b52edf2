"""Hash tables, and what fills them."""

from headrace._src.ops.lookup.lookup_table import LookupInterface, MutableHashTable
