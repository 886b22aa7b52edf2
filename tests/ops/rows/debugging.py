from math import inf, nan

from ops.table import Named, array, row, sample

INVALID = "InvalidArgumentError"
LOW, HIGH = array([[1, 2]], "float32"), array([3, 4], "float32")
MATRIX = sample("int32", 2, 3)

# For each assertion, arguments that pass and arguments that fail.
VALUES = {
    "Assert": ((array(True, "bool"), ["x is", LOW]), (array(False, "bool"), ["x is", LOW])),
    "assert_equal": ((sample("string", 3), sample("string", 3)), (LOW, HIGH)),
    "assert_none_equal": ((LOW, HIGH), (LOW, 2)),
    "assert_less": ((LOW, HIGH), (LOW, LOW)),
    "assert_less_equal": ((LOW, LOW), (HIGH, LOW)),
    "assert_greater": ((HIGH, LOW), (LOW, LOW)),
    "assert_greater_equal": ((sample("int32", 0), 9), (array(nan, "float32"), 0)),
    "assert_positive": ((LOW,), (LOW - 1,)),
    "assert_negative": ((-LOW,), (1 - LOW,)),
    "assert_non_negative": ((LOW - 1,), (-LOW,)),
    "assert_non_positive": ((1 - LOW,), (LOW,)),
    "assert_near": ((LOW, LOW + 1e-6), (LOW, LOW + 1e-4)),
    "check_numerics": ((LOW, "loss"), (LOW * nan, "loss")),
    "assert_all_finite": ((LOW, "loss"), (LOW * inf, "loss")),
}
SHAPES = {
    "assert_rank": ((MATRIX, 2), (MATRIX, 1)),
    "assert_rank_at_least": ((MATRIX, 1), (MATRIX, 3)),
    "assert_rank_in": ((MATRIX, [0, 2]), (MATRIX, [0, 1])),
    "assert_scalar": ((array(1, "int32"),), (HIGH,)),
    "assert_shapes": (
        ([(MATRIX, ("N", 3)), (HIGH, "N"), (LOW, (..., "N")), (LOW, (None, "."))],),
        ([(MATRIX, ("N", "N"))],),
    ),
}
TYPES = {
    "assert_type": ((LOW, Named("float32")), (LOW, Named("int32"))),
    "assert_integer": ((MATRIX,), (LOW,)),
}

ROWS = [
    *(
        each
        for cases, error in ((VALUES, INVALID), (SHAPES, "ValueError"), (TYPES, "TypeError"))
        for op, (good, bad) in cases.items()
        for each in (row(f"debugging.{op}", *good), row(f"debugging.{op}", *bad).raises(error))
    ),
    row("debugging.assert_near", LOW, HIGH, atol=2.5, rtol=0),
    row("debugging.assert_equal", MATRIX, sample("int32", 2)).raises(INVALID),
    row("debugging.assert_same_float_dtype", [LOW, HIGH]).through(lambda tf, op, x: op(x).name),
    row("debugging.assert_same_float_dtype", [LOW, MATRIX]).raises("ValueError"),
    row("debugging.is_numeric_tensor", LOW),
]
