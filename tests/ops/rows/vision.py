"""Boxes, measures of images, and morphology."""

import numpy as np
from ops.table import array, row, sample

INVALID = "InvalidArgumentError"
IMAGES = sample("float32", 2, 5, 6, 3, low=0, high=1)
NOISY = IMAGES + sample("float32", 2, 5, 6, 3, low=-0.2, high=0.2)
BYTES = sample("uint8", 13, 12, 3, low=0, high=256)
CORNERS = sample("float32", 2, 14, 3, 2, low=-0.1, high=0.6)
BOXES = np.concatenate([CORNERS, CORNERS + sample("float32", 2, 14, 3, 2, low=0.3, high=0.6)], -1)
SCORES = sample("float32", 2, 14, 3, low=0, high=1)
SOME, RANKS = BOXES[0, :, 0], SCORES[0, :, 0]
# Two that overlap by just a half, one given by its other corners, and one without an area.
EDGES = array([[0, 0, 1, 1], [0, 0, 1, 2], [1, 1, 0, 0.1], [0, 0, 0, 0]], "float32")
CROPS = array([[0.1, 0.15, 0.8, 0.7], [0.9, -0.3, 0.2, 1.2], [0.05, 0.1, 0.6, 0.95]], "float32")
OWNERS = array([1, 0, 1], "int32")
FILTERS = sample("float32", 2, 3, 3, low=0, high=0.5)
WEBP = bytes.fromhex(
    "5249464620000000574542505650384c140000002f010000000f702dd841fec7fffc070f32a2ff01"
)
SMALL_WINDOW = {"filter_size": 3, "filter_sigma": 1.0}


def image(name, *args, **kwargs):
    return row(f"image.{name}", *args, **kwargs)


def mean_crop(tf, op, size, boxes, stateless, **kwargs):
    tf.random.set_seed(0)
    seeds = [{"seed": [n, 0]} if stateless else {} for n in range(250)]
    begin, extent, box = map(
        tf.stack, zip(*(op(size, boxes, **seed, **kwargs) for seed in seeds), strict=True)
    )
    pixels = tf.cast(tf.concat([begin[:, :2], (begin + extent)[:, :2]], 1), tf.float32)
    agree = tf.reduce_all(abs(box[:, 0, 0] * [300, 400, 300, 400] - pixels) < 1e-3)
    return tf.reduce_mean(box, 0), agree, begin[0, 2], extent[0, 2]


def error_of(tf, op, x, *args, **kwargs):
    """TensorFlow decodes by a quicker transform, which moves pixels by a few levels."""
    return tf.reduce_mean(abs(op(x, *args, **kwargs) - tf.stop_gradient(x)))


COMPILED = [
    image("sobel_edges", IMAGES),
    image("image_gradients", IMAGES).with_gradient(),
    image("psnr", IMAGES, NOISY, 1.0).with_gradient().within(1e-4),
    image("ssim", IMAGES, NOISY, 1.0, **SMALL_WINDOW).within(1e-4),
    image("crop_and_resize", IMAGES, CROPS, OWNERS, [3, 4], extrapolation_value=9.0),
    image("non_max_suppression", SOME, RANKS, 9, 0.3, 0.1),
    image("non_max_suppression_padded", BOXES[:, :, 0], SCORES[:, :, 0], 9, 0.3, 0.2, True),
    image("combined_non_max_suppression", BOXES, SCORES, 3, 11, 0.3),
    image("draw_bounding_boxes", IMAGES, BOXES[:, :3, 0], None),
    image(
        "stateless_sample_distorted_bounding_box",
        [10, 20, 3],
        CROPS[None, :1],
        [1, 2],
        1.0,
        [1, 1],
        [0.1, 0.2],
    ),
    image("adjust_jpeg_quality", BYTES, array(40, "int32"), "INTEGER_ACCURATE"),
    row("nn.dilation2d", IMAGES, FILTERS, [1, 2, 1, 1], "SAME", "NHWC", [1, 1, 2, 1]),
    row("nn.max_pool_with_argmax", IMAGES - 1, [2, 3], 2, "SAME").with_gradient(),
    row("nn.local_response_normalization", IMAGES, 1, 2.0, 0.7, 0.75),
    image("rgb_to_yiq", IMAGES).with_gradient(),
    image("yiq_to_rgb", IMAGES).with_gradient(),
    image(
        "non_max_suppression_overlaps", sample("float32", 14, 14, low=0, high=1), RANKS, 5, 0.7, 0.1
    ),
    image("extract_glimpse", IMAGES, [3, 4], CROPS[:2, :2], noise="zero")
    .with_numeric_gradient()
    .within(2e-2),
]
EAGER = [
    *(image(name, IMAGES).with_gradient() for name in ("sobel_edges", "rgb_to_yuv", "yuv_to_rgb")),
    image("image_gradients", IMAGES[0]).raises("ValueError"),
    image("psnr", BYTES, BYTES // 2, 255),
    image("psnr", IMAGES, IMAGES[:, :1], 1.0).raises("ValueError"),
    image("ssim", BYTES, BYTES // 2, 255).within(1e-4),
    image("ssim", IMAGES, NOISY[0], 2.0, k1=0.1, k2=0.2, return_index_map=True, **SMALL_WINDOW)
    .with_gradient()
    .within(2e-4),
    image("ssim", IMAGES, NOISY, 1.0).raises(INVALID),
    image("ssim_multiscale", IMAGES, NOISY, 1.0, (0.4, 0.6), **SMALL_WINDOW)
    .with_gradient()
    .within(2e-4),
    image("crop_and_resize", IMAGES, CROPS, OWNERS, [4, 3]).with_gradient().within(1e-4),
    image("crop_and_resize", IMAGES, CROPS[::2], OWNERS[:2], [1, 1]).with_gradient().within(1e-4),
    image("crop_and_resize", BYTES[None], CROPS, 0 * OWNERS, [5, 2], "nearest"),
    image("crop_and_resize", IMAGES, CROPS[:0], OWNERS[:0], [2, 2]),
    image("crop_and_resize", IMAGES, CROPS, OWNERS + 1, [2, 2])
    .raises(INVALID)
    .differs("It raises OutOfRangeError."),
    *(image("non_max_suppression", EDGES, RANKS[:4] * 0, 9, limit) for limit in (0.0, 0.5, 1.0)),
    image("non_max_suppression", SOME, RANKS, 2),
    image("non_max_suppression", SOME[:0], RANKS[:0], 2),
    image("non_max_suppression", SOME, RANKS[1:], 2).raises(INVALID),
    image("non_max_suppression", SOME, RANKS, 2, 1.5).raises(INVALID),
    *(image("non_max_suppression_with_scores", SOME, RANKS, 9, 0.4, 0.2, s) for s in (0.0, 0.3)),
    image("non_max_suppression_padded", SOME, RANKS, 9, 0.3),
    image(
        "non_max_suppression_padded",
        EDGES[[0, 1, 3]],
        -np.sort(-RANKS[:3]),
        4,
        0.5,
        sorted_input=True,
        pad_to_max_output_size=True,
    ),
    image("combined_non_max_suppression", BOXES[:, :, :1], SCORES, 2, 9, 0.5, 0.8, True, False),
    *(
        image(
            "draw_bounding_boxes", IMAGES[..., :n], CROPS[None].repeat(2, 0) * 1.3 - 0.25, SOME[:2]
        )
        for n in (1, 3)
    ),
    image("draw_bounding_boxes", IMAGES[:1], CROPS[None], SOME)
    .with_numeric_gradient()
    .within(5e-3),
    *(
        image(
            f"{prefix}sample_distorted_bounding_box",
            [300, 400, 3],
            boxes,
            stateless=bool(prefix),
            **more,
        )
        .through(mean_crop)
        .within(0.03)
        for prefix, boxes, more in (
            ("", CROPS[None, :1] / 2, {"min_object_covered": 0.8}),
            (
                "stateless_",
                CROPS[None, :0],
                {
                    "use_image_if_no_bounding_boxes": True,
                    "area_range": [0.1, 0.3],
                    "aspect_ratio_range": [2, 3],
                },
            ),
        )
    ),
    image("sample_distorted_bounding_box", [9, 9, 3], CROPS[None, :0]).raises(INVALID),
    image("adjust_jpeg_quality", IMAGES[0, ..., :1], 80, "INTEGER_ACCURATE"),
    image("random_jpeg_quality", IMAGES[0], 20, 21).through(error_of).within(3e-3),
    image("stateless_random_jpeg_quality", IMAGES[0], 90, 91, [1, 2])
    .through(error_of)
    .within(3e-3),
    image("random_jpeg_quality", BYTES, 50, 50).raises("ValueError"),
    image("decode_webp", np.array(WEBP, object)),
    *(
        row(
            f"nn.{name}2d", IMAGES, FILTERS, [1, 1, 2, 1], padding, "NHWC", [1, 2, 1, 1]
        ).with_gradient()
        for name in ("dilation", "erosion")
        for padding in ("SAME", "VALID")
    ),
    row("nn.dilation2d", BYTES[None] // 2, BYTES[:2, :2] // 2, [1] * 4, "SAME", "NHWC", [1] * 4),
    row("nn.max_pool_with_argmax", np.round(IMAGES), 2, 1, "VALID", include_batch_in_index=True),
    row("nn.lrn", IMAGES).with_gradient(),
    *(
        image("extract_glimpse", IMAGES, [3, 2], CROPS[:2, :2] * 2, centered, normalized, "zero")
        for centered, normalized in ((False, False), (False, True), (True, False))
    ),
    *(
        image("extract_glimpse", IMAGES * 0 + 2, [3, 2], CROPS[:2, :2], noise=noise)
        for noise in ("uniform", "gaussian")
    ),
    image("draw_bounding_boxes", IMAGES[..., :1], BOXES[:, :3, 0], None),
    image("crop_and_resize", IMAGES, CROPS * np.nan, OWNERS, [2, 2]).raises(INVALID),
]
ROWS = [*COMPILED, *(each.eager() for each in EAGER)]
