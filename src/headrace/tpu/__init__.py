"""`tf.tpu`."""

from headrace.tpu import experimental
