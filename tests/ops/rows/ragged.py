"""Rows for ragged and sparse tensors."""

import numpy as np
from ops.table import array, fixed, row, sample


def ints(*values):
    return array(values, "int64")


# A ragged tensor is given as its flat values and the lengths of each ragged axis.
R2 = (sample("float32", 6), ints(2, 0, 3, 1))
I2 = (array([3, 1, 0, 2, 2, 1], "int32"), ints(2, 0, 3, 1))
R3 = (sample("float32", 6, seed=1), ints(2, 0, 3), ints(2, 1, 1, 0, 2))
WIDE = (sample("float32", 5, 2), ints(1, 0, 4))
EMPTY = (sample("float32", 0), ints())
WORDS = (array(["a", "", "né", "b"], "string"), ints(3, 0, 1))
ALL = (R2, R3, WIDE, EMPTY)


def ragged(tf, parts):
    return tf.RaggedTensor.from_nested_row_lengths(parts[0], parts[1:])


def on(op, parts, use, *more):
    """The row `use(tf, op, ragged tensor, *more)`."""
    return row(op, parts, *more).through(lambda tf, op, x, *rest: use(tf, op, ragged(tf, x), *rest))


def call(op, parts, *args, **kwargs):
    """The row `op(ragged tensor, *args, **kwargs)`."""
    return row(op, parts, *args, **kwargs).through(
        lambda tf, op, x, *rest, **named: op(ragged(tf, x), *rest, **named)
    )


def index(parts, key):
    return call("RaggedTensor.__getitem__", parts, key)


CELLS = (array([[0, 1], [0, 3], [2, 0], [2, 1]], "int64"), sample("float32", 4), fixed(ints(3, 4)))
SHUFFLED = (array([[2, 1], [0, 3], [2, 0], [0, 1]], "int64"), *CELLS[1:])
# In int64, the flat places of these two cells wrap around to one number.
VAST = (ints([2**39, 7]), array([1], "float32"), fixed(ints(2**40, 2**40)))
VAST_TOO = (ints([2**39 - 2**24, 7]), array([2], "float32"), VAST[2])
TALL = (ints([2**39, 1]), VAST[1], fixed(ints(2**40, 2)))


def sparse(op, parts, *args, **kwargs):
    return row(op, parts, *args, **kwargs).through(
        lambda tf, op, x, *rest, **named: op(tf.SparseTensor(*x), *rest, **named)
    )


WHOLE = slice(None)
PADDED = array([[1, 0, 2, 0], [0, 0, 0, 0], [3, 4, 5, 6]], "int32")
ROWS = [
    row("RaggedTensor.from_row_splits", R2[0], ints(0, 2, 2, 6)),
    row("RaggedTensor.from_row_splits", R2[0], array([0, 6], "int32")),
    row("RaggedTensor.from_row_splits", R2[0], ints(0, 2, 5)).raises("InvalidArgumentError"),
    row("RaggedTensor.from_row_splits", R2[0], ints(0, 7, 6)).raises("InvalidArgumentError"),
    row("RaggedTensor.from_row_starts", R2[0], ints(0, 2, 2)),
    row("RaggedTensor.from_row_limits", R2[0], ints(2, 2, 6)),
    row("RaggedTensor.from_value_rowids", R2[0], ints(0, 0, 2, 2, 2, 3)),
    row("RaggedTensor.from_value_rowids", R2[0], ints(0, 0, 2, 2, 2, 3), nrows=6),
    row("RaggedTensor.from_uniform_row_length", R2[0], 2),
    row("RaggedTensor.from_tensor", PADDED),
    row("RaggedTensor.from_tensor", PADDED, padding=0),
    row("RaggedTensor.from_tensor", PADDED, lengths=ints(1, -1, 9)),
    row("RaggedTensor.from_tensor", sample("int32", 2, 3, 2, low=0, high=2), padding=[0, 0]),
    row("RaggedTensor.from_tensor", sample("int32", 2, 3, 2, low=0), padding=0, ragged_rank=2),
    row("RaggedTensor.from_tensor", sample("int32", 2, 2, 2), lengths=([1, 2], [2, 0, 1])),
    *(
        call(f"RaggedTensor.{method}", x)
        for method in ("to_tensor", "to_sparse", "bounding_shape", "nrows", "value_rowids")
        for x in ALL
    ),
    call("RaggedTensor.to_tensor", WORDS),
    call("RaggedTensor.to_tensor", R2, -1.0, shape=[5, 2]).with_gradient(),
    call("RaggedTensor.to_tensor", R3, shape=[2, None, 3]),
    call("RaggedTensor.to_tensor", WIDE, shape=[None, 2, 3]).differs(
        "It cannot resize a uniform axis.",
        np.pad(
            [[WIDE[0][0], 0 * WIDE[0][0]], 0 * WIDE[0][:2], WIDE[0][1:3]], [(0, 0), (0, 0), (0, 1)]
        ),
    ),
    call("RaggedTensor.to_tensor", WIDE, [7.0, 8.0]),
    *(call("RaggedTensor.row_lengths", x, axis) for x in (R3, WIDE) for axis in (1, 2)),
    *(
        call("RaggedTensor.merge_dims", x, *axes)
        for x in (R3, WIDE)
        for axes in ((0, 1), (1, 2), (0, -1))
    ),
    on("RaggedTensor.from_sparse", R2, lambda tf, op, x: op(x.to_sparse())),
    *(index(x, key) for x in (R2, R3, WIDE) for key in (0, -1, slice(1, None), slice(3, 0, -2))),
    *(
        index(R2, (WHOLE, key))
        for key in (slice(2), slice(-2, None), slice(None, None, -1), slice(1, 9, 2), None)
    ),
    index(R3, (2, 0, 0)),
    index(R3, (..., slice(1))),
    index(R3, (WHOLE, slice(1, None), slice(-1, None))),
    index(WIDE, (WHOLE, WHOLE, 1)),
    index(R2, None),
    index(R2, array(2, "int32")),
    index(R2, 4).raises("IndexError"),
    index(R2, (WHOLE, 0)).raises("ValueError"),
    on("add", R2, lambda tf, op, x: [op(x, x), op(1.0, x), 2 * x - x / 3, -x, abs(x) > 1]),
    on("add", R2, lambda tf, op, x, y: [op(y, x), y * x], sample("float32", 4, 1)).with_gradient(),
    on("add", WIDE, lambda tf, op, x, y: op(x, y), sample("float32", 2)),
    on("add", R2, lambda tf, op, x, y: op(x, y), sample("float32", 2, 1, 1)),
    on("add", R2, lambda tf, op, x: op(x, x[::-1])).raises("InvalidArgumentError"),
    on("add", R2, lambda tf, op, x: op(x, [1.0, 2.0])).raises("InvalidArgumentError"),
    on("where", R2, lambda tf, op, x: [op(x > 0, x, 0.0), op(x > 0)]),
    on("add_n", R3, lambda tf, op, x: op([x, x, x])),
    call("cast", R3, "int32"),
    call("clip_by_value", R2, -1.0, 1.0),
    call("one_hot", I2, 4),
    *(call(op, R3) for op in ("tanh", "nn.relu", "zeros_like", "size", "rank", "identity")),
    call("nn.softmax", R2),
    *(
        call(f"math.reduce_{kind}", x, axis)
        for kind in ("sum", "max", "mean")
        for x, axes in ((R2, (None, 0, 1)), (R3, (0, 1, -1, [0, 2])), (WIDE, (1, 2)))
        for axis in axes
    ),
    *(call(f"math.reduce_{kind}", I2, 1) for kind in ("prod", "min", "mean")),
    *(call(f"math.reduce_{kind}", R2, 0) for kind in ("variance", "std")),
    call("reduce_sum", R3, 1, keepdims=True).with_gradient(),
    on("reduce_any", R2, lambda tf, op, x: [op(x > 0, 1), tf.reduce_all(x > 0, 1)]),
    *(on("concat", R3, lambda tf, op, x, a=axis: op([x, x * 2], a)) for axis in (0, 1, 2)),
    on("concat", R2, lambda tf, op, x, y: op([y, x, y], 1), sample("float32", 4, 1)),
    *(on("stack", R2, lambda tf, op, x, a=axis: op([x, x * 2], a)) for axis in (0, 1, 2)),
    row("ragged.stack", [ints(4, 5), ints(6, 7, 8)]).differs(
        "Its splits are int32.", ints(4, 5, 6, 7, 8), ints(0, 2, 5)
    ),
    row("ragged.stack", [sample("int32", 2, 1), sample("int32", 1, 3)]),
    row("ragged.stack", [sample("int32", 2, 1), sample("int32", 2, 1, seed=1)], axis=1),
    *(call("gather", R3, at) for at in (ints(2, 0, 2), array(2, "int32"), ints([0, 1], [2, 2]))),
    on("gather", I2, lambda tf, op, x, table: op(table, x), sample("float32", 4, 2)),
    on("gather", I2, lambda tf, op, x: [op(x, x), op(x, x * 0, batch_dims=1)]),
    call("gather", WIDE, ints(1, 1, 0), axis=2),
    on("nn.embedding_lookup", I2, lambda tf, op, x, t: op(t, x), WIDE[0]).with_gradient(),
    call("gather_nd", R3, fixed(ints([2, 2], [0, 0]))),
    call("split", R2, [1, 3]),
    call("split", WIDE, 2, -1),
    call("cumsum", R2, 1, reverse=True),
    call("math.bincount", I2),
    call("math.unsorted_segment_sum", R3, ints(1, 0, 1), 3),
    on("math.unsorted_segment_max", I2, lambda tf, op, x: op(x * 2, x, 4)),
    on("map_fn", R2, lambda tf, op, x: op(lambda values: values * 2, x)),
    call("tile", R2, [2, 3]),
    call("tile", R3, [1, 2, 2]),
    call("tile", WIDE, [2, 1, 2]),
    *(call("expand_dims", R2, axis) for axis in (0, 1, -1)),
    on("squeeze", R2, lambda tf, op, x: [op(x[:, None], [1]), op(x[None], [0])]),
    call("reverse", R3, [0, 2]),
    on("shape", WIDE, lambda tf, op, x: [op(x)[0], op(x)[2]]),
    on("ragged.boolean_mask", R3, lambda tf, op, x: [op(x, x > 0), op(x, [True, False, True])]),
    row("ragged.boolean_mask", PADDED, PADDED > 1),
    on("ragged.map_flat_values", R3, lambda tf, op, x: op(tf.multiply, x, y=x)),
    row("ragged.range", ints(3, 0, 2)),
    row("ragged.range", array([5, 1], "int32"), 0, -2),
    row("ragged.range", array([0.5, 3], "float32"), 3, 0.75),
    row("ragged.constant", [[[1, 2]], [], [[3, 4], [5, 6]]], ragged_rank=1),
    row("ragged.constant", [[["a"], []], []]),
    row("ragged.constant", [[], []]),
    row("ragged.constant", [[1], 2]).raises("ValueError"),
    row("ragged.row_splits_to_segment_ids", ints(0, 2, 2, 3)),
    row("ragged.segment_ids_to_row_splits", ints(0, 0, 3)),
    sparse("sparse.to_dense", CELLS, 9.0).with_gradient(),
    sparse("sparse.to_dense", SHUFFLED).raises("InvalidArgumentError"),
    sparse("sparse.to_dense", SHUFFLED, validate_indices=False),
    *(row("sparse.from_dense", x) for x in (PADDED, sample("bool", 2, 3, 2), WORDS[0])),
    sparse("sparse.reorder", SHUFFLED),
    sparse("sparse.retain", CELLS, array([1, 0, 0, 1], "bool")),
    sparse("sparse.reshape", CELLS, [2, -1, 3]),
    sparse("sparse.reset_shape", CELLS, [5, 4]),
    *(sparse(op, CELLS) for op in ("sparse.transpose", "sparse.expand_dims", "abs", "shape")),
    sparse("cast", CELLS, "int32"),
    sparse("sparse.slice", CELLS, [0, 1], [9, 2]),
    sparse("sparse.fill_empty_rows", CELLS, 7.0),
    sparse("sparse.to_indicator", (CELLS[0], ints(1, 4, 0, 2), CELLS[2]), 5),
    *(sparse(f"sparse.reduce_{k}", CELLS, a) for k in ("sum", "max") for a in (None, 0, -1)),
    sparse("sparse.reduce_sum", CELLS, 0, output_is_sparse=True),
    sparse("sparse.add", CELLS, sample("float32", 3, 4)),
    sparse("SparseTensor.__mul__", CELLS, sample("float32", 4)),
    row("sparse.add", CELLS).through(
        lambda tf, op, x: op(tf.SparseTensor(*x), tf.sparse.eye(3, 4))
    ),
    row("sparse.concat", CELLS).through(lambda tf, op, x: op(1, [tf.SparseTensor(*x)] * 2)),
    sparse("sparse.sparse_dense_matmul", CELLS, sample("float32", 4, 2)).with_gradient(),
    sparse("sparse.sparse_dense_matmul", CELLS, sample("float32", 2, 3), True, True),
    row("sparse.sparse_dense_matmul", sample("float32", 2, 3), CELLS).through(
        lambda tf, op, a, b: op(a, tf.SparseTensor(*b))
    ),
    *(
        on(op, R2, lambda tf, op, x, ids: op(x, x.with_values(ids), 5), I2[0])
        for op in ("math.unsorted_segment_mean", "math.unsorted_segment_sqrt_n")
    ),
    *(
        on("broadcast_to", R2, lambda tf, op, x, value: op(value, tf.shape(x)), value)
        for value in (sample("float32"), sample("float32", 4, 1))
    ),
    on("broadcast_to", WIDE, lambda tf, op, x, y: op(y, tf.shape(x)), WIDE[0][0]).with_gradient(),
    *(
        on("broadcast_to", R2, use).raises("InvalidArgumentError")
        for use in (
            lambda tf, op, x: op([1, 2], tf.shape(x)),
            lambda tf, op, x: op(x, tf.shape(x[:1], "int64")),
        )
    ),
    on("broadcast_dynamic_shape", R2, lambda tf, op, x: tf.ones(op(tf.shape(x), [4, 1]))).eager(),
    *(
        row(op, VAST, VAST_TOO).through(lambda tf, op, *xs: op(*(tf.SparseTensor(*x) for x in xs)))
        for op in ("sparse.add", "sparse.maximum")
    ),
    sparse("sparse.reshape", VAST, [2**41, -1]).raises("InvalidArgumentError"),
    sparse("SparseTensor.__mul__", TALL, array([2, 3], "float32")),
    sparse("SparseTensor.__mul__", CELLS, sample("float32", 3, 1)).with_gradient(),
    sparse("SparseTensor.__mul__", CELLS, sample("float32", 5)).raises("InvalidArgumentError"),
]
