"""`tf.experimental`."""

from headrace._src.containers.optional import Optional
