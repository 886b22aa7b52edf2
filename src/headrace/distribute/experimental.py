"""`tf.distribute.experimental`."""

from headrace._src.distribute.strategy import MultiWorkerMirroredStrategy, TPUStrategy
from headrace._src.distribute.values import ValueContext
