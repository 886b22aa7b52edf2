"""Sparse tensors: indices, values and a dense shape."""

from headrace._src.ops.sparse.tensor import SparseTensor, SparseTensorSpec
