"""Ops that take functions or lists, and those that parse."""

import struct

import numpy as np
from ops.table import Named, array, row, sample

X, Y = sample("float32", 3, 2), sample("float32", 2)
WORDS = array(["", "a", "née", "a long word?>"], "string")
BYTES = sample("uint8", 9, 12, 3, low=0, high=256)
# Two `tf.train.Example`s: {"n": [1, 2], "s": ["ab"]} and {"n": [3]}.
EXAMPLES = np.array(
    [
        b"\n\x1a\n\x0b\n\x01n\x12\x06\x1a\x04\n\x02\x01\x02\n\x0b\n\x01s\x12\x06\n\x04\n\x02ab",
        b"\n\x0c\n\n\n\x01n\x12\x05\x1a\x03\n\x01\x03",
    ],
    object,
)
# The first of them as the context of a `SequenceExample` with the list {"t": [[4], [5]]}.
SEQUENCE = (
    EXAMPLES[0] + b"\x12\x15\n\x13\n\x01t\x12\x0e\n\x05\x1a\x03\n\x01\x04\n\x05\x1a\x03\n\x01\x05"
)
# Two rows of one pixel, from the bottom up, in blue, green and red.
BITMAP = struct.pack("<2sI4xIIiiHH24x8B", b"BM", 62, 54, 40, 1, 2, 1, 24, 1, 2, 3, 0, 4, 5, 6, 0)
DEFLATED = np.array(b"x\x9cKLJN\x04#\x00\x11=\x03s", object)


def decay(total, x):
    return 0.5 * total + x * x


def features(tf):
    return {"n": tf.io.VarLenFeature(tf.int64), "s": tf.io.FixedLenFeature([], tf.string, "?")}


def parsed(tf, op, serialized):
    return op(serialized, features(tf))


def parsed_sequence(tf, op, serialized):
    return op(serialized, features(tf), {"t": tf.io.FixedLenSequenceFeature([], tf.int64)})


def from_jpeg(tf, op, image, *args, **kwargs):
    return op(tf.image.encode_jpeg(image), *args, **kwargs)


def by_case(tf, op, x):
    return [
        op([(x > limit, lambda: x * 2), (x > 0, lambda: x * x)], lambda: -x) for limit in (0, 9)
    ]


def by_number(tf, op, x):
    return [op(tf.constant(n), [lambda: x * 2, lambda: x * x]) for n in (0, 1, 7)]


DIFFERENTIABLE = [
    *(row(op, decay, X, Y) for op in ("foldl", "foldr", "scan")),
    row("scan", decay, X, reverse=True),
    *(row(op, lambda x: x[0] * x, X) for op in ("map_fn", "vectorized_map")),
    row("case", array(1.5, "float32")).through(by_case),
    row("switch_case", Y).through(by_number),
    *(row("clip_by_norm", X, limit, axes) for limit in (2.0, 99.0) for axes in (None, [1])),
    *(row("clip_by_global_norm", [X, Y], limit) for limit in (2.0, 99.0)),
    row("clip_by_global_norm", [X, Y], 2.0, use_norm=array(5, "float32")),
]
OTHERS = [
    row("broadcast_static_shape").through(
        lambda tf, op: tf.constant(op(tf.TensorShape([3, 1]), tf.TensorShape([2, 1, 5])).as_list())
    ),
    row("sparse.eye", 2, 3),
    *(row("io.encode_base64", WORDS, pad) for pad in (False, True)),
    row("io.decode_base64", array(["", "YQ", "bsOpZQ==", "Pz4-"], "string")),
    row("io.decode_compressed", DEFLATED, "ZLIB"),
    row("io.decode_csv", array(['1,"a,b",', ",c,2.5"], "string"), [[7], [""], [0.5]]),
    *(row("io.decode_raw", array(["abcd"], "string"), Named("int16"), e) for e in (True, False)),
    row("io.parse_example", EXAMPLES).through(parsed),
    row("io.parse_single_example", EXAMPLES[:1].reshape(())).through(parsed),
    row("io.parse_sequence_example", np.array([SEQUENCE], object)).through(parsed_sequence),
    row("io.parse_single_sequence_example", np.array(SEQUENCE, object)).through(parsed_sequence),
    *(row("io.serialize_tensor", x) for x in (X, WORDS)),
    row("io.parse_tensor", X).through(lambda tf, op, x: op(tf.io.serialize_tensor(x), x.dtype)),
    row("image.decode_bmp", np.array(BITMAP, object)),
    row("image.encode_png", BYTES).through(lambda tf, op, x: tf.image.decode_png(op(x))),
    row("image.extract_jpeg_shape", BYTES).through(from_jpeg),
    row("image.decode_jpeg", BYTES).through(from_jpeg),
    row("image.decode_jpeg", BYTES, fancy_upscaling=False).through(from_jpeg),
    row("image.decode_jpeg", BYTES, dct_method="INTEGER_ACCURATE").through(from_jpeg),
    row("image.decode_and_crop_jpeg", BYTES, [1, 0, 4, 12], dct_method="INTEGER_ACCURATE").through(
        from_jpeg
    ),
]
ROWS = [
    *(each.with_gradient().eager() for each in DIFFERENTIABLE),
    *(each.eager() for each in OTHERS),
]
