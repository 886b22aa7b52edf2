from ops.table import INTEGERS, array, row, sample

ROWS = [
    *(
        row(f"bitwise.{op}", sample(d, 2, 3, low=-99, high=99), sample(d, 3, low=-3, high=70))
        for op in ("bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift")
        for d in ("int8", "int32", "uint16", "uint64")
    ),
    *(row("bitwise.invert", sample(d, 5)) for d in INTEGERS),
    row("bitwise.left_shift", array([1, -1], "int64"), 40),
    row("bitwise.bitwise_and", sample("int32", 0, 2), 1),
    row("bitwise.bitwise_or", sample("bool", 2), sample("bool", 2)).raises("InvalidArgumentError"),
    row("bitwise.invert", sample("float32", 2)).raises("InvalidArgumentError"),
]
