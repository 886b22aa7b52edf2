"""`tf.quantization`: training with the rounding that a quantized model will have."""

from headrace._src.ops.quantization import (
    fake_quant_with_min_max_args,
    fake_quant_with_min_max_vars,
    fake_quant_with_min_max_vars_per_channel,
)
