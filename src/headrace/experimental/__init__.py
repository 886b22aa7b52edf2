"""`tf.experimental`."""

from headrace._src.staging.optional import Optional
