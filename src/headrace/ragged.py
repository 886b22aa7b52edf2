"""`tf.ragged`."""

from headrace.ops.ragged.arrays import boolean_mask, stack
from headrace.ops.ragged.creation import (
    constant,
    range,
    row_splits_to_segment_ids,
    segment_ids_to_row_splits,
)
from headrace.ops.ragged.elementwise import map_flat_values
