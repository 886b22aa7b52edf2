"""`tf.image`, apart from what is random."""

import numpy as np
from ops.table import Named, array, fixed, row, sample

IMAGE = sample("float32", 7, 10, 3, low=0, high=1)
BATCH = sample("float32", 2, 5, 4, 2, low=0, high=1)
BYTES = sample("uint8", 7, 10, 3, low=0, high=256)
METHODS = "bilinear nearest bicubic area lanczos3 lanczos5 gaussian mitchellcubic".split()


def number(value):
    return array(value, "int32")


def levels_apart(tf, op, *args):
    """A float that is nearly whole may become either integer."""
    return tf.cast(op(*args), tf.float32) / 255


def decoded(tf, op, image, **options):
    return tf.image.decode_jpeg(op(image, **options), dct_method="INTEGER_ACCURATE")


def through_png(tf, op, image, **options):
    return op(tf.image.encode_png(image), **options)


ROWS = [
    *(row("image.resize", IMAGE, [4, 23], method).static() for method in METHODS),
    *(row("image.resize", IMAGE, [9, 3], method, antialias=True) for method in METHODS),
    *(row("image.resize", BYTES, [11, 6], method).within(0) for method in ("bilinear", "nearest")),
    *(
        row("image.resize", BATCH, [3, 7], m).with_gradient().static()
        for m in ("bilinear", "nearest", "bicubic", "lanczos3")
    ),
    row("image.resize", IMAGE, fixed(number([5, 13]))).within(0),
    row("image.resize", IMAGE.astype("float64"), [5, 5], preserve_aspect_ratio=True),
    row("image.resize", BATCH[:0], [2, 2]),
    row("image.resize", IMAGE, [0, 2]).raises("InvalidArgumentError"),
    row("image.resize", IMAGE[:0], [2, 2]).raises("InvalidArgumentError"),
    row("image.resize", IMAGE[0], [2, 2]).raises("ValueError"),
    row("image.resize", IMAGE, [2, 2], "cubic").raises("ValueError"),
    row("image.resize_with_pad", IMAGE, 9, 8),
    row("image.resize_with_pad", BATCH, 4, 9, "nearest"),
    row("image.crop_to_bounding_box", IMAGE, 1, 2, 3, 4).with_gradient(),
    row("image.crop_to_bounding_box", BATCH, *map(number, (2, 0, 3, 4))),
    row("image.crop_to_bounding_box", IMAGE, 5, 2, 3, 4).raises("ValueError"),
    row("image.pad_to_bounding_box", BATCH, 1, number(2), 7, 6).with_gradient(),
    row("image.pad_to_bounding_box", IMAGE, 1, 0, 7, 10).raises("ValueError"),
    *(row("image.resize_with_crop_or_pad", BYTES, *size) for size in ((4, 13), (10, 7))),
    *(row("image.central_crop", BYTES, fraction) for fraction in (0.5, 0.3, 1.0)),
    row("image.central_crop", BYTES, 0.0).raises("ValueError"),
    *(
        row(f"image.{name}", x)
        for name in ("flip_left_right", "flip_up_down", "transpose")
        for x in (BYTES, BATCH)
    ),
    *(row("image.rot90", BATCH, k) for turns in range(-1, 3) for k in (turns, number(turns))),
    row("image.extract_patches", BATCH, [1, 2, 3, 1], [1, 2, 1, 1], [1, 2, 1, 1], "SAME"),
    *(
        row("image.convert_image_dtype", x, Named(dtype)).within(0)
        for x in (BYTES, IMAGE, sample("int16", 9, low=0, high=32768))
        for dtype in ("uint8", "uint16", "int32", "float32")
    ),
    row("image.convert_image_dtype", 3 * IMAGE - 1, Named("uint8"), saturate=True),
    row("image.rgb_to_grayscale", IMAGE).with_gradient(),
    row("image.rgb_to_grayscale", BYTES),
    row("image.rgb_to_grayscale", BATCH).raises("InvalidArgumentError"),
    row("image.grayscale_to_rgb", BYTES[..., :1]),
    *(
        row(f"image.{name}", x)
        for name in ("rgb_to_hsv", "hsv_to_rgb")
        for x in (IMAGE, np.round(IMAGE))
    ),
    row("image.adjust_brightness", IMAGE, 0.3),
    row("image.adjust_brightness", BYTES, -0.3),
    row("image.adjust_contrast", BATCH, 1.7),
    row("image.adjust_gamma", IMAGE, 0.5, 2),
    *(
        row("image.adjust_hue", x, delta)
        for x in (IMAGE, np.round(IMAGE), IMAGE - 1)
        for delta in (0.2, -0.7)
    ),
    row("image.adjust_hue", IMAGE, 1.5).raises("ValueError"),
    *(
        row("image.adjust_saturation", x, factor)
        for x in (IMAGE, np.round(IMAGE))
        for factor in (0.4, 3.0)
    ),
    *(
        row(f"image.adjust_{name}", BYTES, 0.6).through(levels_apart).within(4e-3)
        for name in ("contrast", "hue", "saturation")
    ),
    *(row("image.per_image_standardization", x) for x in (BYTES, BATCH, 0 * IMAGE)),
    row("image.total_variation", BATCH).with_gradient(),
    row("image.is_jpeg", np.array([b"\xff\xd8\xff\xe0", b"\xff\xd8", b"", b"text"], object)),
    row("image.encode_jpeg", BYTES).through(decoded),
    row("image.encode_jpeg", BYTES[..., :1], quality=60, progressive=True).through(decoded),
    row("image.encode_jpeg", BYTES, chroma_downsampling=False).through(decoded),
    *(
        row("image.decode_png", BYTES, channels=channels).through(through_png)
        for channels in (0, 1, 4)
    ),
    row("image.decode_png", BYTES[..., :2], channels=3, dtype=Named("uint16")).through(through_png),
    row("image.decode_image", BYTES, dtype=Named("float32")).through(through_png),
    row("image.decode_jpeg", array("no image", "string")).raises("InvalidArgumentError"),
]
