"""`tf.keras.optimizers`, also known as `tf.optimizers`."""

from headrace.keras.optimizers import schedules
from headrace.train.configuration import serialized as serialize
from headrace.train.optimizers.base import Optimizer
from headrace.train.optimizers.rules import SGD, Adagrad, Adam, AdamW, RMSprop, get

deserialize = get
