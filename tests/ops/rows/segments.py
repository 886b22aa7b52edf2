from math import inf, nan

from ops.table import Named, array, row, sample

INVALID = "InvalidArgumentError"
DATA = sample("float64", 5, 2)
SORTED = array([1, 1, 3, 3, 3], "int32")
SCATTERED = array([3, -1, 0, 3, 0], "int64")
BINS = sample("int32", 2, 6, low=0, high=7)
VALUES = array([[-1, 0, 1.5], [2, 5, inf]], "float32")

ROWS = [
    *(
        each
        for op in (f"math.segment_{kind}" for kind in ("sum", "prod", "max", "min", "mean"))
        for each in (
            row(op, DATA, SORTED).with_gradient(),
            row(op, sample("int32", 5), SORTED),
            row(op, sample("float32", 0, 2), sample("int32", 0)),
        )
    ),
    row("math.segment_max", array([1, nan, -inf], "float32"), [0, 0, 1]),
    row("math.segment_sum", DATA, SORTED[::-1]).raises(INVALID),
    row("math.segment_sum", DATA, SORTED - 2).raises(INVALID),
    row("math.segment_sum", DATA, SORTED[1:]).raises(INVALID),
    *(
        each
        for kind in ("sum", "prod", "max", "min", "mean", "sqrt_n")
        for each in (
            row(f"math.unsorted_segment_{kind}", DATA, SCATTERED, 5).with_gradient(),
            row(f"math.unsorted_segment_{kind}", sample("float32", 2, 6), BINS, array(8, "int32")),
        )
    ),
    *(
        row("math.unsorted_segment_sum", sample(d, 5), SCATTERED, 4)
        for d in ("uint8", "float16", "complex64")
    ),
    row("math.unsorted_segment_max", sample("int32", 5), SCATTERED, 4),
    row("math.unsorted_segment_mean", sample("int32", 5), SCATTERED, 4),
    row("math.unsorted_segment_sum", DATA, array(1, "int32"), 2),
    row("math.unsorted_segment_sum", sample("float32", 0, 2), sample("int32", 0), 0),
    row("math.unsorted_segment_sum", DATA, SCATTERED, 3).raises(INVALID),
    row("math.unsorted_segment_sum", DATA, SCATTERED, array(-1, "int32")).raises(INVALID),
    row("math.bincount", BINS),
    row("math.bincount", BINS, axis=-1, maxlength=4),
    row("math.bincount", BINS, minlength=array(9, "int32"), dtype=Named("float32")),
    row("math.bincount", BINS, minlength=3, maxlength=3, binary_output=True),
    row("math.bincount", BINS, sample("float64", 2, 6)),
    row("math.bincount", sample("int64", 0)),
    row("math.bincount", SCATTERED).raises(INVALID),
    row("math.bincount", BINS, sample("float32", 2)).raises(INVALID),
    row("math.bincount", BINS, axis=1).raises("ValueError"),
    row("math.confusion_matrix", BINS[0], BINS[1]),
    row(
        "math.confusion_matrix", BINS[0], BINS[1, :, None], 8, sample("int32", 6), Named("float32")
    ),
    row("math.confusion_matrix", BINS[0], BINS[1], 2).raises(INVALID),
    row("math.confusion_matrix", SORTED, SCATTERED).raises(INVALID),
    row("math.confusion_matrix", SORTED, SORTED[:1]).raises(INVALID),
    row("histogram_fixed_width", VALUES, [0.0, 5.0], 5),
    row("histogram_fixed_width", BINS, array([0, 7], "int32"), array(3, "int32"), Named("int64")),
    row("histogram_fixed_width", sample("float32", 500), [-3.0, 3.0]),
    row("histogram_fixed_width", array([nan], "float32"), [0.0, 5.0]).raises(INVALID),
    row("histogram_fixed_width", VALUES, [5.0, 5.0]).raises(INVALID),
    row("histogram_fixed_width_bins", VALUES, [0.0, 5.0], 5),
]
