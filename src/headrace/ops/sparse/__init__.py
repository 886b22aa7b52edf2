"""Sparse tensors: indices, values and a dense shape."""

from headrace.ops.sparse.tensor import SparseTensor, SparseTensorSpec
