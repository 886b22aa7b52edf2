from ops.table import Named, array, fixed, row, sample

INVALID = "InvalidArgumentError"
SOME = ("bool", "int8", "float16", "complex128", "string")
VECTOR, MATRIX, CUBE = sample("float32", 4), sample("float32", 3, 4), sample("float32", 2, 3, 4)
EMPTY = sample("float32", 0, 4)
IMAGES = sample("float32", 2, 4, 6, 4)


def ints(values):
    return fixed(array(values, "int32"))


MEASURES = [
    *(row(op, x) for op in ("shape", "size", "rank") for x in (CUBE, EMPTY, sample("string"))),
    row("shape", MATRIX, Named("int64")),
    row("shape_n", [MATRIX, VECTOR]),
    row("broadcast_dynamic_shape", ints([3, 1]), ints([2, 1, 5])),
    row("broadcast_dynamic_shape", ints([3]), ints([2])).raises(INVALID),
    row("ensure_shape", MATRIX, [None, 4]),
    row("ensure_shape", MATRIX, [None, 5]).raises(INVALID),
]
RESHAPES = [
    *(row("reshape", sample(d, 2, 6), [3, -1]) for d in SOME),
    row("reshape", CUBE, ints([-1, 2, 2])).with_gradient(),
    row("reshape", CUBE, [ints(4), -1]),
    row("reshape", sample("int32", 1, 1), []),
    row("reshape", EMPTY, [-1, 2]),
    row("reshape", EMPTY, [0, -1, 2]).static(),
    row("reshape", MATRIX, [5, -1]).raises(INVALID),
    row("reshape", MATRIX, ints([-1, -1])).raises(INVALID),
    *(row("expand_dims", MATRIX, axis) for axis in (0, 1, -1, ints(1))),
    row("expand_dims", MATRIX, 3).raises(INVALID),
    row("squeeze", sample("int32", 1, 3, 1)),
    row("squeeze", sample("float32", 1, 3, 1), [-1]).with_gradient(),
    row("squeeze", MATRIX, 0).raises(INVALID),
    *(row("transpose", sample(d, 2, 3)) for d in SOME),
    row("transpose", CUBE, [1, 2, 0]).with_gradient(),
    row("transpose", CUBE, ints([-1, 0, 1])),
    row("transpose", sample("complex64", 2, 3), conjugate=True),
    row("transpose", MATRIX, [0, 0]).raises(INVALID),
    row("broadcast_to", sample("float32", 3, 1), ints([2, 3, 4])).with_gradient(),
    row("broadcast_to", sample("string", 2), [0, 2]),
    row("broadcast_to", VECTOR, [2, 3]).raises(INVALID),
]
JOINS = [
    *(row("concat", [sample(d, 2, 3), sample(d, 2, 1)], -1) for d in SOME),
    row("concat", [MATRIX, EMPTY, [[1, 2, 3, 4]]], 0).with_gradient(),
    row("concat", [MATRIX, MATRIX], ints(1)),
    row("concat", [MATRIX, EMPTY], 1).raises(INVALID),
    row("concat", [VECTOR, sample("int32", 2)], 0).raises(INVALID),
    *(row("stack", [sample(d, 3), sample(d, 3, seed=1)]) for d in SOME),
    row("stack", [MATRIX, MATRIX + 1], -2).with_gradient(),
    row("stack", [1, ints(2)]),
    row("stack", [VECTOR, sample("float32", 3)]).raises(INVALID),
    row("unstack", sample("string", 2)).static(),
    row("unstack", CUBE, 3, 1).with_gradient(),
    row("unstack", MATRIX, 2).raises(INVALID),
    row("split", MATRIX, 2, 1).with_gradient(),
    row("split", MATRIX, [1, -1, 0]),
    row("split", sample("string", 5), ints([-1, 2])),
    row("split", MATRIX, 2).raises(INVALID),
    row("split", MATRIX, [1, 1]).raises(INVALID),
    *(row("tile", sample(d, 2, 3), [2, 1]) for d in SOME),
    row("tile", MATRIX, ints([2, 3])).with_gradient(),
    row("tile", VECTOR, [0]),
    row("tile", VECTOR, ints([-1])).raises(INVALID),
    row("repeat", MATRIX, 2),
    row("repeat", MATRIX, ints(3), -1).with_gradient(),
    row("repeat", MATRIX, array([2, 0, 1], "int32"), 0).with_gradient(),
    row("repeat", sample("string", 3), array([0, 0, 0], "int64")),
    row("repeat", VECTOR, array([1, 2], "int32")).raises("ValueError"),
    *(row("pad", sample(d, 2, 2), [[1, 0], [0, 2]]) for d in SOME),
    row("pad", MATRIX, ints([[0, 1], [2, 0]]), constant_values=7).with_gradient(),
    row("pad", MATRIX, [[2, 1], [0, 3]], "REFLECT").with_gradient(),
    row("pad", MATRIX, ints([[3, 0], [1, 4]]), "symmetric"),
    row("pad", EMPTY, [[1, 0], [0, 0]]),
    row("pad", VECTOR, [[4, 0]], "REFLECT").raises(INVALID),
    row("pad", VECTOR, ints([[-1, 2]])).raises(INVALID),
    row("meshgrid", VECTOR, sample("float32", 2), sample("float32", 3)),
    row("meshgrid", VECTOR, sample("float32", 2), indexing="ij"),
]
REORDERINGS = [
    row("reverse", CUBE, [0, -1]).with_gradient(),
    row("reverse", sample("string", 3), [0]),
    row("reverse", EMPTY, [0]),
    row("reverse", MATRIX, [1, -1]).raises(INVALID),
    row("reverse_sequence", CUBE, array([2, 3], "int32"), 1).with_gradient(),
    row("reverse_sequence", CUBE, array([0, 1, 2, 2], "int64"), 0, 2),
    row("reverse_sequence", MATRIX, array([1, 5, 0], "int32"), 1).raises(INVALID),
    row("roll", MATRIX, ints(-5), 1).with_gradient(),
    row("roll", CUBE, [1, 2, 1], [0, 2, 2]),
    row("roll", EMPTY, 1, 0),
    row("space_to_batch", IMAGES, [2, 4], [[0, 0], [2, 0]]),
    row("space_to_batch_nd", IMAGES, [3], [[1, 1]]),
    row("batch_to_space", sample("int32", 8, 2, 3, 2), [2, 2], [[0, 1], [2, 0]]),
]
ROWS = MEASURES + RESHAPES + JOINS + REORDERINGS
