"""Headrace compiles `tf.function`, `tf.Variable` and `tf.data` programs to machine code."""

from headrace import errors
from headrace.core.dtypes import (
    DType,
    as_dtype,
    bfloat16,
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    string,
    uint8,
    uint16,
    uint32,
    uint64,
)
from headrace.core.dtypes import bool_ as bool
from headrace.core.shapes import TensorShape
from headrace.tensor.box import Tensor
from headrace.tensor.variable import Variable

__version__ = "0.1.0"

half, double = float16, float64
newaxis = None
