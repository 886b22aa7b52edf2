"""`tf.image`: resizing, cropping, colours, augmentation and codecs."""

import typing as _typing

from headrace._src import namespaces as _namespaces

if _typing.TYPE_CHECKING:  # These load on first use.
    from headrace._src.ops.images.augmentation import (
        random_brightness,
        random_contrast,
        random_crop,
        random_flip_left_right,
        random_flip_up_down,
        random_hue,
        random_jpeg_quality,
        random_saturation,
        stateless_random_brightness,
        stateless_random_contrast,
        stateless_random_crop,
        stateless_random_flip_left_right,
        stateless_random_flip_up_down,
        stateless_random_hue,
        stateless_random_jpeg_quality,
        stateless_random_saturation,
    )
    from headrace._src.ops.images.boxes import (
        crop_and_resize,
        draw_bounding_boxes,
        sample_distorted_bounding_box,
        stateless_sample_distorted_bounding_box,
    )
    from headrace._src.ops.images.codecs import (
        adjust_jpeg_quality,
        decode_and_crop_jpeg,
        decode_bmp,
        decode_gif,
        decode_image,
        decode_jpeg,
        decode_png,
        decode_webp,
        encode_jpeg,
        encode_png,
        extract_jpeg_shape,
        is_jpeg,
    )
    from headrace._src.ops.images.colours import (
        adjust_brightness,
        adjust_contrast,
        adjust_gamma,
        adjust_hue,
        adjust_saturation,
        convert_image_dtype,
        grayscale_to_rgb,
        hsv_to_rgb,
        per_image_standardization,
        rgb_to_grayscale,
        rgb_to_hsv,
        rgb_to_yiq,
        rgb_to_yuv,
        total_variation,
        yiq_to_rgb,
        yuv_to_rgb,
    )
    from headrace._src.ops.images.glimpses import extract_glimpse
    from headrace._src.ops.images.layout import (
        central_crop,
        crop_to_bounding_box,
        extract_patches,
        flip_left_right,
        flip_up_down,
        pad_to_bounding_box,
        resize_with_crop_or_pad,
        rot90,
        transpose,
    )
    from headrace._src.ops.images.quality import (
        image_gradients,
        psnr,
        sobel_edges,
        ssim,
        ssim_multiscale,
    )
    from headrace._src.ops.images.resizing import ResizeMethod, resize, resize_with_pad
    from headrace._src.ops.images.suppression import (
        combined_non_max_suppression,
        non_max_suppression,
        non_max_suppression_overlaps,
        non_max_suppression_padded,
        non_max_suppression_with_scores,
    )

_namespaces.equip_module(__name__)
