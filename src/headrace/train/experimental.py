"""`tf.train.experimental`."""

from headrace._src.train.checkpoints.python_state import PythonState
