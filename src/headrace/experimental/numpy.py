"""`tf.experimental.numpy`, as far as Keras uses it."""

from headrace._src.ops.numpy_style import finfo, select
