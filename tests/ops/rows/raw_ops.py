"""Rows for `tf.raw_ops`. Each is composed of ops that other files compile and differentiate, so
these rows check values, eagerly."""

import json
from pathlib import Path

import numpy as np
from ops.table import Named, array, row, sample

_SOURCE = Path(__file__).parents[3] / "src/headrace/_src/raw_ops/signatures.json"
_SIGNATURES = json.loads(_SOURCE.read_text("utf-8"))
FLOAT32, INT32, INT64, STRING = map(Named, ("float32", "int32", "int64", "string"))

# The keywords that are not the names in a graph.
_RENAMED = {"Where": ["condition"], "Select": ["condition", "x", "y"], "Split": ["axis", "value"]}
_RENAMED["SplitV"] = ["value", "size_splits", "axis"]
for _name in "All Any EuclideanNorm ExpandDims Max Mean Min Prod Sum".split():
    _RENAMED[_name] = ["input", "axis"]


def raw(names, *inputs, through=None, within=1e-4, **attrs):
    """A row for each of `names`, with its last inputs in order, as raw ops take only keywords."""
    rows = []
    for name in names.split():
        keywords = [word.partition(":")[0] for word in _SIGNATURES[name][0].split()]
        keywords = _RENAMED.get(name, keywords)
        given = dict(zip(keywords[len(keywords) - len(inputs) :], inputs, strict=True))
        rows.append(row(f"raw_ops.{name}", **given, **attrs).through(through).within(within))
    return [each.eager() for each in rows]


def floats(*shape, **options):
    return sample("float32", *shape, **options)


def ints(*values):
    return array(values, "int32")


def longs(*values):
    return array(values, "int64")


def texts(*values):
    return array(values, "string")


def moments(tf, op, **given):
    """What two libraries' random streams have in common."""
    x = tf.cast(op(**given), tf.float32)
    return tf.shape(x), tf.reduce_mean(x), tf.math.reduce_std(x)


def on_variable(tf, op, start, of="resource", **given):
    variable = tf.Variable(start)
    result = op(**{of: variable.handle}, **given)
    return result if tf.is_tensor(result) else variable.read_value()


def on_list(tf, op, start, **given):
    held = tf.raw_ops.TensorListFromTensor(tensor=start, element_shape=[-1])
    return op(input_handle=held, **given)


def stacked(tf, op, start=None, **given):
    held = op(**given) if start is None else on_list(tf, op, start, **given)
    return tf.raw_ops.TensorListStack(
        input_handle=held, element_shape=[3], element_dtype=tf.float32
    )


def through_table(tf, op, fill, **given):
    table, raw_ops = op(**given), tf.raw_ops
    keys, shape = tf.constant([3, 5], tf.int64), given.get("value_shape", [])
    values = tf.reshape(tf.range(2 * np.prod(shape), dtype=tf.float32) + 1, [2, *shape])
    getattr(raw_ops, fill)(table_handle=table, keys=keys, values=values)
    if fill != "InitializeTableV2":
        raw_ops.LookupTableRemoveV2(table_handle=table, keys=keys[:1])
    default = tf.fill(shape, -1.0)
    found = raw_ops.LookupTableFindV2(table_handle=table, keys=keys, default_value=default)
    return found, raw_ops.LookupTableSizeV2(table_handle=table)


def after_normalising(tf, op, input_image, **how):
    y = tf.raw_ops.LRN(input=input_image, **how)
    return op(input_grads=tf.cos(input_image), input_image=input_image, output_image=y, **how)


def decoding(tf, op, image, encoder, **given):
    return op(contents=getattr(tf.io, encoder)(image), **given)


def decoded(tf, op, **given):
    return tf.cast(tf.io.decode_image(op(**given)), tf.float32)


def magnitudes(tf, op, **given):
    """Each vector of a decomposition has a sign of its own choosing."""
    return [tf.abs(part) for part in op(**given)]


def after_pooling(tf, op, x, pool, grad, **how):
    pooled = getattr(tf.raw_ops, pool)(input=x, **how)
    return op(orig_input=x, orig_output=pooled, grad=grad, **how)


X, Y, ROW = floats(4, 3), floats(4, 3, seed=1), floats(3)
UNIT, LARGE = floats(4, 3, low=0.1, high=0.9), floats(4, 3, low=1.5, high=5)
WHOLE, SHIFTS = sample("int32", 4, 3, low=-9, high=9), sample("int32", 4, 3, low=1, high=4)
FLAGS, ODD = sample("bool", 4, 3), array([1, np.nan, -np.inf], "float32")
ZEROS = array([0, 2, -3], "float32"), array([2, 0, 0.5], "float32")
WAVES, SQUARE = (
    sample("complex64", 2, 4, 3),
    floats(3, 3, low=-1, high=1) + 4 * np.eye(3, dtype="f"),
)
SYMMETRIC, SEGMENTS, PLACES = SQUARE + SQUARE.T, ints(0, 0, 1, 1), ints([2], [0])
IMAGES, VOLUMES = floats(2, 5, 4, 3, low=0, high=1), floats(1, 4, 4, 4, 2)
PIXELS, GREY = sample("uint8", 4, 6, 3, high=255), array(np.full((8, 16, 3), 90), "uint8")
BOXES = array([[0, 0, 0.6, 0.6], [0, 0.1, 0.6, 0.7], [0.5, 0.5, 1, 1]], "float32")
SCORES, WORDS = array([0.5, 0.9, 0.3], "float32"), texts(" a,b ", "née  Ox", "")
SPARSE = longs([0, 0], [0, 2], [2, 1]), array([1, -2, 3], "float32"), longs(4, 3)
OTHER = longs([0, 2], [1, 1], [2, 1]), array([5, -6, 1], "float32"), longs(4, 3)
IDS, MORE_IDS = ((x[0], y, x[2]) for x, y in [(SPARSE, longs(1, 3, 1)), (OTHER, longs(3, 2, 0))])
SPLITS, SETS = longs(0, 2, 2, 4), sample("int64", 4, 3, low=0)
SLICE = ints(1, 2), ints(4, 0), ints(2, -1)
PLANE, SPACE = {"strides": [1, 2, 2, 1]}, {"strides": [1, 1, 2, 2, 1]}
PLANE["padding"] = SPACE["padding"] = "SAME"
POOL, POOL_3D = {"ksize": [1, 2, 3, 1], **PLANE}, {"ksize": [1, 2, 2, 3, 1], **SPACE}
FILTER, FILTER_3D = floats(2, 2, 3, 2), floats(2, 2, 2, 2, 1)
MANY, SEED = ints(20000), ints(1, 2)
COUNTER = array([7], "uint64"), array([0, 1], "uint64"), 1
RANDOM = {"through": moments, "within": 0.1}
HASHED = {"hashed_output": True, "num_buckets": 97, "hash_key": 5}
LOGITS = floats(5, 2, 3), ints(5, 4)

ARITHMETIC = [
    raw("Abs Neg Floor Ceil Round Rint Sign Square Reciprocal Inv Exp Expm1 Sigmoid Sin Cos", X),
    raw("Tan Atan Sinh Cosh Tanh Asinh Erf Erfc BesselI0 BesselI0e BesselI1 BesselI1e", X),
    raw("Sqrt Rsqrt Log Log1p Asin Acos Atanh Lgamma Digamma Erfinv Ndtri", UNIT),
    raw("Acosh BesselJ0 BesselJ1 BesselY0 BesselY1 BesselK0 BesselK1 BesselK0e BesselK1e", LARGE),
    raw("Dawsn Expint Spence FresnelSin FresnelCos", LARGE),
    raw("IsNan IsInf IsFinite", ODD),
    raw("LogicalNot Where", FLAGS),
    raw("LogicalAnd LogicalOr", FLAGS, FLAGS[::-1]),
    raw("Invert", WHOLE),
    raw("Add AddV2 Sub Mul RealDiv Div FloorDiv FloorMod Mod TruncateMod Maximum Minimum", X, Y),
    raw("SquaredDifference Atan2 Cross TanhGrad SigmoidGrad SqrtGrad RsqrtGrad", X, Y),
    raw("ReciprocalGrad", X, Y),
    raw("NextAfter", X, Y, within=0),
    raw("Div TruncateDiv Mod BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift", WHOLE, SHIFTS),
    raw("Less LessEqual Greater GreaterEqual Equal NotEqual", ints(1, 2, 3), ints(2, 2, 2)),
    raw("ApproximateEqual", X, Y, tolerance=2.0),
    raw("DivNoNan Xdivy Xlogy Xlog1py", *ZEROS),
    raw("MulNoNan", ODD, ZEROS[1]),
    raw("Pow Igamma Igammac Zeta", LARGE, UNIT),
    raw("Polygamma", array(2, "float32"), LARGE),
    raw("Betainc", LARGE, LARGE[::-1], UNIT),
    raw("AddN", [X, Y, UNIT]),
    raw("ClipByValue", X, -UNIT, LARGE),
    raw("Complex", X, Y),
    raw("ComplexAbs Conj Real Imag Angle FFT IFFT FFT2D IFFT2D FFT3D IFFT3D", WAVES),
    *(raw(f"RFFT{n}", IMAGES[..., 0], ints(*size)) for n, size in [("", [4]), ("2D", [2, 4])]),
    raw("RFFT3D", VOLUMES, ints(2, 4, 2)),
    *(raw(f"IRFFT{n}", WAVES, ints(*size)) for n, size in [("", [4]), ("2D", [4, 4])]),
    raw("IRFFT3D", WAVES, ints(2, 4, 4)),
    raw("Cast", X, DstT=INT32),
    raw("Bitcast", X, type=INT32),
    raw("ArgMax ArgMin", X, 1),
    raw("Cumsum Cumprod CumulativeLogsumexp", X, 1, reverse=True),
    raw("Sum Prod Max Min Mean EuclideanNorm", X, ints(0), keep_dims=True),
    raw("All Any", FLAGS, ints(1)),
    *(raw(f"Segment{kind}", X, SEGMENTS) for kind in "Sum Prod Max Min Mean".split()),
    *(raw(f"UnsortedSegment{x}", X, ints(1, 0, 1, 0), 2) for x in "Sum Prod Max Min".split()),
    *(
        raw(f"SparseSegment{kind}{ending}", X, ints(3, 0, 1, 1), SEGMENTS, *count)
        for kind in ("Sum", "Mean", "SqrtN")
        for ending, count in [("", ()), ("WithNumSegments", (3,))]
    ),
]

MATRICES = [
    raw("MatMul SparseMatMul", X, Y, transpose_a=True),
    raw("BatchMatMul BatchMatMulV2", WAVES, WAVES[::-1], adj_y=True),
    raw("BatchMatMulV3", X, Y, adj_x=True, Tout=FLOAT32),
    raw("Einsum", [X, Y], equation="ij,kj->ki"),
    raw("Lu MatrixSquareRoot MatrixDeterminant LogMatrixDeterminant", SQUARE),
    raw("DiagPart MatrixDiagPart", SQUARE),
    raw("Cholesky", SYMMETRIC),
    raw("MatrixInverse", SQUARE, adjoint=True),
    raw("MatrixSolve MatrixTriangularSolve", SQUARE, X.T, adjoint=True),
    raw("MatrixSolveLs", X, Y, array(0.5, "float64")),
    raw("TridiagonalSolve", X.T + 5, Y),
    raw("TridiagonalMatMul", *(X.T[n : n + 1] for n in range(3)), Y),
    raw("Qr Svd SelfAdjointEigV2", SYMMETRIC, through=magnitudes),
    raw(
        "Eig",
        SQUARE,
        Tout=Named("complex64"),
        through=lambda tf, op, **given: tf.sort(tf.abs(op(**given)[0])),
    ),
    raw("Diag MatrixDiag", X),
    raw("MatrixBandPart", X, 1, 0),
    raw("MatrixSetDiag", X, ROW),
    raw("MatrixDiagV2 MatrixDiagV3", X[:3], ints(-1, 1), -1, -1, 9.0),
    raw("MatrixDiagPartV2 MatrixDiagPartV3", SQUARE, ints(-1, 1), 9.0),
    raw("MatrixSetDiagV2 MatrixSetDiagV3", SQUARE, X[:3], ints(-1, 1)),
]

ARRAYS = [
    raw("Rank Size Shape Identity Snapshot GuaranteeConst StopGradient PreventGradient", X),
    raw("OnesLike ZerosLike DeepCopy ToBool", X),
    raw("ToBool", array(0, "int32")),
    raw("CheckNumerics CheckNumericsV2", X, message="x"),
    raw("EnsureShape PlaceholderWithDefault", X, shape=[None, 3]),
    raw("ShapeN IdentityN", [X, ROW]),
    raw("InvertPermutation", ints(2, 0, 1)),
    raw("Reshape", X, ints(2, -1)),
    raw("ExpandDims", X, 1),
    raw("Squeeze", X[None, :1], axis=[0]),
    raw("Transpose ConjugateTranspose", WAVES, ints(2, 0, 1)),
    raw("BroadcastTo", ROW, ints(2, 3)),
    raw("BroadcastArgs BroadcastGradientArgs", ints(2, 1, 3), ints(4, 1)),
    raw("Fill", ints(2, 3), 1.5),
    raw("Empty", ints(2, 3), dtype=INT32, init=True),
    raw("Range", 1, 9, 3),
    raw("LinSpace", 1.0, 9.0, 3),
    raw("OneHot", ints(2, -1), 3, 5.0, -1.0, axis=0),
    raw("Pack", [X, Y], axis=1),
    raw("Unpack", X, num=3, axis=1),
    raw("Concat", 1, [X, Y]),
    raw("ConcatV2", [X, Y], 1),
    raw("ConcatOffset", 1, [ints(2, 3), ints(2, 5), ints(2, 1)]),
    raw("Split", 0, X, num_split=2),
    raw("SplitV", X, ints(1, -1), 1, num_split=2),
    raw("Tile", X, ints(1, 2)),
    raw("Pad", X, ints([1, 0], [0, 2])),
    raw("PadV2", X, ints([1, 0], [0, 2]), 7.0),
    raw("MirrorPad", X, ints([1, 0], [0, 2]), mode="REFLECT"),
    raw("Slice", X, ints(1, 1), ints(2, -1)),
    raw("StridedSlice", X, *SLICE, end_mask=2),
    raw("StridedSliceGrad", ints(4, 3), *SLICE, Y[:2, :2]),
    raw("TensorStridedSliceUpdate", X, *SLICE, Y[:2, :2]),
    raw("Gather GatherNd", X, PLACES),
    raw("GatherV2", X, SHIFTS - 1, 1, batch_dims=1),
    raw("Select SelectV2", FLAGS[1], SQUARE, X[:3]),
    raw("UnravelIndex", ints(5, 7), ints(4, 3)),
    raw("ReverseV2", X, ints(1)),
    raw("ReverseSequence", X, longs(2, 3, 0, 1), seq_dim=1),
    raw("Roll", X, 1, 0),
    raw("SpaceToBatchND", IMAGES, ints(2, 2), ints([1, 0], [0, 0])),
    raw("BatchToSpaceND", IMAGES, ints(2, 1), ints([1, 0], [0, 0])),
    raw("SpaceToDepth DepthToSpace", floats(1, 2, 4, 4), block_size=2),
    raw("ScatterNd", PLACES, Y[:2], ints(4, 3)),
    *(raw(f"TensorScatter{how}", X, PLACES, Y[:2]) for how in "Update Add Sub Max Min".split()),
    raw("DynamicPartition", X, ints(1, 0, 1, 1), num_partitions=2),
    raw("DynamicStitch ParallelDynamicStitch", [ints(2, 0), ints(1)], [X[:2], Y[:1]]),
    [
        raw("TopK", ints(1, 5, 3), k=2)[0].differs(
            "TensorFlow has no kernel.", ints(5, 3), ints(1, 2)
        )
    ],
    raw("TopKV2", X, 2),
    raw("NthElement", X, 0, reverse=True),
    raw("Unique UniqueWithCounts", ints(3, 1, 3)),
    raw("ListDiff", ints(3, 1, 4, 3), ints(1)),
    raw("LowerBound UpperBound", ints([1, 2, 2, 5]), ints([2, 6, 0])),
    raw("HistogramFixedWidth", X, array([-2, 3], "float32"), 4),
    raw("Bincount DenseBincount", ints(2, 0, 2), 4, ROW),
]

SPARSE_AND_RAGGED = [
    raw("SparseToDense", SPARSE[0], SPARSE[2], SPARSE[1], 9.0),
    raw("SparseReshape", SPARSE[0], SPARSE[2], longs(2, -1)),
    raw("SparseConcat", *map(list, zip(SPARSE, OTHER, strict=True)), concat_dim=1),
    raw("SparseFillEmptyRows", *SPARSE, 9.0),
    raw("SparseTensorDenseMatMul", *SPARSE, X, adjoint_a=True),
    raw("SparseAdd", *SPARSE, *OTHER, 2.0),
    raw("SparseSparseMaximum SparseSparseMinimum", *SPARSE, *OTHER),
    raw("SparseSplit", longs(1)[0], *SPARSE, num_split=2),
    raw("SparseReorder", SPARSE[0][::-1], *SPARSE[1:]),
    raw("SparseSlice", *SPARSE, longs(0, 1), longs(3, 2)),
    raw("SparseTensorDenseAdd SparseDenseCwiseAdd SparseDenseCwiseMul", *SPARSE, X),
    raw("SparseDenseCwiseDiv", *SPARSE, X),
    raw("SparseSoftmax SerializeSparse SerializeManySparse", *SPARSE),
    raw(
        "DeserializeManySparse",
        parts=SPARSE,
        through=lambda tf, op, parts: op(
            serialized_sparse=tf.io.serialize_many_sparse(tf.SparseTensor(*parts)), dtype=tf.float32
        ),
    ),
    *(raw(f"SparseReduce{x}", *SPARSE, ints(1)) for x in "Sum Max SumSparse MaxSparse".split()),
    raw("SparseBincount", *IDS, longs(4)[0], ROW),
    raw("RaggedBincount", SPLITS, ints(1, 1, 0, 2), 3, X[:, 0]),
    raw("RaggedRange", ints(1, 5), ints(4, 0), ints(2, -2)),
    raw("RaggedGather", [SPLITS], X, ints(2, 0, 1), OUTPUT_RAGGED_RANK=1),
    raw("RaggedTensorToSparse", [SPLITS], X),
    raw(
        "RaggedTensorToTensor", longs(3, 3, 3), X, 9.0, [SPLITS], row_partition_types=["ROW_SPLITS"]
    ),
    raw("RaggedFillEmptyRows", longs(0, 0, 2), ROW, longs(4)[0], 9.0),
    raw("SparseCross", *([x] for x in IDS), [SETS], **HASHED, out_type=INT64, internal_type=INT64),
    raw("SparseCrossV2", *([x] for x in IDS), [SETS], "-"),
    raw(
        "RaggedCross",
        *([SETS[:, 0]], [SPLITS], [], [], [], [SETS[:3]]),
        **HASHED,
        input_order="DR",
        out_values_type=INT64,
        out_row_splits_type=INT64,
    ),
    raw("DenseCountSparseOutput", SETS, X, binary_output=False),
    raw("RaggedCountSparseOutput", SPLITS, SETS[:, 0], X[:, 0], binary_output=False),
    raw("SparseCountSparseOutput", *IDS, ROW, binary_output=False),
    raw("DenseToDenseSetOperation", SETS, SETS[::-1], set_operation="a-b"),
    raw("DenseToSparseSetOperation", SETS, *IDS, set_operation="intersection"),
    raw("SparseToSparseSetOperation", *IDS, *MORE_IDS, set_operation="b-a"),
    raw("SetSize", *IDS),
    raw("EditDistance", *IDS, *MORE_IDS, normalize=False),
]

VISION = [
    raw("AdjustContrastv2 AdjustHue AdjustSaturation", IMAGES, 0.3),
    raw("RGBToHSV HSVToRGB", IMAGES),
    raw("DecodePng DecodeImage", image=PIXELS, encoder="encode_png", through=decoding),
    raw("DecodeJpeg ExtractJpegShape", image=GREY, encoder="encode_jpeg", through=decoding),
    raw("DecodeAndCropJpeg", ints(1, 2, 3, 4), image=GREY, encoder="encode_jpeg", through=decoding),
    raw("EncodePng", PIXELS, through=decoded),
    raw("EncodeJpeg", GREY, quality=3, through=decoded),
    raw("EncodeJpegVariableQuality", GREY, 3, through=decoded),
    raw("CropAndResize", IMAGES, BOXES, ints(1, 0, 1), ints(2, 3)),
    raw("DrawBoundingBoxes", IMAGES[:1], BOXES[None]),
    raw("DrawBoundingBoxesV2", IMAGES[:1], BOXES[None], UNIT.T),
    raw("NonMaxSuppressionV2", BOXES, SCORES, 3, 0.5),
    raw("NonMaxSuppressionV3", BOXES, SCORES, 3, 0.9, 0.4),
    raw("NonMaxSuppressionV4", BOXES, SCORES, 3, 0.5, 0.1, pad_to_max_output_size=True),
    raw("NonMaxSuppressionV5", BOXES, SCORES, 3, 0.9, 0.1, 0.5),
    raw("NonMaxSuppressionWithOverlaps", UNIT[:3], SCORES, 3, 0.5, 0.1),
    raw("CombinedNonMaxSuppression", BOXES[None, :, None], UNIT[None, :3], 2, 5, 0.5, 0.2),
    raw("ResizeArea ResizeBilinear ResizeNearestNeighbor", IMAGES, ints(3, 6)),
    raw("ResizeBicubic", IMAGES, ints(3, 6), half_pixel_centers=True),
    raw("ScaleAndTranslate", IMAGES, ints(10, 2), array([2, 0.5], "f"), array([0, 0], "f")),
    raw("ExtractImagePatches", IMAGES, ksizes=[1, 2, 2, 1], rates=[1, 1, 2, 1], **PLANE),
    raw("ExtractGlimpseV2", IMAGES, ints(2, 2), UNIT[:2, :2], uniform_noise=False, noise="zero"),
]

NETWORKS = [
    raw("Relu Relu6 Elu Selu Softplus Softsign LeakyRelu Softmax LogSoftmax L2Loss", X * 2),
    raw("ReluGrad Relu6Grad LeakyReluGrad EluGrad SeluGrad SoftplusGrad SoftsignGrad", Y, X * 2),
    raw("BiasAdd BiasAddV1", X, ROW),
    raw("BiasAddGrad LRN", IMAGES),
    raw("Conv2D DepthwiseConv2dNative", IMAGES, FILTER, **PLANE),
    raw("Conv3D", VOLUMES, FILTER_3D, **SPACE),
    *(
        each
        for name, ending, x, weights, how, upstream in [
            ("Conv2D", "", IMAGES, FILTER, PLANE, floats(2, 3, 2, 2)),
            ("DepthwiseConv2dNative", "", IMAGES, FILTER, PLANE, floats(2, 3, 2, 6)),
            ("Conv3D", "V2", VOLUMES, FILTER_3D, SPACE, floats(1, 4, 2, 2, 1)),
        ]
        for each in (
            raw(f"{name}BackpropInput{ending}", ints(*x.shape), weights, upstream, **how),
            raw(f"{name}BackpropFilter{ending}", x, ints(*weights.shape), upstream, **how),
        )
    ),
    raw("AvgPool MaxPool MaxPoolWithArgmax", IMAGES, **POOL),
    raw("AvgPool3D MaxPool3D", VOLUMES, **POOL_3D),
    raw("MaxPoolV2", IMAGES, ints(1, 2, 3, 1), ints(1, 2, 2, 1), padding="SAME"),
    raw("AvgPoolGrad", ints(*IMAGES.shape), floats(2, 3, 2, 3), **POOL),
    raw("AvgPool3DGrad", ints(*VOLUMES.shape), floats(1, 4, 2, 2, 2), **POOL_3D),
    raw("MaxPoolGrad", floats(2, 3, 2, 3), x=IMAGES, pool="MaxPool", through=after_pooling, **POOL),
    raw(
        "MaxPool3DGrad",
        floats(1, 4, 2, 2, 2),
        **{"x": VOLUMES, "pool": "MaxPool3D", "through": after_pooling, **POOL_3D},
    ),
    raw("Dilation2D", IMAGES, FILTER[..., 0], rates=[1, 1, 2, 1], **PLANE),
    *(
        raw(
            "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
            *(IMAGES, *X[:3], LARGE[0]),
            is_training=is_training,
            exponential_avg_factor=0.25,
            through=lambda tf, op, **given: op(**given)[: 3 if given["is_training"] else 1],
        )
        for is_training in (False, True)
    ),
    raw(
        "FusedBatchNormGradV3",
        *(floats(2, 5, 4, 3), IMAGES, *X[:2], LARGE[0], ROW),
        is_training=False,
        through=lambda tf, op, **given: op(**given)[:3],
    ),
    raw("InTopKV2", X, ints(0, 1, 2, 0), 2),
    raw("ComputeAccidentalHits", longs([1], [2]), longs(2, 0, 1), num_true=1),
    raw("SoftmaxCrossEntropyWithLogits", X, UNIT / UNIT.sum(1, keepdims=True)),
    raw("SparseSoftmaxCrossEntropyWithLogits", X, ints(0, 1, 2, 0)),
    raw("FakeQuantWithMinMaxArgs", X, min=-1.0, max=3.0, num_bits=3),
    raw("FakeQuantWithMinMaxVars", X, -1.0, 3.0, num_bits=3),
    raw("FakeQuantWithMinMaxVarsPerChannel", X, -UNIT[0], LARGE[0], narrow_range=True),
    raw("CTCGreedyDecoder", *LOGITS, merge_repeated=True),
    raw("CTCBeamSearchDecoder", *LOGITS, beam_width=50, top_paths=2),
    raw("CTCLoss", LOGITS[0], longs([0, 0], [0, 1], [1, 0]), ints(1, 0, 1), LOGITS[1]),
]

RANDOM_DRAWS = [
    raw("RandomUniform RandomStandardNormal TruncatedNormal", MANY, dtype=FLOAT32, **RANDOM),
    raw("StatelessRandomUniform StatelessRandomNormal", MANY, SEED, **RANDOM),
    raw("StatelessTruncatedNormal", MANY, SEED, **RANDOM),
    raw("StatelessRandomUniformV2 StatelessRandomNormalV2", MANY, *COUNTER, **RANDOM),
    raw("StatelessTruncatedNormalV2 StatelessRandomUniformFullIntV2", MANY, *COUNTER, **RANDOM),
    raw("StatelessRandomUniformFullInt", MANY, SEED, **RANDOM),
    raw("RandomUniformInt", MANY, 2, 6, **RANDOM),
    raw("StatelessRandomUniformInt", MANY, SEED, 2, 6, **RANDOM),
    raw("StatelessRandomUniformIntV2", MANY, *COUNTER, 2, 6, **RANDOM),
    raw("RandomShuffle", X, **RANDOM),
    raw("StatelessShuffle", X, *COUNTER, **RANDOM),
    raw("Multinomial", UNIT[:1], 20000, **RANDOM),
    raw("StatelessMultinomial", UNIT[:1], 20000, SEED, **RANDOM),
    raw("RandomGamma RandomPoissonV2", MANY, 3.0, **RANDOM),
    raw("StatelessRandomGammaV2", MANY, SEED, 3.0, **RANDOM),
    raw("StatelessRandomGammaV3", MANY, *COUNTER, 3.0, **RANDOM),
    raw("StatelessRandomPoisson", MANY, SEED, 3.0, dtype=INT32, **RANDOM),
    raw("StatelessRandomBinomial", MANY, SEED, 9.0, 0.25, **RANDOM),
    raw("SobolSample", 2, 5, 1),
    *(
        raw(
            f"{kind}CandidateSampler",
            longs([1], [3]),
            **{"num_true": 1, "num_sampled": 3, "unique": False, "range_max": 4, **more},
            through=lambda tf, op, **given: op(**given)[1],
        )
        for kind, more in [
            ("Uniform", {}),
            ("LogUniform", {}),
            ("FixedUnigram", {"unigrams": [1.0, 2.0, 3.0, 9.0], "distortion": 0.5}),
        ]
    ),
]

VARIABLE, LIST = {"start": X, "through": on_variable}, {"start": X, "through": on_list}
ITEMS, STACKED = {"element_shape": [3], "element_dtype": FLOAT32}, {"through": stacked}
TABLE = {"key_dtype": INT64, "value_dtype": FLOAT32, "through": through_table}
STATE = [
    raw("ReadVariableOp", dtype=FLOAT32, **VARIABLE),
    raw("VarIsInitializedOp", **VARIABLE),
    raw("VariableShape", of="input", **VARIABLE),
    raw("AssignVariableOp AssignAddVariableOp AssignSubVariableOp", Y, **VARIABLE),
    raw("ResourceGather ResourceGatherNd", PLACES, dtype=FLOAT32, **VARIABLE),
    *(
        raw(f"ResourceScatter{how}", ints(2, 0), Y[:2], **VARIABLE)
        for how in "Update Add Sub Mul Div Max Min".split()
    ),
    *(
        raw(f"ResourceScatterNd{how}", PLACES, Y[:2], of="ref", **VARIABLE)
        for how in "Update Add Sub Max Min".split()
    ),
    raw("ResourceStridedSliceAssign", *SLICE, Y[:2, :2], of="ref", **VARIABLE),
    raw("AnonymousHashTable", fill="InitializeTableV2", **TABLE),
    raw("AnonymousMutableHashTable", fill="LookupTableImportV2", **TABLE),
    raw("AnonymousMutableHashTableOfTensors", fill="LookupTableInsertV2", value_shape=[2], **TABLE),
    raw(
        "AnonymousMutableDenseHashTable",
        *longs(0, -1),
        fill="LookupTableInsertV2",
        value_dtype=FLOAT32,
        through=through_table,
    ),
    raw("TensorListLength", **LIST),
    raw("TensorListStack", **ITEMS, **LIST),
    raw("TensorListGetItem", index=2, **ITEMS, **LIST),
    raw("TensorListGather", indices=ints(2, 0), **ITEMS, **LIST),
    raw("TensorListConcatV2", leading_dims=longs(), **ITEMS, **LIST),
    raw("TensorListPopBack", start=X, **ITEMS, through=lambda *a, **k: on_list(*a, **k)[1]),
    raw("TensorListFromTensor", X, [3], **STACKED),
    raw("TensorListReserve", [3], 2, element_dtype=FLOAT32, **STACKED),
    raw("EmptyTensorList", [3], -1, element_dtype=FLOAT32, **STACKED),
    raw("TensorListPushBack", ROW, start=X, **STACKED),
    raw("TensorListSetItem", 1, ROW, start=X, **STACKED),
    raw("TensorListResize", 2, start=X, **STACKED),
    raw("TensorListScatterIntoExistingList", Y[:2], ints(2, 0), start=X, **STACKED),
    raw("TensorListScatter", Y[:2], ints(2, 0), [3], **STACKED),
    raw("TensorListScatterV2", Y[:2], ints(2, 0), [3], 4, **STACKED),
    raw("TensorListSplit", X.ravel(), [3], longs(3, 3, 3, 3), **STACKED),
]

TEXT = [
    raw("StringStrip StringLower StringUpper EncodeBase64 SerializeTensor", WORDS),
    raw("StringLength", WORDS, unit="UTF8_CHAR"),
    raw("DecodeBase64", texts("YWJj", "YQ")),
    raw("DecodeCompressed", WORDS),
    raw("UnicodeScript", ints(97, 1071, 32)),
    raw("Substr", WORDS[:2], 1, 2, unit="UTF8_CHAR"),
    raw("StringJoin", [WORDS, WORDS[::-1]], separator="+"),
    raw("ReduceJoin", WORDS, 0, separator="+"),
    raw("UnsortedSegmentJoin", WORDS, ints(1, 0, 1), 2, separator="+"),
    raw("StringToHashBucket StringToHashBucketFast", WORDS, num_buckets=97),
    raw("StringToHashBucketStrong", WORDS, num_buckets=97, key=[1, 2]),
    raw("Fingerprint", WORDS, "farmhash64"),
    raw("AsString", X, precision=2),
    raw("StringToNumber", texts("1.5", "-2")),
    raw("StringFormat", [WHOLE], template="<%s>"),
    raw("RegexFullMatch", WORDS, "n.*"),
    raw("StaticRegexFullMatch", WORDS, pattern="n.*"),
    raw("RegexReplace", WORDS, " ", "_", replace_global=False),
    raw("StaticRegexReplace", WORDS, pattern=" ", rewrite="_"),
    raw("StringSplit StringSplitV2", WORDS, ", "),
    raw("StringSplit", WORDS, " ", skip_empty=False),
    raw(
        "StringNGrams",
        *(WORDS, longs(0, 2, 3)),
        **{"separator": "|", "ngram_widths": [2], "left_pad": "<", "right_pad": ">"},
        **{"pad_width": 1, "preserve_short_sequences": False},
    ),
    raw(
        "UnicodeDecode UnicodeDecodeWithOffsets",
        WORDS,
        input_encoding="UTF-8",
        through=lambda tf, op, **given: list(op(**given)),
    ),
    raw("UnicodeEncode", ints(97, 233, 98, 99), SPLITS, output_encoding="UTF-8"),
    raw("UnicodeTranscode", WORDS, input_encoding="UTF-8", output_encoding="UTF-16-BE"),
    raw("DecodeRaw", texts("abcd"), out_type=Named("int16"), little_endian=False),
    raw("DecodePaddedRaw", WORDS, 8, out_type=INT32),
    raw("DecodeCSV", texts("1;a", ";b"), [ints(7), texts("x")], field_delim=";"),
    raw(
        "ParseTensor",
        x=X,
        through=lambda tf, op, x: op(serialized=tf.io.serialize_tensor(x), out_type=x.dtype),
    ),
    raw("EncodeWav", UNIT, 8000),
    raw(
        "DecodeWav",
        x=UNIT,
        through=lambda tf, op, x: op(contents=tf.audio.encode_wav(x, 8000), desired_samples=2),
    ),
]

SLOPES, CROPS = floats(2, 3, 2, 3), floats(3, 2, 3, 3)
DILATING = {"strides": [1, 1, 1, 1], "rates": [1, 1, 2, 1], "padding": "SAME"}
GRADIENTS = [
    *(
        raw(name, SLOPES, old, **how)
        for name, old in (("ResizeBilinearGrad", IMAGES), ("ResizeNearestNeighborGrad", ints(5, 4)))
        for how in ({}, {"align_corners": True}, {"half_pixel_centers": True})
    ),
    raw("ResizeBicubicGrad", SLOPES, IMAGES, half_pixel_centers=True),
    raw("ScaleAndTranslateGrad", SLOPES, floats(2, 6, 4, 3), [0.5, 0.5], [0.0, 0.0]),
    raw("CropAndResizeGradImage", CROPS, BOXES, ints(1, 0, 1), ints(2, 5, 4, 3), T=FLOAT32),
    raw("CropAndResizeGradBoxes", CROPS[:1], IMAGES, [[0.1, 0.15, 0.8, 0.9]], ints(1)),
    raw("MirrorPadGrad", floats(5, 6), ints([1, 1], [2, 0]), mode="SYMMETRIC"),
    raw("LRNGrad", input_image=IMAGES, through=after_normalising, depth_radius=1, beta=0.7),
    raw("MaxPoolGradGrad", IMAGES / 2, x=IMAGES, pool="MaxPool", through=after_pooling, **POOL),
    raw(
        "MaxPool3DGradGrad",
        VOLUMES / 2,
        **{"x": VOLUMES, "pool": "MaxPool3D", "through": after_pooling, **POOL_3D},
    ),
    raw(
        "Dilation2DBackpropInput Dilation2DBackpropFilter",
        *(IMAGES, FILTER[..., 0] / 7, IMAGES / 2),
        **DILATING,
    ),
    raw("FakeQuantWithMinMaxArgsGradient", Y, X, min=-0.5, max=0.7),
    raw("FakeQuantWithMinMaxVarsGradient", Y, X, -0.5, 0.7),
    raw("FakeQuantWithMinMaxVarsPerChannelGradient", Y, X, [-0.5, -1.0, 0.0], [0.7, 0.3, 1.0]),
    *(
        raw(f"SparseSegment{kind}Grad{version}", X, ints(4, 1, 4, 0), ints(0, 0, 1, 3), 6)
        for kind in ("Sum", "Mean", "SqrtN")
        for version in ("", "V2")
    ),
    raw("SparseFillEmptyRowsGrad RaggedFillEmptyRowsGrad", longs(0, 3), X[:, 0]),
]

GROUPS = (
    ARITHMETIC,
    MATRICES,
    ARRAYS,
    SPARSE_AND_RAGGED,
    VISION,
    NETWORKS,
    RANDOM_DRAWS,
    STATE,
    TEXT,
    GRADIENTS,
)
ROWS = [each for group in GROUPS for rows in group for each in rows]
