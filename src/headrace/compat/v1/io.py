"""`tf.compat.v1.io`."""

from headrace._src.formats.record_iterator import RecordIterator as tf_record_iterator
from headrace._src.version_1 import lookup as _lookup

__getattr__, __dir__ = _lookup.hooks(globals())
