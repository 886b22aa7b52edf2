"""Tensor, Variable and `bind`, which runs or records a primitive."""

import headrace.tensor.operators  # Attaches them to Tensor.
from headrace.core.specs import register_tensors
from headrace.tensor.box import Tensor
from headrace.tensor.conversion import convert

register_tensors(Tensor, convert)
