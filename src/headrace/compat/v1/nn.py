"""`tf.compat.v1.nn`."""

from headrace._src.version_1 import lookup as _lookup
from headrace._src.version_1.neural import (
    ctc_beam_search_decoder,
    ctc_loss,
    dropout,
    embedding_lookup,
    embedding_lookup_sparse,
    safe_embedding_lookup_sparse,
    softmax_cross_entropy_with_logits,
    xw_plus_b,
)

__getattr__, __dir__ = _lookup.hooks(globals())
