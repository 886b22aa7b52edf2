"""Attention as jax's own op, which for half types on an NVIDIA GPU is cuDNN's fused one."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class Weighting(NamedTuple):
    """What happens between the product of queries and keys, and the softmax."""

    scale: float
    biases: Sequence[Any]
    masks: Sequence[Any]  # A query sees a key where all of them are true.
    is_causal: bool
    hidden_score: float


def attend(
    platform: str, query: Any, key: Any, value: Any, how: Weighting
) -> tuple[Any, Callable[[Any], Any]]:
    """The result, and a function from its cotangent to those of the three operands.

    All are `[..., length, depth]`, with the same leading axes.
    """
    leading, dtype = query.shape[:-2], query.dtype
    lengths = query.shape[-2], key.shape[-2]

    def in_four_axes(x: Any) -> Any:
        x = x.reshape((1,) * (len(leading) + 2 - x.ndim) + x.shape)
        if math.prod(x.shape[:-3]) > 1:
            x = jnp.broadcast_to(x, (*leading[:-1], *x.shape[-3:]))
        return x.reshape(-1, *x.shape[-3:])

    bias = in_four_axes(sum(how.biases)) if how.biases else None
    mask = blind = None
    if how.masks:
        triangle = [jnp.tri(*lengths, dtype=bool)] * how.is_causal
        mask = in_four_axes(functools.reduce(jnp.logical_and, [*how.masks, *triangle]))
        blind = ~mask.any(axis=-1, keepdims=True)  # The queries that see no key.
        mask = jnp.broadcast_to(mask, (*mask.shape[:2], *lengths))
    settings: dict[str, Any] = {"scale": how.scale, "is_causal": how.is_causal and mask is None}
    # Such a query weighs all keys alike, or has weights of NaN if their scores are infinite.
    spoilt = None if math.isfinite(how.hidden_score) else blind

    def whole(*operands: Any) -> Any:
        query, key, value = (in_four_axes(x).swapaxes(1, 2) for x in operands)
        # cuDNN's gradient is wrong for a row whose biases are all huge, as a padded query's are.
        may_fuse = platform == "gpu" and dtype != np.float32 and bias is None
        is_fused = may_fuse and _cudnn_takes(*map(_type_of, (query, key, mask)), **settings)
        seen = mask
        if is_fused and blind is not None:
            # cuDNN adds a mask to the scores. To weigh all keys alike, a query must be zeros.
            query, seen = jnp.where(blind.swapaxes(1, 2), 0, query), mask | blind
        if platform == "cpu":  # It has no product of float16 that is summed in float32.
            query, key, value = (x.astype(np.float32) for x in (query, key, value))
        result = _attention(query, key, value, bias, seen, is_fused, **settings).swapaxes(1, 2)
        return with_nans(result.astype(dtype).reshape(operands[0].shape), spoilt)

    def with_nans(x: Any, places: Any) -> Any:
        return x if places is None else jnp.where(places, np.nan, in_four_axes(x)).reshape(x.shape)

    def gradients(upstream: Any) -> Any:
        *others, of_values = pull_back(upstream)
        heads = None if spoilt is None else spoilt.any(axis=-2, keepdims=True)
        return *others, with_nans(of_values, heads)

    result, pull_back = jax.vjp(whole, query, key, value)
    return result, gradients


def _attention(
    query: Any, key: Any, value: Any, bias: Any, mask: Any, is_fused: bool, **settings: Any
) -> Any:
    kind: Any = "cudnn" if is_fused else "xla"
    return jax.nn.dot_product_attention(
        query, key, value, bias, mask, implementation=kind, **settings
    )


def _type_of(x: Any) -> Any:
    return None if x is None else jax.ShapeDtypeStruct(x.shape, x.dtype)


@functools.cache
def _cudnn_takes(query: Any, key: Any, mask: Any, **settings: Any) -> bool:
    """jax refuses some cards, depths and lengths, and cuDNN refuses others only as it compiles."""

    def both_ways(query: Any, key: Any, value: Any, mask: Any) -> Any:
        fused = functools.partial(_attention, bias=None, mask=mask, is_fused=True, **settings)
        result, pull_back = jax.vjp(fused, query, key, value)
        return pull_back(result)

    try:
        jax.jit(both_ways).lower(query, key, key, mask).compile()
    except (RuntimeError, ValueError):
        return False
    return True
