"""Rows for dense ops whose arguments come in other forms: ragged, sparse, NumPy, of open shape."""

import numpy as np
from ops.rows.ragged import CELLS, I2, R2, R3, WIDE, WORDS, call, ints, on, ragged, sparse
from ops.table import FLOATS, Named, array, row, sample

INVALID = "InvalidArgumentError"
EXTREMES = [np.inf, -np.inf, 1.5]
IMAGES = sample("float32", 2, 2, 3, 3, low=0, high=1)


def from_numpy(op, values, *args):
    """The first argument is a NumPy array, and so has no dtype that must be kept."""
    return row(op, values, *args).through(lambda tf, op, x, *rest: op(np.array(x), *rest))


def of_any_rank(op, x, *args):
    def use(tf, op, x, *rest):
        return op(tf.numpy_function(lambda given: given, [x], x.dtype), *rest)

    return row(op, x, *args).through(use)


def mapped(function, signature=None):
    def use(tf, op, cells):
        wanted = signature and signature(tf)
        return op(
            lambda row: function(tf, row), tf.SparseTensor(*cells), fn_output_signature=wanted
        )

    return row("map_fn", CELLS).through(use)


def encoded(text, codec, tail=b""):
    return np.array([text.encode(codec) + tail, b""], object)


VALUES = [
    *(row("saturate_cast", array(EXTREMES, d), Named("float32")) for d in FLOATS),
    row("saturate_cast", array(EXTREMES, "float16"), Named("int32")),
    row("nn.gelu", array([-9, -6, -4], "float32")).through(lambda tf, op, x: tf.math.log(-op(x))),
    row("linalg.diag", array([[0, 0], [0, 7], [8, 9]], "int32"), k=(0, 2), num_rows=2),
    row("linalg.diag", sample("float32", 0), k=2).static(),
    row("linalg.diag_part", sample("float32", 2, 2), k=(0, 2)).raises(INVALID),
    row("ragged.constant", [], inner_shape=(0, 5)),
    row("ragged.constant", [[1, 2], [3, 4]], inner_shape=(2, 2)),
    from_numpy("where", [2, 0], ints(1, 2), ints(3, 4)),
    from_numpy("logical_not", [2, 0]),
    from_numpy("logical_and", [0.5, 0], array([True, True], "bool")),
    row("RaggedTensor.from_row_splits", ints(1, 2)).through(
        lambda tf, op, x: op(x, np.array([0, 2], np.int32))
    ),
]
OPEN_SHAPES = [
    row("pad", sample("int32", 2, 2), array([[1, 0], [0, 2]], "int32")),
    row("scatter_nd", ints([0, 1]), ints(7), [1, 2]),
    row("tensor_scatter_nd_add", sample("int32", 3, 2), ints([2]), array([[5, 6]], "int32")),
    row("broadcast_dynamic_shape", ints(3, 1), ints(2, 1, 5)),
    row("tile", sample("int32", 2, 1), ints(2, 3)),
    row("slice", sample("int32", 3, 3), ints(1, 0), ints(2, -1)),
    row("concat", [sample("float32", 2, 3), sample("float32", 2, 1)], array(1, "int32")),
    row("gather", sample("int32", 2, 3), ints([2], [0]), batch_dims=1),
    row(
        "nn.conv1d_transpose",
        sample("float32", 2, 5, 4),
        sample("float32", 3, 2, 4),
        array([2, 5, 2], "int32"),
        1,
    ),
    sparse("sparse.transpose", CELLS, array([1, 0], "int32")),
    *(
        of_any_rank(f"image.{op}", x)
        for op in ("flip_left_right", "flip_up_down", "transpose", "rot90")
        for x in (IMAGES, IMAGES[0])
    ),
    of_any_rank("image.adjust_contrast", IMAGES, 0.5),
]
RAGGED = [
    *(call("reduce_logsumexp", x, axis) for x, axis in ((R2, None), (R2, 1), (R3, None))),
    call("nn.moments", (sample("float32", 5), ints(2, 3)), [1]),
    call("bitcast", R2, Named("int32")),
    call("io.encode_base64", WORDS),
    call("image.adjust_brightness", WIDE, 0.25),
    call("image.convert_image_dtype", I2, Named("float32")),
    call("concat", R2, 0),
    call("gather_nd", R2, np.zeros([2, 0], np.int32)).static(),
    call("dynamic_partition", R2, array([1, 0, 1, 1], "int32"), 2),
    call("repeat", R2, 2),
    on("nn.sigmoid_cross_entropy_with_logits", R2, lambda tf, op, x: op(tf.sigmoid(x), x)),
    on("debugging.assert_equal", R2, lambda tf, op, x: (op(x, x), tf.size(x))[1]),
    on("debugging.assert_less", R2, lambda tf, op, x: (op(x, x), tf.size(x))[1]).raises(INVALID),
    on("debugging.assert_type", R2, lambda tf, op, x: (op(x, tf.float32), tf.size(x))[1]),
    on("matmul", WIDE, lambda tf, op, x, y: op(x, y), sample("float32", 3, 2, 4)),
    row("matmul", WIDE)
    .through(lambda tf, op, x: op(ragged(tf, x), ragged(tf, x), transpose_a=True).flat_values)
    .differs(
        "TensorFlow gives a dense tensor, where the sizes of all products happen to agree.",
        np.concatenate([x.T @ x for x in np.split(WIDE[0], [1, 1])]),
    ),
]
SPARSE = [
    *(sparse(f"math.{op}", CELLS) for op in ("sin", "tan", "atan", "asinh")),
    sparse("sparse.reduce_sum", CELLS, 1).with_gradient(),
    mapped(lambda tf, row: row * 2.0),
    mapped(lambda tf, row: tf.reduce_sum(row.values), lambda tf: tf.float32),
    row("map_fn", array([1, 3], "int32")).through(
        lambda tf, op, sizes: op(
            tf.sparse.eye, sizes, fn_output_signature=tf.SparseTensorSpec([None, None])
        )
    ),
]
TEXT = [
    *(
        row("strings.unicode_decode_with_offsets", encoded("a水😀b", codec), name)
        for codec, name in [("utf-16-be", "UTF-16"), ("utf-16", "UTF-16"), ("utf-32", "UTF-32")]
    ),
    row("strings.unicode_decode_with_offsets", encoded("a水b", "shift_jis"), "SHIFT-JIS"),
    *(
        row(
            "strings.unicode_decode_with_offsets",
            encoded("a😀", "utf-16-le", b"\x00\xd8a\x00z"),
            "UTF-16-LE",
            errors,
        )
        for errors in ("replace", "ignore")
    ),
    row("strings.unicode_split_with_offsets", encoded("a😀b", "utf-16-be"), "UTF-16-BE"),
    *(
        row("strings.regex_replace", array(["mill水車 λόγος мир ひら"], "string"), pattern, "_")
        for pattern in (r"\p{Han}", r"\P{Latin}", r"[\p{Greek}\p{Cyrillic}]+", r"\p{Hiragana}")
    ),
]
ROWS = [*VALUES, *OPEN_SHAPES, *RAGGED, *SPARSE, *TEXT]
