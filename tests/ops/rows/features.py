"""Rows for what preprocessing layers and quantized models are built on."""

from math import inf, nan

from ops.table import Named, array, fixed, row, sample

INVALID = "InvalidArgumentError"
TABLE = sample("float32", 5, 3)
CELLS = array([[0, 0], [0, 2], [2, 0], [2, 1]], "int64")
IDS, WEIGHTS = array([1, 4, 3, 3], "int64"), array([0.5, 2, -1, 3], "float32")
WORDS = array([["a", "b"], ["c", ""], ["é", "a"], ["d", "e"]], "string")
IMAGES = sample("float32", 2, 4, 5, 2)
LENGTHS = array([1, 0, 3, 0], "int64")


def sparse(tf, values):
    return tf.SparseTensor(CELLS, values, [4, 3])


def ragged(tf, values):
    return tf.RaggedTensor.from_row_lengths(values, LENGTHS)


def lookup(op, form, ids, weights, **options):
    def call(tf, op, table, ids, weights):
        return op(table, form(tf, ids), None if weights is None else form(tf, weights), **options)

    return row(op, TABLE, ids, weights).through(call).with_gradient()


def counted(op, form, weights, **options):
    def call(tf, op, ids, weights):
        return op(form(tf, ids), None if weights is None else form(tf, weights), **options)

    return row(op, IDS, weights).through(call)


def crossed(op, form, **options):
    return row(op, IDS, WORDS).through(lambda tf, op, a, b: op([form(tf, a), b, b], **options))


def partition(method, *args):
    def parts(tf, op, *args):
        rows = op(*args)
        names = "row_splits row_starts row_limits row_lengths value_rowids offsets_in_rows nrows"
        return [getattr(rows, name)() for name in [*names.split(), "nvals"]]

    return row(f"experimental.RowPartition.{method}", *args).through(parts)


def rounded_to(name):
    """Every float16 value, there and back."""

    def call(tf, op, bits):
        dtype = getattr(tf.dtypes.experimental, name)
        return op(op(op(tf.bitcast(bits, tf.float16), tf.float32), dtype), tf.float32)

    return row("cast", array(range(0, 2**16, 61), "uint16")).through(call).within(0)


def dropped_rows(tf, op, x, rate):
    """Whether the seed alone decides, whole rows go, and the others are scaled."""
    first, again, other = (op(x, rate, [1, n], noise_shape=[None, 1]) for n in (2, 2, 3))
    is_right = tf.reduce_all(first == 0, 1) | tf.reduce_all(abs(first * 0.75 - x) < 1e-5, 1)
    return [tf.reduce_all(each) for each in (first == again, first == other, is_right)]


def warped(transforms, interpolation, fill_mode, images=IMAGES):
    return row(
        "raw_ops.ImageProjectiveTransformV3",
        images=images,
        transforms=array(transforms, "float32"),
        output_shape=[5, 4],
        fill_value=1.5,
        interpolation=interpolation,
        fill_mode=fill_mode,
    )


TURNED = [[0.8, -0.6, 2.3, 0.6, 0.8, -1.4, 0.01, 0], [7.3, 0, -15.2, 0, 5.1, -9.3, 0, 0]]
SLICES = array([[1, 2, 1], [0, 3, -0.0], [1, 2, 1], [nan, 0, nan]], "float32")


def sliced(tf, op, values, *args):
    result = op(tf.IndexedSlices(values, tf.constant([3, 0, 3, 1]), tf.constant([5])), *args)
    return result.values, result.indices


ROWS = [
    row("cast", WEIGHTS, Named("float64")).through(sliced),
    row("identity", WEIGHTS).through(sliced),
    row("one_hot", IDS, 5, axis=2).through(
        lambda tf, op, x, n, axis: op(ragged(tf, x), n, axis=axis)
    ),
    row("reshape", TABLE, array(3, "float32")).through(lambda tf, op, x, n: op(x, (n, 5, 1))),
    row("gather", TABLE)
    .through(lambda tf, op, x: op(tf.RaggedTensor.from_tensor(x), [1]).shape[1] is None)
    .eager(),
    warped(TURNED, "BILINEAR", "REFLECT").with_gradient().within(1e-4),
    warped(TURNED, "BILINEAR", "CONSTANT").within(1e-4),
    warped(TURNED, "BILINEAR", "WRAP").within(1e-4).eager(),
    warped(TURNED[:1], "NEAREST", "NEAREST").with_gradient().eager(),
    warped([[1, 0, -0.5, 0, 1, 0.5, 0, 0]], "NEAREST", "CONSTANT", sample("uint8", 2, 3, 3, 1)),
    warped([[1, 0, 0, 0, 1, 0, -1, 0]], "NEAREST", "WRAP").eager(),
    warped(TURNED * 2, "NEAREST", "WRAP").raises(INVALID),
    row("raw_ops.Bucketize", input=array([[nan, 0.1], [1, -5]], "float64"), boundaries=[0.1, 1.0]),
    row("raw_ops.Bucketize", input=IDS, boundaries=[1.5, 3.0]).eager(),
    row("raw_ops.Bucketize", input=IDS, boundaries=[3.0, 1.5]).raises(INVALID),
    row("raw_ops.UniqueV2", x=SLICES[:3].astype("int32"), axis=[1]).eager(),
    row("raw_ops.UniqueWithCountsV2", x=SLICES, axis=[0]).through(
        lambda tf, op, x, axis: op(x=x, axis=axis)[1:]
    ),
    *(
        lookup("nn.embedding_lookup_sparse", form, IDS, weights, combiner=combiner)
        for form, weights, combiner in [
            (sparse, None, None),
            (sparse, WEIGHTS, "sum"),
            (sparse, WEIGHTS, "sqrtn"),
            (ragged, WEIGHTS, "mean"),
        ]
    ),
    lookup("nn.embedding_lookup_sparse", sparse, IDS, None, max_norm=2.0),
    lookup("nn.embedding_lookup_sparse", sparse, IDS + 2, None).raises(INVALID),
    lookup("nn.safe_embedding_lookup_sparse", sparse, IDS - 2, WEIGHTS),
    lookup("nn.safe_embedding_lookup_sparse", sparse, IDS, WEIGHTS, combiner="sum", default_id=2),
    lookup("nn.safe_embedding_lookup_sparse", ragged, IDS - 2, None, default_id=0),
    counted("sparse.bincount", sparse, None, axis=-1),
    counted("sparse.bincount", ragged, WEIGHTS.astype("float64"), axis=-1, maxlength=4)
    .with_numeric_gradient()
    .within(1e-8),
    counted("sparse.bincount", ragged, None, minlength=9, binary_output=True),
    counted("math.bincount", sparse, WEIGHTS, axis=-1),
    counted("math.bincount", ragged, None, axis=-1, maxlength=4),
    row("sparse.bincount", sample("int32", 3, 4, low=0), axis=-1),
    row("sparse.bincount", IDS - 2).raises(INVALID),
    crossed("sparse.cross", sparse, separator="-"),
    crossed("sparse.cross_hashed", sparse),
    crossed("sparse.cross_hashed", sparse, num_buckets=100, hash_key=7),
    crossed("ragged.cross", ragged),
    crossed("ragged.cross_hashed", ragged, num_buckets=1000),
    row("sparse.cross_hashed", [sample("int32", 3, 1), sample("int64", 3, 2)], 50),
    row("sparse.cross", [WORDS, WORDS[1:]]).raises(INVALID),
    partition("from_row_splits", array([0, 2, 2, 5], "int32")),
    partition("from_row_lengths", LENGTHS),
    partition("from_row_limits", array([2, 2, 5], "int64")),
    partition("from_row_starts", array([0, 2, 2], "int64"), 5),
    partition("from_value_rowids", CELLS[:, 0], 4),
    partition("from_uniform_row_length", 2, 6),
    row(
        "required_space_to_batch_paddings", fixed(array([5, 7], "int32")), [2, 3], [[1, 0], [0, 1]]
    ),
    row("experimental.numpy.select", [sample("bool", 4), sample("bool", 1)], [IDS, WEIGHTS], 7),
    row("experimental.numpy.select", [sample("bool", 4)], [WEIGHTS]).with_gradient(),
    row("experimental.numpy.finfo", Named("float32")).through(lambda tf, op, d: op(d).eps).eager(),
    row("quantization.fake_quant_with_min_max_args", TABLE, -1.1, 3, 4).with_gradient(),
    row("quantization.fake_quant_with_min_max_args", TABLE, 1, 1).raises(INVALID),
    row("quantization.fake_quant_with_min_max_args", TABLE, num_bits=1).raises(INVALID),
    *(
        row(
            "quantization.fake_quant_with_min_max_vars",
            TABLE,
            *(array(limit, "float32") for limit in limits),
            narrow_range=True,
        ).with_gradient()
        for limits in [(-2.2, 1), (0.5, 3), (0, 0)]
    ),
    row(
        "quantization.fake_quant_with_min_max_vars_per_channel",
        TABLE,
        array([-1, -3, 0.2], "float32"),
        array([2, -1, 1], "float32"),
        3,
    ).with_gradient(),
    rounded_to("float8_e4m3fn"),
    rounded_to("float8_e5m2"),
    row(
        "cast",
        array([0.3, 464, 465, -inf, nan], "float32"),
        Named("dtypes.experimental.float8_e4m3fn"),
    )
    .through(lambda tf, op, x, dtype: op(op(x, dtype), tf.float64))
    .within(0),
    row("nn.experimental.general_dropout", TABLE, 0.4)
    .through(lambda tf, op, x, rate: op(x, rate, lambda shape, dtype: tf.abs(x) / 4))
    .with_gradient(),
    row("nn.experimental.stateless_dropout", sample("float32", 40, 50), 0.25).through(dropped_rows),
    row(
        "nn.atrous_conv2d_transpose",
        IMAGES,
        sample("float32", 2, 2, 3, 2),
        [2, 6, 7, 3],
        2,
        "VALID",
    )
    .with_gradient()
    .eager(),
]
