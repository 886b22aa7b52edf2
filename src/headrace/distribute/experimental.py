"""`tf.distribute.experimental`."""

from headrace._src.distribute.mirrored import MultiWorkerMirroredStrategy
from headrace._src.distribute.strategy import TPUStrategy
from headrace._src.distribute.values import (
    CommunicationImplementation,
    CommunicationOptions,
    ValueContext,
)
