"""`tf.compat.v1.image`."""

from headrace._src.version_1 import lookup as _lookup
from headrace._src.version_1.resizing import (
    ResizeMethod,
    resize,
    resize_area,
    resize_bicubic,
    resize_bilinear,
    resize_nearest_neighbor,
)
from headrace._src.version_1.resizing import resize as resize_images

__getattr__, __dir__ = _lookup.hooks(globals())
