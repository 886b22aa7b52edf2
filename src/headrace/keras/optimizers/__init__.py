"""`tf.keras.optimizers`, also known as `tf.optimizers`."""

from headrace._src.train.configuration import serialized as serialize
from headrace._src.train.optimizers.base import Optimizer
from headrace._src.train.optimizers.rules import SGD, Adagrad, Adam, AdamW, RMSprop, get
from headrace.keras.optimizers import schedules

deserialize = get
