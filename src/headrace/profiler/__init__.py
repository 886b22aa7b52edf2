"""`tf.profiler`. See also `tf.profile`, which it is built on."""

from headrace.profiler import experimental
