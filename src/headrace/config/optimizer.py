"""`tf.config.optimizer`."""

from headrace._src.core.settings import set_jit
