"""Gradients of the ops whose other rows check values alone. Their parts are compiled elsewhere."""

from ops.rows.ragged import CELLS, R2, R3, SHUFFLED, call, index, ints, on, sparse
from ops.table import Named, array, fixed, row, sample

X, Y = sample("float64", 2, 3), sample("float64", 3, low=1, high=3)
Z = sample("complex128", 3, low=-1, high=1)
IMAGE = sample("float32", 2, 3, 3, low=0.1, high=0.9)
PLACES = fixed(array([[1, 2], [0, 0], [1, 2]], "int32"))
OTHER_CELLS = (array([[0, 0], [0, 3], [2, 1]], "int64"), sample("float32", 3), CELLS[2])


def both_sparse(tf, op, a, b):
    return op(tf.SparseTensor(*a), tf.SparseTensor(*b))


EXACT = [
    *(row(f"math.{op}", X, Y) for op in ("divide", "multiply", "subtract", "floormod", "truediv")),
    *(row(f"math.{op}", Z) for op in ("abs", "angle", "conj", "exp", "real", "imag", "sqrt")),
    *(row(f"math.{op}", Z, Z[::-1]) for op in ("multiply", "divide")),
    row("complex", X, 2 * X),
    row("scalar_mul", 3, X),
    row("ensure_shape", X, [None, 3]),
    row("expand_dims", X, 1),
    row("identity_n", [X, Y]),
    row("meshgrid", X[0], Y),
    row("saturate_cast", X, Named("float32")),
    row("space_to_batch", sample("float32", 1, 3, 2), [2], [[1, 0]]),
    row("batch_to_space", sample("float32", 2, 3, 2), [2], [[1, 0]]),
    row("strided_slice", X, [1, 2], [2, 0], [1, -1]),
    *(row(f"tensor_scatter_nd_{op}", X, PLACES, Y) for op in ("sub", "max", "min")),
    row("debugging.check_numerics", X, "message"),
    row("debugging.assert_all_finite", X, "message"),
    row("linalg.tensor_diag", X),
    row("linalg.tensor_diag_part", sample("float64", 3, 3)),
    row("nn.dropout", X, 0.0),
    *(row("nn.log_poisson_loss", abs(X), X / 2, full) for full in (False, True)),
    row("image.adjust_brightness", IMAGE, 0.3),
    row("image.adjust_gamma", IMAGE, 0.5, 2),
    row("image.convert_image_dtype", IMAGE, Named("float64")),
    row("image.extract_patches", IMAGE[None], [1, 2, 2, 1], [1] * 4, [1] * 4, "SAME"),
    *(
        row(f"image.{op}", IMAGE).within(1e-4)
        for op in "flip_left_right flip_up_down per_image_standardization rot90 transpose".split()
    ),
    row("image.grayscale_to_rgb", IMAGE[..., :1]),
    row("image.resize_with_pad", IMAGE, 5, 4),
    row("image.resize_with_crop_or_pad", IMAGE, 3, 2),
    row("image.central_crop", sample("float32", 4, 4, 1), 0.5),
    on("ragged.boolean_mask", R3, lambda tf, op, x: op(x, x > 0)),
    on("ragged.map_flat_values", R3, lambda tf, op, x: op(tf.multiply, x, y=x)),
    index(R2, (slice(None), slice(1, None))),
    row("RaggedTensor.from_row_limits", Y, ints(1, 3)),
    row("RaggedTensor.from_row_splits", Y, ints(0, 1, 3)),
    row("RaggedTensor.from_row_starts", Y, ints(0, 1)),
    row("RaggedTensor.from_uniform_row_length", Y, 3),
    row("RaggedTensor.from_value_rowids", Y, ints(0, 2, 2)),
    on("RaggedTensor.from_sparse", R2, lambda tf, op, x: op(x.to_sparse())),
    call("RaggedTensor.merge_dims", R3, 0, 1),
    call("RaggedTensor.to_sparse", R3),
    row("linalg.adjoint", sample("complex128", 2, 3)),
    sparse("SparseTensor.__mul__", CELLS, sample("float32", 4)),
    sparse("sparse.reorder", SHUFFLED),
    sparse("sparse.retain", CELLS, array([1, 0, 0, 1], "bool")),
    sparse("sparse.reshape", CELLS, [2, -1]),
    sparse("sparse.reset_shape", CELLS),
    sparse("sparse.transpose", CELLS),
    sparse("sparse.expand_dims", CELLS, 1),
    sparse("sparse.slice", CELLS, [0, 1], [9, 2]),
    sparse("sparse.fill_empty_rows", CELLS, array(7, "float32")),
    sparse("sparse.reduce_sum", CELLS, 0),
    row("sparse.from_dense", X * (X > 0)),
    row("sparse.add", CELLS, OTHER_CELLS).through(both_sparse),
    row("sparse.map_values", CELLS).through(lambda tf, op, x: op(tf.exp, tf.SparseTensor(*x))),
]
NUMERIC = [
    *(
        row(op, array(0.5, "float64"), 3, array(0.75, "float64")).within(1e-6)
        for op in ("range", "ragged.range")
    ),
    row("linalg.slogdet", sample("float64", 2, 3, 3)).within(1e-6),
    row("math.bincount", array([1, 3, 1], "int32"), Y).within(1e-6),
    *(row(f"raw_ops.{op}V2", x=X, axis=[0]).within(1e-6) for op in ("Unique", "UniqueWithCounts")),
    row("unique", Y).within(1e-6),
    row("unique_with_counts", Y).within(1e-6),
    row("truncatemod", X, Y).within(1e-6),
    *(
        row(f"image.{op}", IMAGE.astype("float64")).within(1e-6)
        for op in ("rgb_to_hsv", "hsv_to_rgb")
    ),
    *(
        row(f"image.adjust_{op}", IMAGE, 0.6).within(2e-3)
        for op in ("contrast", "hue", "saturation")
    ),
    sparse("sparse.reduce_max", CELLS, 0).within(2e-3),
    row("sparse.concat", CELLS)
    .through(lambda tf, op, x: op(1, [tf.SparseTensor(*x)] * 2))
    .within(2e-3),
    *(
        row(f"sparse.{op}", CELLS, OTHER_CELLS).through(both_sparse).within(2e-3)
        for op in ("maximum", "minimum")
    ),
]
ROWS = [
    *(each.with_gradient().eager() for each in EXACT),
    *(each.with_numeric_gradient().eager() for each in NUMERIC),
    row("sparse.maximum", CELLS, OTHER_CELLS).through(both_sparse),
]
