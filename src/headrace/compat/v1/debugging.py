"""`tf.compat.v1.debugging`."""

from headrace._src.version_1 import lookup as _lookup

__getattr__, __dir__ = _lookup.hooks(globals())
