"""`tf.version`: the release of TensorFlow whose behaviour Headrace follows."""

from headrace._src.core.version import GIT_VERSION
from headrace._src.core.version import TENSORFLOW_VERSION as VERSION
