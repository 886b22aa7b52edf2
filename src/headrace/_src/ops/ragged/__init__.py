"""Ragged tensors: flat values and row splits, with every op composed of dense primitives."""

from headrace._src.ops.ragged import operators
from headrace._src.ops.ragged.spec import RaggedTensorSpec
from headrace._src.ops.ragged.tensor import RaggedTensor
