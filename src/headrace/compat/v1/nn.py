"""`tf.compat.v1.nn`."""

from headrace._src.version_1 import lookup as _lookup
from headrace._src.version_1.neural import (
    ctc_beam_search_decoder,
    ctc_loss,
    dilation2d,
    dropout,
    embedding_lookup,
    embedding_lookup_sparse,
    erosion2d,
    nce_loss,
    relu_layer,
    safe_embedding_lookup_sparse,
    sampled_softmax_loss,
    softmax_cross_entropy_with_logits,
    xw_plus_b,
)
from headrace._src.version_1.ops import space_to_batch

__getattr__, __dir__ = _lookup.hooks(globals())
