"""`tf.lookup`."""

from headrace.lookup import experimental
from headrace.ops.lookup.initializers import (
    KeyValueTensorInitializer,
    TextFileIndex,
    TextFileInitializer,
)
from headrace.ops.lookup.tables import StaticHashTable, StaticVocabularyTable
