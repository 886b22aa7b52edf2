from ops.table import Named, array, fixed, row, sample

INVALID = "InvalidArgumentError"
SOME = ("bool", "uint8", "bfloat16", "complex64", "string")
VECTOR, MATRIX, CUBE = sample("float32", 4), sample("float32", 3, 4), sample("float32", 2, 3, 4)
MASK = sample("bool", 3, 4)
ALL = slice(None)


def ints(values, dtype="int32"):
    return array(values, dtype)


def tuples(values):
    return fixed(ints(values))


def subscript(key, *bounds):
    """`CUBE[key]`, or with `key(*bounds)` for bounds that are tensors."""

    def caller(tf, op, x, *tensors):
        return x[key(*tensors) if bounds else key]

    return row("identity", CUBE, *bounds).through(caller)


SELECTIONS = [
    *(row("where", MASK, sample(d, 4), sample(d, 3, 1)) for d in SOME),
    row("where", MASK, MATRIX, 0).with_gradient(),
    *(row("where", x) for x in (MASK, sample("int32", 5), sample("bool", 2, 0, 2), CUBE > 1)),
    row("where", MASK, MATRIX).raises("ValueError"),
    row("where", MASK, MATRIX, sample("int32", 4)).raises(INVALID),
    row("boolean_mask", MATRIX, MASK).with_gradient(),
    row("boolean_mask", CUBE, MASK, 1),
    row("boolean_mask", sample("string", 3, 2), [True, False, True]),
    row("boolean_mask", MATRIX, sample("bool", 2)).raises("ValueError"),
    row("sequence_mask", ints([[1, 0], [3, -1]])),
    row("sequence_mask", ints([1, 5], "int64"), ints(3), Named("float32")),
    row("sequence_mask", sample("int32", 0)),
    row("unravel_index", ints([0, 7, 23]), [2, 3, 4]),
    row("unravel_index", ints(24), [2, 3, 4]).raises(INVALID),
]
GATHERS = [
    *(row("gather", sample(d, 3, 2), ints([2, 0, 2])) for d in SOME),
    row("gather", CUBE, ints([[3, 0], [3, 1]], "int64"), axis=-1).with_gradient(),
    row("gather", MATRIX, ints(1)),
    row("gather", MATRIX, sample("int32", 0)),
    row("gather", MATRIX, ints([3, 0, 1]), batch_dims=1).with_gradient(),
    row("gather", CUBE, ints([[3, 0], [1, 1]]), axis=2, batch_dims=1),
    row("gather", CUBE, sample("int32", 2, 3, 5, low=0), batch_dims=-1),
    row("gather", MATRIX, ints([3])).raises(INVALID),
    row("gather", MATRIX, ints([-1])).raises(INVALID),
    row("gather", MATRIX, ints([[0], [1]]), batch_dims=1).raises(INVALID),
    row("gather_nd", CUBE, tuples([[1, 2], [0, 0], [1, 2]])).with_gradient(),
    row("gather_nd", CUBE, ints([[1, 2, 3]])),
    row("gather_nd", CUBE, tuples([[1, 2], [2, 0], [0, -1]]), bad_indices_policy="IGNORE"),
    row("gather_nd", sample("string", 2, 2), [1, 0]),
    row("gather_nd", MATRIX, [[ints(2), 1]]),
    row("gather_nd", CUBE, tuples([[[2]], [[0]]]), 1),
    row("gather_nd", MATRIX, tuples([[0, 4]])).raises(INVALID),
]
SLICES = [
    row("slice", CUBE, [1, 0, 1], [1, -1, 2]).with_gradient(),
    row("slice", MATRIX, tuples([3, 1]), tuples([0, -1])),
    row("slice", MATRIX, tuples([2, 0]), [2, 1]).raises(INVALID),
    row("strided_slice", CUBE, tuples([0, 2]), tuples([9, 0]), [1, -1]),
    row("strided_slice", CUBE, [1, 0, 0, 0], [2, 0, 0, 0], [1, 1, 1, -2], 8, 8, 2, 4, 1),
    *map(subscript, [-1, (0, 1, 2), (ALL, None, slice(1, None)), (..., slice(None, None, -2))]),
    *map(subscript, [slice(5, 1), (None, ..., None), (1, slice(-9, 9), -1)]),
    subscript(lambda i, j: (i, ..., j), ints(-1), ints(2)).with_gradient(),
    subscript(lambda a, b, c: (..., slice(a, b, c)), ints(-1), ints(-9), ints(-3)),
    subscript(lambda mask: mask, sample("bool", 2, 3)),
    subscript(lambda i: i, ints(2)).raises(INVALID),
    subscript(lambda i: i, ints([0, 1])).raises("TypeError"),
]
TWICE = tuples([[2, 1], [0, 3], [2, 1]])
SCATTERS = [
    *(
        row(f"tensor_scatter_nd_{op}", sample(d, 3, 4), TWICE, sample(d, 3))
        for op in ("update", "add", "sub", "max", "min")
        for d in ("int32", "float64")
    ),
    *(row("tensor_scatter_nd_update", sample(d, 3, 2), [[1]], sample(d, 1, 2)) for d in SOME),
    row("tensor_scatter_nd_update", MATRIX, [[ints(2), 0]], [array(9, "float32")]).with_gradient(),
    row("tensor_scatter_nd_add", MATRIX, TWICE, sample("float32", 3)).with_gradient(),
    row("tensor_scatter_nd_add", MATRIX, fixed(sample("int32", 0, 2)), sample("float32", 0)),
    row("tensor_scatter_nd_update", VECTOR, tuples([[4]]), [1]).raises(INVALID),
    row("tensor_scatter_nd_update", VECTOR, tuples([[0]]), VECTOR).raises(INVALID),
    row("scatter_nd", TWICE, sample("float32", 3), [3, 4]).with_gradient(),
    row("scatter_nd", tuples([[1], [1]]), sample("bool", 2, 3), tuples([2, 3])),
    row("scatter_nd", tuples([[2], [3], [-1]]), ints([1, 2, 3]), [3], bad_indices_policy="IGNORE"),
    row("scatter_nd", tuples([[0]]), [1], [3], bad_indices_policy="skip").raises(INVALID),
    row("scatter_nd", tuples([[-1]]), [1], [3]).raises(INVALID),
    row("dynamic_partition", MATRIX, ints([2, 0, 2]), 3).with_gradient(),
    row("dynamic_partition", sample("string", 2), ints(1), 2),
    row("dynamic_partition", VECTOR, ints([0, 1, 2, 0]), 2).raises(INVALID),
    row("dynamic_stitch", [ints([3, 0, 1]), ints(2)], [MATRIX, VECTOR]).with_gradient(),
    row("dynamic_stitch", [ints([0, 1]), ints([1])], [ints([5, 6]), ints([7])]),
    row("dynamic_stitch", [ints([-1])], [ints([5])]).raises(INVALID),
]
ROWS = SELECTIONS + GATHERS + SLICES + SCATTERS
