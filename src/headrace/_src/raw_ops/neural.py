"""Entries for activations, convolution, pooling, normalisation and losses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.autodiff.tape import GradientTape
from headrace._src.core import dtypes
from headrace._src.ops import creation, elementwise, indexing, reductions, transcendental
from headrace._src.ops.neural import (
    activations,
    blocks,
    convolution,
    losses,
    morphology,
    normalization,
    pooling,
)
from headrace._src.raw_ops.gradients import at_zero, gradient
from headrace._src.raw_ops.table import direct, entry
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import cast
from headrace._src.tensor.shaping import to_dims

_SELU_SCALE, _SELU_LIMIT = 1.0507009873554805, 1.7580993408473768

direct(
    Relu=activations.relu, Relu6=activations.relu6, Elu=activations.elu, Selu=activations.selu,
    LeakyRelu=activations.leaky_relu, Softplus=activations.softplus, Softsign=activations.softsign,
    Softmax=activations.softmax, LogSoftmax=activations.log_softmax, L2Loss=losses.l2_loss,
    BiasAdd=normalization.bias_add, BiasAddV1=normalization.bias_add,
    DepthToSpace=blocks.depth_to_space, SpaceToDepth=blocks.space_to_depth,
    Conv3D=convolution.conv3d, AvgPool=pooling.avg_pool, AvgPool3D=pooling.avg_pool3d,
    MaxPool3D=pooling.max_pool3d, MaxPoolV2=pooling.max_pool,
    LRN=morphology.local_response_normalization,
)  # fmt: skip
direct(
    InTopKV2=lambda predictions, targets, k: losses.in_top_k(targets, predictions, k),
    ReluGrad=lambda g, x: indexing.where(x > 0, g, 0),
    Relu6Grad=lambda g, x: indexing.where((x > 0) & (x < 6), g, 0),
    LeakyReluGrad=lambda g, x, *, alpha: indexing.where(x > 0, g, g * alpha),
    EluGrad=lambda g, y: indexing.where(y < 0, g * (y + 1), g),
    SeluGrad=lambda g, y: indexing.where(y < 0, g * (y + _SELU_LIMIT), g * _SELU_SCALE),
    SoftplusGrad=lambda g, x: g * transcendental.sigmoid(x),
    SoftsignGrad=lambda g, x: g / elementwise.square(1 + abs(x)),
)


def _other_axes(x: Tensor, data_format: str) -> list[int]:
    """All but the axis of the channels."""
    rank = shaping.rank_of(x)
    return [0, *range(2, rank)] if data_format.startswith("NC") else list(range(rank - 1))


@entry("BiasAddGrad")
def _bias_gradient(g: Tensor, *, data_format: str) -> Tensor:
    return reductions.reduce_sum(g, _other_axes(g, data_format))


def _padding(padding: str, explicit: Sequence[int]) -> Any:
    pairs = [list(pair) for pair in zip(explicit[::2], explicit[1::2], strict=True)]
    return pairs if padding == "EXPLICIT" else padding


def _with_geometry(apply: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The entry that calls `apply(*inputs, (strides, padding, data_format, dilations))`."""

    def call(
        first: Tensor, second: Tensor, third: Tensor | None = None,
        *, strides: Any, padding: str, data_format: str, dilations: Any,
        explicit_paddings: Sequence[int] = (),
    ) -> Tensor:  # fmt: skip
        geometry = strides, _padding(padding, explicit_paddings), data_format, dilations
        return apply(first, second, *([] if third is None else [third]), geometry)

    return call


def _transposed(sizes: Tensor, filters: Tensor, y: Tensor, geometry: Any) -> Tensor:
    return convolution.conv_transpose(y, filters, sizes, *geometry)


def _by_filters(convolve: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return _with_geometry(
        lambda x, sizes, y, how: at_zero(
            lambda filters: convolve(x, filters, *how), to_dims(sizes), y
        )
    )


_depthwise = convolution.depthwise_conv2d
direct(
    Conv2D=_with_geometry(lambda x, filters, how: convolution.conv2d(x, filters, *how)),
    DepthwiseConv2dNative=_with_geometry(lambda x, filters, how: _depthwise(x, filters, *how)),
    Conv2DBackpropInput=_with_geometry(_transposed),
    Conv3DBackpropInputV2=_with_geometry(_transposed),
    Conv2DBackpropFilter=_by_filters(convolution.conv2d),
    Conv3DBackpropFilterV2=_by_filters(convolution.conv3d),
    DepthwiseConv2dNativeBackpropFilter=_by_filters(_depthwise),
    DepthwiseConv2dNativeBackpropInput=_with_geometry(
        lambda sizes, filters, y, how: at_zero(
            lambda x: _depthwise(x, filters, *how), to_dims(sizes), y
        )
    ),
)


@entry("MaxPool")
def _max_pool(
    x: Tensor, *, ksize: Any, strides: Any, padding: str, explicit_paddings: Any, data_format: str
) -> Tensor:
    return pooling.max_pool(x, ksize, strides, _padding(padding, explicit_paddings), data_format)


@entry("MaxPoolWithArgmax")
def _max_pool_with_places(
    x: Tensor, *, ksize: Any, strides: Any, padding: str, Targmax: Any, include_batch_in_index: bool
) -> Any:
    how = ksize, strides, padding, "NHWC", Targmax, include_batch_in_index
    return morphology.max_pool_with_argmax(x, *how)


@entry("Dilation2D")
def _dilation(x: Tensor, filters: Tensor, *, strides: Any, rates: Any, padding: str) -> Tensor:
    return morphology.dilation2d(x, filters, strides, padding, "NHWC", rates)


@entry("MaxPoolGrad", "MaxPool3DGrad")
def _max_pool_gradient(
    x: Tensor, y: Tensor, g: Tensor,
    *, ksize: Any, strides: Any, padding: str, data_format: str, explicit_paddings: Any = (),
) -> Tensor:  # fmt: skip
    how = ksize, strides, _padding(padding, explicit_paddings), data_format
    return gradient(lambda x: pooling.max_pool(x, *how), x, g)


@entry("AvgPoolGrad", "AvgPool3DGrad")
def _average_pool_gradient(
    shape: Tensor, g: Tensor, *, ksize: Any, strides: Any, padding: str, data_format: str
) -> Tensor:
    return at_zero(
        lambda x: pooling.avg_pool(x, ksize, strides, padding, data_format), to_dims(shape), g
    )


@entry("FusedBatchNorm", "FusedBatchNormV2")
def _batch_norm(
    x: Tensor, scale: Tensor, offset: Tensor, mean: Tensor, variance: Tensor,
    *, epsilon: float, exponential_avg_factor: float, data_format: str, is_training: bool,
) -> tuple[Tensor, ...]:  # fmt: skip
    wide, axes, rank = cast(x, scale.dtype), _other_axes(x, data_format), shaping.rank_of(x)
    used = kept = mean, variance
    if is_training:
        used = normalization.moments(wide, axes)
        count = shaping.dim_tensor(shaping.product(shaping.dims_of(x)[a] for a in axes), wide.dtype)
        kept = used[0], used[1] * count / elementwise.maximum(count - 1, 1)
        if (share := exponential_avg_factor) != 1:
            kept = (1 - share) * mean + share * kept[0], (1 - share) * variance + share * kept[1]
    (channels,) = set(range(rank)) - set(axes)
    a, b, c, d = (shaping.along(vector, channels, rank) for vector in (*used, offset, scale))
    return cast(normalization.batch_normalization(wide, a, b, c, d, epsilon), x.dtype), *kept, *used


@entry("FusedBatchNormV3")
def _batch_norm_with_spare(
    x: Tensor, scale: Tensor, offset: Tensor, mean: Tensor, variance: Tensor,
    *, epsilon: float, exponential_avg_factor: float, data_format: str, is_training: bool,
) -> tuple[Tensor, ...]:  # fmt: skip
    results = _batch_norm(
        x, scale, offset, mean, variance, epsilon=epsilon, data_format=data_format,
        exponential_avg_factor=exponential_avg_factor, is_training=is_training,
    )  # fmt: skip
    return *results, shaping.zeros([], scale.dtype)


@entry("FusedBatchNormGradV3")
def _batch_norm_gradient(
    g: Tensor, x: Tensor, scale: Tensor, mean: Tensor, variance: Tensor, spare: Tensor,
    *, epsilon: float, data_format: str, is_training: bool,
) -> tuple[Tensor, ...]:  # fmt: skip
    sources, unset = [x, scale, creation.zeros_like(scale)], shaping.zeros([0], scale.dtype)
    with GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(sources)
        y, *_ = _batch_norm(
            x, scale, sources[2], mean, variance, epsilon=epsilon, exponential_avg_factor=1,
            data_format=data_format, is_training=is_training,
        )  # fmt: skip
    return *tape.gradient(y, sources, g), unset, unset


@entry("ComputeAccidentalHits")
def _accidental_hits(truth: Tensor, sampled: Tensor, *, num_true: int) -> tuple[Tensor, ...]:
    """For each true class that was also sampled: its row, its place there, and a vast penalty."""
    hits = indexing.where(truth[:, :, None] == sampled)
    penalties = creation.fill(shaping.dims_of(hits)[:1], dtypes.float32.min)
    return cast(hits[:, 0], dtypes.int32), hits[:, 2], penalties


@entry("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    loss = losses.softmax_cross_entropy_with_logits(labels, logits)
    return loss, activations.softmax(logits) - labels


@entry("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy(logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    loss = losses.sparse_softmax_cross_entropy_with_logits(labels, logits)
    wanted = creation.one_hot(labels, shaping.dims_of(logits)[-1], dtype=logits.dtype)
    return loss, activations.softmax(logits) - wanted
