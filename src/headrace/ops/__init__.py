"""TensorFlow's public functions, composed of primitives."""

import headrace.ops.unknown_rank  # Serves the calls that fail for want of a rank.
