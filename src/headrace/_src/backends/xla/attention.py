"""Attention as jax's own op, which on an NVIDIA GPU is cuDNN's fused one."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from headrace._src.prims.attention import Attention, AttentionGradient


def _attend(platform: str, masks: Any, **how: Any) -> Callable[..., Any]:
    def attend(query: Any, key: Any, value: Any) -> Any:
        lengths = query.shape[1], key.shape[1]
        mask = jnp.broadcast_to(masks[0], (*masks[0].shape[:2], *lengths)) if masks else None
        if platform == "gpu":
            # jax refuses, while tracing, the cards, depths and lengths that cuDNN lacks.
            with contextlib.suppress(RuntimeError, ValueError, NotImplementedError):
                fused = _with(mask, how, "cudnn")
                jax.eval_shape(lambda *x: jax.vjp(fused, *x)[1](x[0]), query, key, value)
                return fused(query, key, value)
        # XLA's CPU has no product of float16 that is summed in float32.
        dtype = jnp.promote_types(query.dtype, "float32") if platform == "cpu" else query.dtype
        operands = (x.astype(dtype) for x in (query, key, value))
        return _with(mask, how, "xla")(*operands).astype(query.dtype)

    return attend


def _with(mask: Any, how: dict[str, Any], kind: Any) -> Callable[..., Any]:
    return functools.partial(jax.nn.dot_product_attention, mask=mask, implementation=kind, **how)


def _forward(platform: str, *operands: Any, **how: Any) -> Any:
    return _attend(platform, operands[3:], **how)(*operands[:3])


def _backward(platform: str, upstream: Any, *operands: Any, **how: Any) -> Any:
    return jax.vjp(_attend(platform, operands[3:], **how), *operands[:3])[1](upstream)


# Each takes the device's platform first.
RULES: dict[Any, Callable[..., Any]] = {Attention: _forward, AttentionGradient: _backward}
