"""Rows for the ops of `tf.compat.v1` that are not today's under another name."""

from ops.table import array, row, sample

X, ROWS_PICKED = sample("float32", 3, 3), array([True, False, True], "bool")
IMAGE, SHARDS = sample("float32", 1, 5, 4, 2), [sample("float32", 3, 2), sample("float32", 2, 2)]
LOGITS, CLASSES, ONES = sample("float32", 6, 2, 3), array([[1], [4]], "int64"), [1, 1, 1, 1]


def old(name, *args, **kwargs):
    return row(f"compat.v1.{name}", *args, **kwargs).eager()


def updated(name, *args):
    return old(name, X, *args).through(lambda tf, op, x, *rest: op(tf.Variable(x), *rest))


def bags(tf, op, shards, **options):
    return op(shards, tf.SparseTensor([[0, 0], [0, 1], [1, 0]], [1, 4, 2], [2, 2]), None, **options)


ROWS = [
    row("compat.v1.where", ROWS_PICKED, X, X * 2).with_gradient(),
    old("where", ROWS_PICKED),
    old("where", ROWS_PICKED, X, X[:1]).raises("InvalidArgumentError"),
    old("cond", X)
    .through(lambda tf, op, x: op(x[0, 0] > 0, lambda: [x], lambda: [-x])[1])
    .with_gradient(),
    old("while_loop", X)
    .through(lambda tf, op, x: op(lambda x: x[0, 0] ** 2 < 99, lambda x: x * 2, [x])[1])
    .with_gradient(),
    old("div", array([7, -7], "int32"), 2),
    old("div", X, 2.0).with_gradient(),
    old("to_float", array([1, 2], "int64")),
    *(
        old(f"to_{x}", SHARDS[1].astype("int8"))
        for x in "double bfloat16 int32 int64 complex64 complex128".split()
    ),
    old("batch_gather", X, array([[2], [0], [1]], "int32")).with_gradient(),
    old("gather", X, [2, 0], None, "a_name", 1).with_gradient(),
    old("reduce_sum", X, reduction_indices=1, keep_dims=True).with_gradient(),
    old("argmax", X, dimension=1),
    old("pad", X, [[1, 0], [0, 1]], "CONSTANT", None, 5.0).with_gradient(),
    old("math.in_top_k", X, array([0, 1, 2], "int32"), 1),
    old("log", abs(X)).with_gradient(),
    old(
        "nn.convolution", IMAGE, sample("float32", 2, 2, 2, 1), "SAME", None, [2, 1]
    ).with_gradient(),
    old("nn.xw_plus_b", X, X, X[0]).with_gradient(),
    old("nn.dropout", X, 1.0).with_gradient(),
    old("nn.softmax_cross_entropy_with_logits", labels=abs(X), logits=X * 2).with_gradient(),
    old("nn.embedding_lookup", SHARDS, [4, 1, 2, 3]).with_gradient(),
    old("nn.embedding_lookup_sparse", SHARDS, combiner="sum").through(bags).with_gradient(),
    old("nn.safe_embedding_lookup_sparse", SHARDS).through(bags).with_gradient(),
    *(
        old("nn.ctc_loss", LOGITS, preprocess_collapse_repeated=collapses)
        .through(
            lambda tf, op, x, **how: op(tf.sparse.from_dense([[1, 1], [1, 0]]), x, [6, 4], **how)
        )
        .with_gradient()
        .within(1e-4)
        for collapses in (False, True)
    ),
    old("nn.ctc_beam_search_decoder", LOGITS, [6, 5], top_paths=3).through(
        lambda tf, op, *args, **kwargs: op(*args, **kwargs)[0]
    ),
    old("strings.split", array(["a b", "c"], "string")),
    old("string_split", array(["a  b", "", "c,d"], "string")),
    old("string_split", array(["a, b", ""], "string"), " ,", False, result_type="RaggedTensor"),
    old("sparse_to_dense", array([[0, 1], [1, 0]], "int32"), [2, 3], X[0, :2], 5.0).with_gradient(),
    old("sparse_to_dense", [1, 3], [4], 1),
    old("setdiff1d", array([3, 1, 4], "int64"), [1]),
    old("arg_min", X, 1),
    old("spectral.rfft", X).with_gradient(),
    old("space_to_batch", IMAGE, [[1, 0], [0, 0]], 2).with_gradient(),
    old("batch_to_space", sample("float32", 4, 2, 2, 1), [[1, 0], [0, 0]], 2).with_gradient(),
    old("extract_image_patches", IMAGE, [1, 2, 2, 1], ONES, [1, 2, 1, 1], "VALID").with_gradient(),
    old("nn.max_pool_with_argmax", IMAGE, [1, 2, 2, 1], ONES, "SAME").with_gradient(),
    old("nn.relu_layer", X, X, X[0]).with_gradient(),
    *(
        old(f"nn.{name}2d", IMAGE, IMAGE[0, :2, :2], ONES, [1, 2, 1, 1], "SAME").with_gradient()
        for name in ("dilation", "erosion")
    ),
    *(
        old(f"nn.{name}_loss", SHARDS, [x[:, 0] for x in SHARDS], CLASSES, X[:2, :2], 2, 5)
        .through(
            lambda tf, op, *args: op(*args, sampled_values=([2, 3], [[0.5], [0.2]], [0.1, 1.0]))
        )
        .with_gradient()
        .within(1e-4)
        for name in ("nce", "sampled_softmax")
    ),
    old("sparse_split", X)
    .through(lambda tf, op, x: op(sp_input=tf.sparse.from_dense(x), num_split=2, axis=1))
    .with_numeric_gradient()
    .within(1e-2),
    old("gradients", X)
    .through(lambda tf, op, x: tf.function(lambda x: op(x * x, x, None, "a_name", True))(x))
    .with_gradient(),
    updated("assign", X * 2),
    *(updated(f"assign_{how}", X * 3) for how in ("add", "sub")),
    *(updated(f"scatter_{how}", [2, 0], X[:2]) for how in "update add sub mul div min max".split()),
    *(updated(f"scatter_nd_{how}", [[2, 0]], [9.0]) for how in ("update", "add", "sub")),
    *(
        old(f"image.resize_{method}", IMAGE, size, align_corners=aligned).within(1e-4)
        for method in ("bilinear", "nearest_neighbor", "bicubic", "area")
        for size in ([8, 3], [2, 1])
        for aligned in (False, True)
    ),
    *(
        old(f"image.resize_{method}", IMAGE, [3, 6]).with_gradient().within(1e-4)
        for method in ("bilinear", "nearest_neighbor", "bicubic")
    ),
    old("image.resize_area", array([[[[1], [3]]]], "float32"), [1, 1])
    .with_gradient()
    .differs(
        "TensorFlow has no gradient.",
        array([[[[2]]]], "float32"),
        array([[[[0.5], [0.5]]]], "float32"),
    ),
    old("image.resize_bicubic", IMAGE, [7, 7], half_pixel_centers=True).within(1e-4),
    row("compat.v1.image.resize", IMAGE[0], [10, 6], preserve_aspect_ratio=True).with_gradient(),
    old("image.resize", sample("uint8", 2, 3, 1), [2, 3]),
    old("constant_initializer", [1, 2]).through(lambda tf, op, x: op(x, tf.int64)([2, 1])),
    old("Dimension", 6).through(
        lambda tf, op, n: [int(op(n) // 2 + 1), (op(n) * op(None)).value is None, op(n) == 6]
    ),
]
