"""`tf.ragged`."""

from headrace._src.ops.ragged.arrays import boolean_mask, stack, stack_dynamic_partitions
from headrace._src.ops.ragged.creation import (
    constant,
    range,
    row_splits_to_segment_ids,
    segment_ids_to_row_splits,
)
from headrace._src.ops.ragged.elementwise import map_flat_values
from headrace._src.ops.sparse.features import ragged_cross as cross
from headrace._src.ops.sparse.features import ragged_cross_hashed as cross_hashed
