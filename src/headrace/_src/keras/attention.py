"""Keeps Keras's attention in half types whole where there may be a GPU to fuse it."""

from __future__ import annotations

from typing import Any

from keras.src.backend.tensorflow.ops import nn

from headrace._src.core import devices
from headrace._src.prims.attention import Attention
from headrace._src.tensor.binding import bind
from headrace._src.tensor.conversion import convert, static_value

_in_plain_ops = nn._dot_product_attention_xla


def _attend(
    query: Any, key: Any, value: Any, bias: Any, mask: Any, is_causal: Any, scale: Any
) -> Any:
    if devices.may_have_accelerators() and query.dtype.is_half and bias is None:
        masks, factor = [] if mask is None else [convert(mask)], static_value(scale)
        heads = {x._type.dims[2:] for x in (query, key, value)}
        if factor is not None and len(heads) == 1 and all(x.ndim == 4 for x in masks):
            how = {"scale": float(factor), "is_causal": bool(is_causal)}
            return bind(Attention, query, key, value, *masks, **how)
    return _in_plain_ops(query, key, value, bias, mask, is_causal, scale)


def install() -> None:
    nn._dot_product_attention_xla = _attend
