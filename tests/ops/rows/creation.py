from math import inf

from ops.table import EVERY_DTYPE, Named, array, fixed, row, sample

INVALID = "InvalidArgumentError"
SOME = ("bool", "uint8", "int64", "bfloat16", "float32", "complex64")


def scalar(value, dtype="int32"):
    return array(value, dtype)


def dims(*values):
    return fixed(array(values, "int32"))


ROWS = [
    *(row("identity", sample(d, 2, 3)) for d in EVERY_DTYPE),
    row("identity_n", [sample("int32", 2), sample("float32", 0, 3)]),
    row("constant", [[1, 2], [3, 4.5]]),
    row("constant", 7, Named("float64"), [2, 3]),
    row("constant", ["a", b"b", "c", "é"], shape=[2, 2]),
    row("constant", [1, 2], shape=[3]).raises("TypeError"),
    row("convert_to_tensor", [scalar(1), 2, scalar(3)]),
    row("convert_to_tensor", [sample("int32", 2)] * 2, Named("float32")),
    row("convert_to_tensor", 1, dtype_hint=Named("float64")),
    row("convert_to_tensor", 1.5, dtype_hint=Named("int32")),
    *(row("cast", sample(a, 5, low=0), Named(b)) for a in SOME[:5] for b in SOME[1:] if a != b),
    row("cast", array([-2.7, -0.0, 2.7], "float64"), "int32"),
    row("cast", sample("float32", 4), Named("float64")).with_gradient(),
    row("cast", sample("string", 2), Named("int32")).raises("UnimplementedError"),
    *(row("zeros", [2, 3], Named(d)) for d in (*SOME, "string")),
    *(row("ones", dims(2, 3), Named(d)) for d in SOME),
    row("zeros", [scalar(0), 2]),
    row("zeros", scalar(3)),
    row("ones", []),
    row("ones", dims(2, -1)).raises(INVALID),
    *(row("zeros_like", sample(d, 2, 3)) for d in ("bool", "float32", "string")),
    row("ones_like", sample("float32", 0, 3), Named("int8")),
    row("fill", dims(2, 2), "text"),
    row("fill", [scalar(3)], scalar(1.5, "float32")).with_gradient(),
    row("fill", [2], sample("int32", 2)).raises(INVALID),
    row("range", 5),
    row("range", scalar(0)),
    row("range", scalar(2), scalar(11), scalar(3)),
    row("range", scalar(9), scalar(-2), scalar(-4)),
    row("range", 9, scalar(2, "int64"), -2),
    row("range", scalar(4), dtype=Named("float32")),
    row("range", 0, scalar(1, "float32"), 0.1),
    row("range", scalar(2, "float64"), -1, -0.7),
    row("range", 2**31, 2**31 + 3),
    row("range", scalar(5), 0).raises(INVALID),
    row("range", 0, 5, scalar(0)).raises(INVALID),
    row("linspace", scalar(-1, "float32"), 0.7, 7).with_gradient(),
    row("linspace", 0, 1, scalar(3)),
    row("linspace", 2.0, 3.0, scalar(1)),
    row("linspace", sample("float64", 2, 1), sample("float64", 3), 4, axis=-1),
    row("eye", scalar(3)),
    row("eye", 2, scalar(4), dims(2, 1), Named("int32")),
    row("eye", 0),
    row("one_hot", array([[0, 2], [-1, 3]], "int32"), 3),
    row("one_hot", array([0, 2], "uint8"), scalar(4), 5, -1, axis=0),
    row("one_hot", scalar(1, "int64"), 3, "on", "off"),
    row("one_hot", sample("int32", 0), 2, dtype=Named("float64")),
    row("one_hot", sample("float32", 2), 2).raises(INVALID),
    row("one_hot", [1], 2, 1.0, 0).raises("TypeError"),
    row("bitcast", sample("float32", 2, 3), Named("int32")),
    row("bitcast", sample("float64", 3), Named("uint16")),
    row("bitcast", sample("int8", 3, 4), Named("int32")),
    row("bitcast", sample("float16", 3), Named("uint8")),
    row("bitcast", sample("complex64", 3), Named("float32")),
    row("bitcast", sample("float64", 3, 2), Named("complex128")),
    row("bitcast", sample("uint8", 3), Named("int16")).raises(INVALID),
    row("saturate_cast", array([-inf, -1, 7.9, 300], "float32"), Named("uint8")),
    row("saturate_cast", array([-1e20, 1e20], "float32"), Named("int32")),
    row("saturate_cast", array([-200, 5, 200], "int32"), Named("int8")),
    row("saturate_cast", array([-1, 2**40], "int64"), Named("uint32")),
    row("saturate_cast", array([1e300, 1], "float64"), Named("float32")),
    row("complex", sample("float32", 2, 3), sample("float32", 3)),
    row("complex", sample("float64", 2), scalar(1, "float64")),
]
