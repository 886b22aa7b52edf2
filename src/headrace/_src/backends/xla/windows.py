"""Convolution and pooling as XLA's own ops, which reach a device's tuned libraries."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from headrace._src.core.errors import ShapeError
from headrace._src.prims import convolution, dims, pooling
from headrace._src.prims.windows import Padding, Slide


def _convolve(x: Any, filters: Any, slide: Slide, padding: Padding) -> Any:
    space, last = range(1, slide.end), slide.end
    signal = (0, last, *space)
    return lax.conv_general_dilated(
        x,
        filters,
        slide.strides,
        slide.margins(padding, x.shape[1:-1], filters.shape[:-2]),
        rhs_dilation=slide.dilations,
        dimension_numbers=lax.ConvDimensionNumbers(
            signal, (last, last - 1, *range(last - 1)), signal
        ),
        feature_group_count=x.shape[-1] // filters.shape[-2],
    )


def _reduce_windows(
    x: Any, first: float, combine: Any, window: Sequence[int], slide: Slide, padding: Padding
) -> Any:
    margins = [(0, 0), *slide.margins(padding, x.shape[1:-1], window), (0, 0)]
    sizes, strides, dilations = ((1, *each, 1) for each in (window, *slide))
    start = np.array(first, x.dtype)
    return lax.reduce_window(x, start, combine, sizes, strides, margins, None, dilations)


def _max_pool(x: Any, **geometry: Any) -> Any:
    return _reduce_windows(x, -np.inf, lax.max, **geometry)


def _average_pool(x: Any, **geometry: Any) -> Any:
    wide = x.astype(jnp.promote_types(x.dtype, np.float32))
    ones = jnp.ones((1, *x.shape[1:-1], 1), wide.dtype)
    sums, counts = (_reduce_windows(each, 0, lax.add, **geometry) for each in (wide, ones))
    return (sums / counts).astype(x.dtype)


def _pulled_back(function: Callable[[Any], Any], x: Any, y: Any) -> Any:
    result, pull_back = jax.vjp(function, x)
    if result.shape != y.shape:
        raise ShapeError(f"Expected shape {result.shape}, and got {y.shape}.")
    return pull_back(y)[0]


def _transposed(function: Callable[[Any], Any], y: Any, shape: Any, sizes: Sequence[int]) -> Any:
    return _pulled_back(function, jnp.zeros(dims.fill(shape, iter(sizes)), y.dtype), y)


RULES: dict[Any, Callable[..., Any]] = {
    convolution.Convolution: lambda require, x, filters, **at: _convolve(x, filters, **at),
    convolution.ConvolutionInputGradient: lambda require, y, filters, *sizes, shape, **at: (
        _transposed(lambda x: _convolve(x, filters, **at), y, shape, sizes)
    ),
    convolution.ConvolutionFilterGradient: lambda require, x, y, *sizes, shape, **at: _transposed(
        lambda filters: _convolve(x, filters, **at), y, shape, sizes
    ),
    pooling.MaxPool: lambda require, x, **at: _max_pool(x, **at),
    pooling.MaxPoolGradient: lambda require, x, y, **at: _pulled_back(
        lambda x: _max_pool(x, **at), x, y
    ),
    pooling.AveragePool: lambda require, x, **at: _average_pool(x, **at),
    pooling.AveragePoolGradient: lambda require, y, *sizes, shape, **at: _transposed(
        lambda x: _average_pool(x, **at), y, shape, sizes
    ),
}
