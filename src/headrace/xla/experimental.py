"""`tf.xla.experimental`."""

from headrace._src.function.clusters import compile, jit_scope
