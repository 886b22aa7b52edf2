"""`tf.autograph`: control over source conversion."""

from headrace.autograph import experimental
