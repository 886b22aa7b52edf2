"""`tf.dtypes`."""

from headrace._src.core.dtypes import (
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
    qint8,
    qint16,
    qint32,
    quint8,
    quint16,
    string,
    uint8,
    uint16,
    uint32,
    uint64,
)
from headrace._src.core.dtypes import bool_ as bool
from headrace._src.ops.casting import saturate_cast
from headrace._src.ops.complex_parts import complex
from headrace._src.ops.creation import cast

half, double = float16, float64
