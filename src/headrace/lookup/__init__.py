"""`tf.lookup`."""

from headrace._src.ops.lookup.initializers import (
    KeyValueTensorInitializer,
    TextFileIndex,
    TextFileInitializer,
)
from headrace._src.ops.lookup.lookup_table import StaticHashTable, StaticVocabularyTable
from headrace.lookup import experimental
