"""`tf.nn`: activations, losses, convolution and pooling."""

from headrace.ops.linear.norms import l2_normalize
from headrace.ops.neural.activations import (
    crelu,
    elu,
    gelu,
    leaky_relu,
    log_softmax,
    relu,
    relu6,
    selu,
    silu,
    softmax,
    softplus,
    softsign,
)
from headrace.ops.neural.losses import (
    in_top_k,
    l2_loss,
    log_poisson_loss,
    sigmoid_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits,
    sparse_softmax_cross_entropy_with_logits,
    weighted_cross_entropy_with_logits,
)
from headrace.ops.neural.normalization import (
    batch_normalization,
    bias_add,
    moments,
    weighted_moments,
)
from headrace.ops.reductions import zero_fraction
from headrace.ops.sorting import top_k
from headrace.ops.transcendental import sigmoid, tanh

swish = silu
