"""`tf.keras.utils`."""

from headrace._src.keras.fallback.utils import set_random_seed, to_categorical
