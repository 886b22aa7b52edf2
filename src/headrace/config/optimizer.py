"""`tf.config.optimizer`."""

from headrace._src.core.settings import (
    get_experimental_options,
    get_jit,
    set_experimental_options,
    set_jit,
)
