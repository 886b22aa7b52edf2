"""`tf.compat.v1.data`."""

from headrace._src.version_1 import lookup as _lookup
from headrace._src.version_1.datasets import (
    get_output_shapes,
    get_output_types,
    make_one_shot_iterator,
)

__getattr__, __dir__ = _lookup.hooks(globals())
