"""`tf.experimental`."""

from headrace.staging.optional import Optional
