"""Rows for the ops of `tf.compat.v1` that are not today's under another name."""

from ops.table import array, row, sample

X, ROWS_PICKED = sample("float32", 3, 3), array([True, False, True], "bool")
IMAGE, SHARDS = sample("float32", 1, 5, 4, 2), [sample("float32", 3, 2), sample("float32", 2, 2)]
LOGITS = sample("float32", 6, 2, 3)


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
    updated("assign", X * 2),
    updated("assign_sub", X * 3),
    updated("scatter_add", [2, 0], X[:2]),
    updated("scatter_nd_update", [[2, 0]], [9.0]),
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
