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
        random_saturation,
        stateless_random_brightness,
        stateless_random_contrast,
        stateless_random_crop,
        stateless_random_flip_left_right,
        stateless_random_flip_up_down,
        stateless_random_hue,
        stateless_random_saturation,
    )
    from headrace._src.ops.images.codecs import (
        decode_and_crop_jpeg,
        decode_bmp,
        decode_gif,
        decode_image,
        decode_jpeg,
        decode_png,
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
        total_variation,
    )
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
    from headrace._src.ops.images.resizing import ResizeMethod, resize, resize_with_pad

_namespaces.equip_module(__name__)
