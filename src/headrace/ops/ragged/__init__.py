"""Ragged tensors: flat values and row splits, with every op composed of dense primitives."""

from headrace.ops.ragged import operators
from headrace.ops.ragged.spec import RaggedTensorSpec
from headrace.ops.ragged.tensor import RaggedTensor
