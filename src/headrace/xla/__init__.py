"""`tf.xla`."""

from headrace.xla import experimental
