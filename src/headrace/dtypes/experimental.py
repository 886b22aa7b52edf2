"""`tf.dtypes.experimental`: 8-bit floats, which quantized models round to."""

from headrace._src.core.dtypes import float8_e4m3fn, float8_e5m2
