"""`tf.bitwise`: operations on the bits of integers."""

from headrace._src.ops.logic import (
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    invert,
    left_shift,
    right_shift,
)
