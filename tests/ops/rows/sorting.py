from math import inf, nan

import numpy as np
from ops.table import Named, array, row, sample

INVALID = "InvalidArgumentError"
DTYPES = ("int8", "int32", "uint64", "bfloat16", "float32")
CUBE = sample("float64", 2, 3, 4)
WITH_NAN = array([1, nan, 3, -inf, inf, -0.0, 0.0, nan], "float32")
NAN_ORDER = "TensorFlow leaves the order of NaN undefined."
LONG = sample("int32", 3, 800, low=0, high=200)


def ints(values):
    return array(values, "int32")


ROWS = [
    *(row("sort", sample(d, 2, 40)) for d in DTYPES),
    *(row("argsort", sample(d, 40), direction="DESCENDING", stable=True) for d in DTYPES),
    *(row("math.top_k", sample(d, 2, 9), 3) for d in DTYPES),
    row("sort", CUBE, 0, "DESCENDING").with_gradient(),
    row("sort", array([2**63 - 1, -(2**63), 0], "int64"), direction="DESCENDING"),
    row("argsort", CUBE, 1),
    row("argsort", CUBE, array(-3, "int32")).differs(
        "TensorFlow needs a static axis.", ints(np.argsort(CUBE, 0))
    ),
    row("argsort", LONG, stable=True),
    row("sort", sample("float32", 2, 0)),
    row("argsort", WITH_NAN).differs(NAN_ORDER, ints([3, 5, 6, 0, 2, 4, 1, 7])),
    row("argsort", WITH_NAN, direction="DESCENDING").differs(
        NAN_ORDER, ints([4, 2, 0, 5, 6, 3, 1, 7])
    ),
    row("sort", array(1, "int32")).raises(INVALID),
    row("sort", CUBE, 3).raises(INVALID),
    row("sort", CUBE, direction="up").raises("ValueError"),
    row("math.top_k", LONG, 4),
    row("math.top_k", LONG.astype("float32"), array(150, "int32")),
    row("math.top_k", CUBE, 2).with_gradient(),
    row("math.top_k", CUBE, index_type=Named("int64")),
    row("math.top_k", CUBE, 0),
    row("math.top_k", sample("float32", 0, 3), 2),
    row("math.top_k", WITH_NAN),
    row("math.top_k", array([nan] * 299 + [1], "float32"), 3).differs(
        NAN_ORDER, array([1, nan, nan], "float32"), ints([299, 0, 1])
    ),
    row("math.top_k", CUBE, 5).raises(INVALID),
    row("math.top_k", CUBE, array(-1, "int32")).raises(INVALID),
    *(row("unique", sample(d, 30)) for d in ("bool", "string", "int8", "int64", "float16")),
    *(row("unique_with_counts", sample(d, 30), Named("int64")) for d in ("string", "int32")),
    row("unique_with_counts", WITH_NAN),
    row("unique", LONG[0]),
    row("unique_with_counts", sample("float64", 0)),
    row("unique", LONG).raises(INVALID),
    *(
        row("searchsorted", array(edges, d), sample(d, 2, 9, low=-1, high=7).round(), side)
        for edges in [[[0, 2, 2, 2, 5], [1, 1, 3, 4, 4]]]
        for d in ("int64", "float32")
        for side in ("left", "right")
    ),
    *(row("searchsorted", [1.0, 2, 3], WITH_NAN, side) for side in ("left", "right")),
    row("searchsorted", sample("int32", 0), sample("int32", 2), out_type=Named("int64")),
    row("searchsorted", sample("int32", 2, 1), sample("int32", 3, 1)).raises(INVALID),
    row("searchsorted", [1], sample("int32", 1), "middle").raises("ValueError"),
    row("math.invert_permutation", array([3, 0, 2, 1], "int64")),
    row("math.invert_permutation", array([0, 0, 1], "int32")).raises(INVALID),
    row("math.invert_permutation", array([0, 2], "int32")).raises(INVALID),
    *(
        row(f"math.{op}", array(values, "int32"))
        for op in ("is_non_decreasing", "is_strictly_increasing")
        for values in ([[1, 2], [2, 3]], [1, 2], [])
    ),
]
