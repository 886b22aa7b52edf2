"""Empty base classes with the names and modules of TensorFlow's.

Keras and other libraries look for these among a value's bases, to tell what it is without
importing TensorFlow.
"""


class Tensor:
    __slots__ = ()
    __module__ = "tensorflow.python.framework.tensor"


class DatasetV2:
    __slots__ = ()
    __module__ = "tensorflow.python.data.ops.dataset_ops"
