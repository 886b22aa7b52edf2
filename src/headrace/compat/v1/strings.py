"""`tf.compat.v1.strings`."""

from headrace._src.version_1 import lookup as _lookup
from headrace._src.version_1.ops import split_strings as split

__getattr__, __dir__ = _lookup.hooks(globals())
