"""Tensor, Variable and `bind`, which runs or records a primitive."""

import headrace.tensor.operators  # Attaches them to Tensor.
