"""`tf.keras.utils`."""

from headrace._src.train.utils import set_random_seed, to_categorical
