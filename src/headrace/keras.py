"""`tf.keras`: Keras itself, running on Headrace."""

import sys as _sys

from headrace._src.keras.choice import namespace as _namespace

_sys.modules[__name__] = _namespace()
