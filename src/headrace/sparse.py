"""`tf.sparse`."""

from headrace._src.ops.sparse.arithmetic import (
    add,
    mask,
    maximum,
    minimum,
    reduce_max,
    reduce_sum,
    sparse_dense_matmul,
)
from headrace._src.ops.sparse.features import bincount, cross, cross_hashed
from headrace._src.ops.sparse.layout import (
    concat,
    expand_dims,
    eye,
    fill_empty_rows,
    from_dense,
    map_values,
    reorder,
    reset_shape,
    reshape,
    retain,
    slice,
    split,
    to_dense,
    to_indicator,
    transpose,
)
from headrace._src.ops.sparse.products import sampled_addmm
from headrace._src.ops.sparse.segments import segment_mean, segment_sqrt_n, segment_sum, softmax
from headrace._src.ops.sparse.tensor import SparseTensor
