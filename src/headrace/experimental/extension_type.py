"""`tf.experimental.extension_type`."""

from headrace._src.containers.extension_types import as_dict
