"""Convolution and pooling."""

import numpy as np
from ops.table import fixed, row, sample


def floats(*shape):
    return sample("float32", *shape, low=-1, high=1)


def with_open_shapes(name, *args, **kwargs):
    return row(f"nn.{name}", *args, **kwargs).with_gradient().within(5e-5)


def conv(name, *args, **kwargs):
    """Most rows skip unknown dimensions, with which windows take long to compile."""
    return with_open_shapes(name, *args, **kwargs).static()


IMAGES, FILTERS = floats(2, 7, 6, 3), floats(3, 2, 3, 4)
SIGNALS, VOLUMES = floats(2, 9, 4), floats(1, 4, 5, 4, 2)
EXPLICIT = [[0, 0], [1, 2], [0, 1], [0, 0]]

ROWS = [
    *(
        conv("conv2d", IMAGES, FILTERS, s, p)
        for s in (1, [2, 3])
        for p in ("SAME", "VALID", EXPLICIT)
    ),
    conv("conv2d", IMAGES, FILTERS, [1, 1, 1, 1], "SAME", dilations=[2, 3]),
    conv("conv2d", floats(1, 4, 4, 16), floats(3, 3, 16, 5), 2, "SAME"),
    conv("conv2d", IMAGES, floats(1, 1, 3, 2), 1, "SAME"),
    with_open_shapes("conv2d", floats(2, 3, 7, 6), FILTERS, [1, 1, 2, 1], "SAME", "NCHW"),
    conv("conv2d", floats(2, 2, 4, 4, 3), FILTERS, 1, "VALID"),
    row("nn.conv2d", floats(1, 5, 5, 6), FILTERS, 1, "SAME"),
    row("nn.conv2d", IMAGES[:0], FILTERS, 1, "SAME").differs(
        "It keeps the input's channels", floats(0, 7, 6, 4)
    ),
    row("nn.conv2d", IMAGES.astype("float64"), FILTERS.astype("float64"), 2, "SAME"),
    row("nn.conv2d", IMAGES.astype("float16"), FILTERS.astype("float16"), 2, "SAME"),
    row("nn.conv2d", floats(1, 5, 5, 4), FILTERS, 1, "SAME").raises("InvalidArgumentError"),
    row("nn.conv2d", IMAGES, floats(9, 9, 3, 1), 1, "VALID").raises("InvalidArgumentError"),
    row("nn.conv2d", IMAGES, FILTERS, 1, "same").raises("InvalidArgumentError"),
    row("nn.conv2d", IMAGES[0], FILTERS, 1, "SAME").raises("InvalidArgumentError"),
    conv("conv1d", SIGNALS, floats(3, 4, 2), 2, "SAME"),
    conv("conv1d", SIGNALS, floats(3, 4, 2), 1, "VALID", dilations=2),
    conv("conv3d", VOLUMES, floats(2, 3, 2, 2, 3), [1, 1, 2, 1, 1], "SAME"),
    conv("convolution", SIGNALS, floats(2, 4, 3), padding="SAME", dilations=[3]),
    conv("atrous_conv2d", IMAGES, FILTERS, 2, "SAME"),
    conv("conv2d_transpose", floats(2, 4, 3, 4), FILTERS, [2, 7, 6, 3], 2),
    conv(
        "conv2d_transpose",
        floats(2, 3, 3, 4),
        FILTERS,
        fixed([2, 8, 7, 3]).astype("int32"),
        2,
        "VALID",
    ),
    row("nn.conv2d_transpose", floats(2, 4, 3, 4), FILTERS, [2, 9, 6, 3], 2)
    .differs("It raises AbortedError")
    .raises("InvalidArgumentError"),
    with_open_shapes("conv1d_transpose", SIGNALS, floats(3, 2, 4), [2, 18, 2], 2),
    conv("conv3d_transpose", VOLUMES, floats(2, 2, 2, 1, 2), [1, 4, 5, 4, 1], 1),
    conv("conv_transpose", SIGNALS, floats(3, 2, 4), [2, 11, 2], 1, "VALID"),
    with_open_shapes("depthwise_conv2d", IMAGES, FILTERS, [1, 2, 2, 1], "SAME"),
    conv(
        "depthwise_conv2d",
        floats(1, 6, 6, 16),
        floats(2, 2, 16, 1),
        [1] * 4,
        "VALID",
        dilations=[2, 2],
    ),
    conv("separable_conv2d", IMAGES, FILTERS, floats(1, 1, 12, 2), [1] * 4, "VALID"),
    *(
        conv(name, IMAGES, size, strides, padding)
        for name in ("max_pool2d", "avg_pool2d")
        for size, strides, padding in ((2, 2, "VALID"), (3, 2, "SAME"), ([2, 3], 1, "SAME"))
    ),
    conv("max_pool2d", np.round(IMAGES), 2, 1, "SAME"),
    conv("max_pool2d", IMAGES, 3, 2, EXPLICIT),
    row("nn.max_pool2d", IMAGES, 2, 2, "SAME", "NCHW"),
    row("nn.max_pool2d", sample("int32", 1, 3, 3, 20), 2, 2, "SAME"),
    row("nn.max_pool2d", floats(1, 2, 2, 4), [1, 1, 1, 2], [1, 1, 1, 2], "VALID"),
    row("nn.max_pool2d", IMAGES[:0], 2, 2, "VALID"),
    row("nn.max_pool2d", IMAGES, 12, 1, "VALID").raises("InvalidArgumentError"),
    row("nn.avg_pool2d", IMAGES.astype("float16"), 2, 2, "SAME"),
    *(with_open_shapes(name, SIGNALS, 3, 2, "SAME") for name in ("max_pool1d", "avg_pool1d")),
    *(conv(name, VOLUMES, 2, 2, "SAME") for name in ("max_pool3d", "avg_pool3d")),
    *(conv(name, SIGNALS, 2, 1, "VALID") for name in ("max_pool", "avg_pool")),
    conv("pool", IMAGES, [2, 2], "MAX", dilations=[2, 1]),
    conv("space_to_depth", floats(1, 4, 6, 2), 2),
    conv("depth_to_space", floats(1, 2, 3, 8), 2),
    row("nn.space_to_depth", IMAGES, 2).raises("InvalidArgumentError"),
]
