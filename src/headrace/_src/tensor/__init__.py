"""Tensor, Variable and `bind`, which runs or records a primitive."""

import headrace._src.tensor.operators  # Attaches them to Tensor.
from headrace._src.core.specs import register_tensors
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert

register_tensors(Tensor, convert)
