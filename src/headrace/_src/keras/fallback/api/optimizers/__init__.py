"""`tf.keras.optimizers`, also known as `tf.optimizers`."""

from headrace._src.keras.fallback.api.optimizers import schedules
from headrace._src.keras.fallback.optimizers.base import Optimizer
from headrace._src.keras.fallback.optimizers.rules import SGD, Adagrad, Adam, AdamW, RMSprop, get
from headrace._src.train.configuration import serialized as serialize

deserialize = get
