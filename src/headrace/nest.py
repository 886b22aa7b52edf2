"""`tf.nest`: functions over nested tuples, lists and dicts."""

from headrace._src.core.nests import (
    assert_same_structure,
    flatten,
    is_nested,
    map_structure,
    pack_sequence_as,
)
