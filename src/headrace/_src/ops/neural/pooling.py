"""Pooling: the largest or the mean of each window."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core.errors import ShapeError, UnimplementedError
from headrace._src.core.sites import public
from headrace._src.ir.primitive import AnyPrimitive
from headrace._src.ops.hot_ops import compiled_when_hot
from headrace._src.ops.neural.geometry import Format
from headrace._src.ops.operands import float32_by_default
from headrace._src.prims.pooling import AveragePool, MaxPool
from headrace._src.prims.windows import Slide
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import dims_of, rank_of


def _pool(
    primitive: AnyPrimitive,
    rank: int | None,
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None,
    dilations: Any = None,
) -> Tensor:
    def combine(x: Tensor, window: tuple[int, ...], slide: Slide, form: Format) -> Tensor:
        margins = form.padding(padding, dims_of(x)[1:-1], window, slide)
        return bind(primitive, x, window=window, slide=slide, padding=margins)

    x = convert(input)
    form = Format.of(data_format, rank or rank_of(x) - 2)
    x = form.to_channels_last(x)
    window, steps = form.for_every_axis(ksize, "ksize"), form.for_every_axis(strides, "strides")
    if (window[0], steps[0]) != (1, 1):
        raise UnimplementedError("Pooling across the batch is not supported.")
    spacing = form.for_space(dilations, "dilations")
    if (window[-1], steps[-1]) == (1, 1):
        result = combine(x, tuple(window[1:-1]), Slide(tuple(steps[1:-1]), spacing), form)
    else:  # The channels are one more axis for the windows to slide along.
        x, slide = shaping.expand(x, rank_of(x)), Slide(tuple(steps[1:]), (*spacing, 1))
        result = combine(x, tuple(window[1:]), slide, Format(form.rank + 1, False))[..., 0]
    return form.from_channels_last(result)


@public
@compiled_when_hot
def pool(
    input: TensorLike,
    window_shape: Any,
    pooling_type: str,
    strides: Any = None,
    padding: Any = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """`max_pool` or `avg_pool`, as `pooling_type` is "MAX" or "AVG". Windows may be dilated."""
    if pooling_type not in ("MAX", "AVG"):
        raise ShapeError(f'`pooling_type` must be "MAX" or "AVG", and is {pooling_type!r}.')
    primitive = MaxPool if pooling_type == "MAX" else AveragePool
    return _pool(primitive, None, input, window_shape, strides, padding, data_format, dilations)


@public
@compiled_when_hot
def max_pool(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The largest of each window. The gradient goes to the first of equals."""
    return _pool(MaxPool, None, input, ksize, strides, padding, data_format)


@public
@compiled_when_hot
def max_pool1d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NWC",
    name: str | None = None,
) -> Tensor:
    """`max_pool` along one axis."""
    return _pool(MaxPool, 1, input, ksize, strides, padding, data_format)


@public
@compiled_when_hot
def max_pool2d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    name: str | None = None,
) -> Tensor:
    """`max_pool` along two axes."""
    if isinstance(input, np.ndarray) and input.dtype.kind == "f":  # The release pools integers too.
        input = float32_by_default(input, keeps_floats=True)
    return _pool(MaxPool, 2, input, ksize, strides, padding, data_format)


@public
@compiled_when_hot
def max_pool3d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """`max_pool` along three axes."""
    return _pool(MaxPool, 3, input, ksize, strides, padding, data_format)


@public
@compiled_when_hot
def avg_pool(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """The mean of each window, in which padding does not count."""
    return _pool(AveragePool, None, input, ksize, strides, padding, data_format)


@public
@compiled_when_hot
def avg_pool1d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NWC",
    name: str | None = None,
) -> Tensor:
    """`avg_pool` along one axis."""
    return _pool(AveragePool, 1, input, ksize, strides, padding, data_format)


@public
@compiled_when_hot
def avg_pool2d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NHWC",
    name: str | None = None,
) -> Tensor:
    """`avg_pool` along two axes."""
    return _pool(AveragePool, 2, input, ksize, strides, padding, data_format)


@public
@compiled_when_hot
def avg_pool3d(
    input: TensorLike,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = "NDHWC",
    name: str | None = None,
) -> Tensor:
    """`avg_pool` along three axes."""
    return _pool(AveragePool, 3, input, ksize, strides, padding, data_format)
