from math import inf, nan

from ops.table import (
    COMPLEX,
    FLOATS,
    HALVES,
    INTEGERS,
    NUMBERS,
    Named,
    array,
    fixed,
    row,
    sample,
)

INVALID = "InvalidArgumentError"
SPECIAL = array([0.0, -0.0, 0.5, -0.5, 1, -1, 2.5, -3, 100, -100, inf, -inf, nan], "float32")
MATRIX = sample("float32", 3, 5)
CUBE = sample("float64", 2, 3, 4)
EMPTY = sample("float32", 0, 3)
WITH_ZEROS = array([[0, 2, 0, -3], [1.5, 0, 0, 4]], "float32")

ANALYTIC = (
    *("exp", "expm1", "log", "log1p", "sqrt", "rsqrt", "reciprocal", "square", "negative"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "atanh"),
    *("sigmoid", "abs", "sign", "reciprocal_no_nan", "real", "imag", "conj", "angle"),
)
REAL_ONLY = ("erf", "erfc", "lgamma", "digamma", "log_sigmoid", "floor", "ceil", "round", "rint")
INVERSES = ("erfinv", "erfcinv", "ndtri")


def unit(dtype, *shape):
    return sample(dtype, *shape, low=0.05, high=0.95)


def divisor(dtype, *shape):
    values = sample(dtype, *shape, seed=1)
    values[values == 0] = 3
    return values


UNARY = [
    *(row(f"math.{op}", SPECIAL) for op in (*ANALYTIC, *REAL_ONLY, *INVERSES, "acosh")),
    *(row(f"math.{op}", unit("float64", 2, 3)).with_gradient() for op in ANALYTIC + INVERSES),
    *(row(f"math.{op}", CUBE).with_gradient().within(1e-9) for op in REAL_ONLY),
    *(row(f"math.{op}", sample("complex64", 3, low=-1, high=1)) for op in ANALYTIC),
    *(
        row(f"math.{op}", unit(d, 9))
        for op in ("exp", "log", "tanh", "sigmoid", "rsqrt", "erf", "round", "abs")
        for d in HALVES
    ),
    *(
        row(f"math.{op}", sample(d, 5))
        for op in ("abs", "sign", "negative", "square")
        for d in ("int8", "int64")
    ),
    *(row(f"math.{op}", SPECIAL) for op in ("is_nan", "is_inf", "is_finite")),
    row("math.acosh", sample("float64", 4, low=1.1, high=9)).with_gradient(),
    row("math.round", array([1, -2], "int32")),
    row("math.sigmoid", array([-200, 0, 200], "float32")).with_gradient(),
    row("math.log_sigmoid", array([-200, 0, 200], "float32")).with_gradient(),
    row("math.erfinv", array([0, 1e-20, -0.5, 0.999999], "float64")).with_gradient().within(1e-9),
    row("math.ndtri", array([1e-300, 1e-20, 0.5], "float64")),
    row("math.lbeta", unit("float64", 2, 3)).with_gradient(),
    row("math.logical_not", sample("bool", 5)),
    row("math.exp", EMPTY),
    row("math.sqrt", 2.0),
    *(row(f"math.{op}", sample("int32", 2)).raises(INVALID) for op in ("exp", "floor", "is_nan")),
]

BINARY = [
    *(
        row(f"math.{op}", sample(d, 2, 3), divisor(d, 3))
        for op in ("multiply", "equal")
        for d in NUMBERS
    ),
    *(
        row(f"math.{op}", sample(d, 2, 1), divisor(d, 3))
        for op in ("add", "subtract", "divide", "truediv", "not_equal")
        for d in ("int16", "uint8", "int64", "bfloat16", "complex128")
    ),
    *(
        row(op, sample(d, 3, 4, low=-9, high=9), divisor(d, 4))
        for op in ("math.floordiv", "math.floormod", "math.maximum", "math.minimum", "truncatediv")
        for d in ("int8", "int32", "uint32", "float16", "float64")
    ),
    *(row("truncatemod", sample(d, 9), divisor(d, 9)) for d in ("int32", "int64", "float32")),
    *(
        row(f"math.{op}", SPECIAL[:, None], SPECIAL)
        for op in (
            *("less", "less_equal", "greater", "greater_equal", "equal", "maximum", "minimum"),
            *("divide", "divide_no_nan", "multiply_no_nan", "xdivy", "xlogy", "xlog1py"),
            *("pow", "atan2", "floordiv", "mod", "squared_difference"),
        )
    ),
    *(
        row(op, unit("float64", 2, 1), unit("float64", 3)).with_gradient()
        for op in (
            *("math.pow", "math.atan2", "math.squared_difference", "realdiv", "math.maximum"),
            *("math.xlogy", "math.xlog1py", "math.xdivy"),
        )
    ),
    *(
        row(f"math.{op}", WITH_ZEROS, array([0, 0, 2, 3], "float32")).with_gradient()
        for op in ("divide_no_nan", "multiply_no_nan", "minimum")
    ),
    *(
        row(f"math.{op}", array([0, 0, 2], "float32"), array([0, 3, 3], "float32")).with_gradient()
        for op in ("xlogy", "xlog1py", "xdivy")
    ),
    *(
        row(f"math.{op}", sample("complex64", 3), array([0, 1j, 2], "complex64"))
        for op in ("divide_no_nan", "multiply_no_nan", "squared_difference", "pow", "xdivy")
    ),
    *(
        row(f"math.logical_{op}", sample("bool", 4, 1), sample("bool", 5))
        for op in ("and", "or", "xor")
    ),
    *(row(f"math.{op}", sample("string", 6), "a") for op in ("add", "equal", "not_equal")),
    row("math.less", sample("uint64", 5), array(2**63, "uint64")),
    row("math.pow", sample("int32", 5), array([0, 1, 2, 3, 9], "int32")),
    row("math.pow", 2, MATRIX),
    row("math.divide", 1, 2),
    row("math.divide_no_nan", array([1, 2], "int32"), array([2, 0], "int32")),
    row("math.add", EMPTY, sample("float32", 3)),
    row("math.add", sample("int32", 2), sample("int32", 3)).raises(INVALID),
    row("math.add", sample("int32", 2), sample("int64", 2)).raises(INVALID),
    row("math.maximum", sample("int32", 2), 2.5).raises("TypeError"),
    row("math.floordiv", sample("int32", 2), array([1, 0], "int32")).raises(INVALID),
    row("math.pow", sample("int32", 2), array([1, -1], "int32")).raises(INVALID),
    row("math.scalar_mul", 3, MATRIX),
    row("math.scalar_mul", sample("float32", 5), MATRIX).raises("ValueError"),
    row("math.add_n", [MATRIX, MATRIX, MATRIX * 2]).with_gradient(),
    row("math.add_n", [sample("int32", 1), sample("int32", 2)]).raises(INVALID),
    row("math.add_n", []).raises("ValueError"),
    row("math.polyval", [2.0, sample("float32", 5), -1.0], MATRIX).with_gradient(),
    row("math.polyval", [], MATRIX),
    row("clip_by_value", SPECIAL, -1, 1),
    row(
        "clip_by_value", WITH_ZEROS, array(0, "float32"), array([1, 2, 3, 3], "float32")
    ).with_gradient(),
    row("clip_by_value", sample("int64", 5), 3, 2),
    row("clip_by_value", array(1, "int32"), sample("int32", 2), 2).raises("ValueError"),
]

ORDERED = ("reduce_max", "reduce_min")
ARITHMETIC = ("reduce_sum", "reduce_prod", "reduce_mean", "reduce_euclidean_norm")
STATISTICS = ("reduce_variance", "reduce_std", "reduce_logsumexp")

REDUCTIONS = [
    *(
        each
        for op in ORDERED + ARITHMETIC + STATISTICS
        for each in (
            row(f"math.{op}", CUBE, [0, -1], keepdims=True).with_gradient(),
            row(f"math.{op}", MATRIX),
            row(f"math.{op}", unit("float16", 2, 5), -1),
            row(f"math.{op}", EMPTY, 0),
        )
    ),
    *(row("math.reduce_sum", sample(d, 4, 3), 0) for d in INTEGERS + COMPLEX),
    *(
        row(f"math.{op}", sample(d, 3, 7, low=-99, high=99), 1)
        for op in ("reduce_mean", *ORDERED)
        for d in ("int8", "uint8", "int32")
    ),
    *(row(f"math.{op}", sample("complex64", 2, 3), 1) for op in ARITHMETIC + STATISTICS[:2]),
    *(row(f"math.{op}", SPECIAL) for op in ORDERED),
    *(row(f"math.{op}", WITH_ZEROS, 1).with_gradient() for op in ("reduce_prod", *ORDERED)),
    *(row(f"math.{op}", sample("bool", 4, 2), 1) for op in ("reduce_all", "reduce_any")),
    *(row(f"math.{op}", sample("bool", 0)) for op in ("reduce_all", "reduce_any")),
    row("math.reduce_sum", CUBE, []),
    row("math.reduce_sum", CUBE, array(-2, "int32")).with_gradient(),
    row("math.reduce_std", CUBE, fixed([2]), keepdims=True),
    row("math.reduce_mean", sample("int32", 0)),
    row("math.reduce_euclidean_norm", array([3, 5], "int32")),
    row("math.reduce_logsumexp", array([[-inf, -inf], [inf, 1], [900, 901]], "float32"), 1),
    row("math.reduce_sum", MATRIX, 2).raises(INVALID),
    row("math.reduce_sum", MATRIX, array(2, "int32")).raises(INVALID),
    row("math.reduce_sum", MATRIX, [0, 0]).raises(INVALID),
    row("math.reduce_max", sample("bool", 2)).raises(INVALID),
    row("math.reduce_std", sample("int32", 2)).raises("TypeError"),
    *(row("math.count_nonzero", sample(d, 3, 4), 1) for d in ("bool", "string", "int8")),
    row("math.count_nonzero", SPECIAL, keepdims=True, dtype=Named("float32")),
    row("math.zero_fraction", WITH_ZEROS),
    row("math.zero_fraction", EMPTY),
    row("linalg.global_norm", [MATRIX, WITH_ZEROS, EMPTY]).with_gradient(),
    *(
        each
        for op in ("math.argmax", "math.argmin")
        for each in (
            row(op, sample("int32", 6, 5)),
            row(op, sample("bool", 2, 4), 1),
            row(op, CUBE, -1, output_type=Named("int32")),
            row(op, CUBE, array(1, "int64")),
            row(op, array([nan, 1, 2, nan], "float32")),
            row(op, EMPTY, 1),
            row(op, EMPTY).raises(INVALID),
        )
    ),
]

RUNNING = [
    *(
        row(f"math.{op}", CUBE, 1, exclusive, reverse).with_gradient()
        for op in ("cumsum", "cumprod", "cumulative_logsumexp")
        for exclusive, reverse in ((False, False), (True, True))
    ),
    *(row("math.cumsum", sample(d, 6), reverse=True) for d in ("uint8", "complex64", *FLOATS[2:])),
    row("math.cumprod", sample("int64", 2, 4), -1, exclusive=True),
    row("math.cumsum", CUBE, array(-1, "int32")),
    row("math.cumsum", EMPTY, exclusive=True, reverse=True),
    row("math.cumulative_logsumexp", array([-inf, -inf, 900, 901, inf, inf], "float32")),
    row("math.cumsum", array(1, "int32")).raises(INVALID),
]

ROWS = UNARY + BINARY + REDUCTIONS + RUNNING
