"""Ops of `tf.nn` that TensorFlow 2 dropped, or whose meaning it changed."""

from __future__ import annotations

from typing import Any

from headrace._src.autodiff.overrides import stop_gradient
from headrace._src.core import dtypes
from headrace._src.core.errors import UnimplementedError
from headrace._src.core.sites import public
from headrace._src.ops.joining import concat
from headrace._src.ops.linear.products import matmul
from headrace._src.ops.neural import activations, ctc, embedding, losses, morphology, sampled_losses
from headrace._src.ops.neural import dropout as dropping
from headrace._src.ops.neural.normalization import bias_add
from headrace._src.ops.ragged import splits
from headrace._src.ops.sparse import embedding as sparse_embedding
from headrace._src.ops.sparse.tensor import SparseTensor, require_sparse
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.shaping import dims_of


@public
def dropout(
    x: TensorLike,
    keep_prob: TensorLike = None,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
    rate: TensorLike = None,
) -> Tensor:
    """As `tf.nn.dropout`, whose second argument here is the share that is kept."""
    if (keep_prob is None) == (rate is None):
        raise ValueError("Give one of `keep_prob` and `rate`.")
    return dropping.dropout(x, 1 - keep_prob if rate is None else rate, noise_shape, seed)


@public
def xw_plus_b(x: TensorLike, weights: TensorLike, biases: TensorLike, name: Any = None) -> Tensor:
    """Returns `x @ weights + biases`."""
    return bias_add(matmul(x, weights), biases)


@public
def softmax_cross_entropy_with_logits(
    labels: TensorLike = None,
    logits: TensorLike = None,
    dim: int = -1,
    name: str | None = None,
    axis: int | None = None,
) -> Tensor:
    """As today's op, but no gradient reaches `labels`."""
    along = dim if axis is None else axis
    return losses.softmax_cross_entropy_with_logits(stop_gradient(labels), logits, along)


@public
def ctc_loss(
    labels: SparseTensor,
    inputs: TensorLike = None,
    sequence_length: TensorLike = None,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
    time_major: bool = True,
    logits: TensorLike = None,
) -> Tensor:
    """As today's op, for sparse labels, and with the last class as the blank."""
    if ignore_longer_outputs_than_inputs or not ctc_merge_repeated:
        raise UnimplementedError(
            "Headrace lacks `ctc_merge_repeated=False` and `ignore_longer_outputs_than_inputs`."
        )
    labels = require_sparse(labels)
    labels = ctc.without_repeats(labels) if preprocess_collapse_repeated else labels
    scores = logits if inputs is None else inputs
    return ctc.ctc_loss(labels, scores, None, sequence_length, time_major, blank_index=-1)


@public
def ctc_beam_search_decoder(
    inputs: TensorLike,
    sequence_length: TensorLike,
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
) -> tuple[list[SparseTensor], Tensor]:
    """As today's op. `merge_repeated` also joins equal labels that a blank had kept apart."""
    paths, scores = ctc.ctc_beam_search_decoder(inputs, sequence_length, beam_width, top_paths)
    return list(map(ctc.without_repeats, paths)) if merge_repeated else paths, scores


def _in_order(params: Any, partition_strategy: str) -> Any:
    """A table or its shards, as today's lookups take them. "mod" deals rows out in turn."""
    if partition_strategy not in ("mod", "div"):
        raise ValueError(f'Expected the strategy "mod" or "div", and got {partition_strategy!r}.')
    if partition_strategy == "div" or not isinstance(params, list | tuple) or len(params) < 2:
        return params
    whole, count = concat(params, 0), len(params)
    sizes = shaping.dims_tensor([dims_of(convert(x))[0] for x in params], dtypes.int64)
    ids = shaping.iota(dims_of(whole)[0])
    return splits.take(whole, splits.take(splits.from_lengths(sizes), ids % count) + ids // count)


@public
def embedding_lookup(
    params: Any,
    ids: TensorLike,
    partition_strategy: str = "mod",
    name: str | None = None,
    validate_indices: bool = True,
    max_norm: TensorLike = None,
) -> Tensor:
    """As today's op. With "mod", row `i` is in shard `i % len(params)`."""
    return embedding.embedding_lookup(_in_order(params, partition_strategy), ids, max_norm)


@public
def embedding_lookup_sparse(
    params: Any,
    sp_ids: Any,
    sp_weights: Any,
    partition_strategy: str = "mod",
    name: str | None = None,
    combiner: str | None = None,
    max_norm: TensorLike = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """As today's op. With "mod", row `i` is in shard `i % len(params)`."""
    table = _in_order(params, partition_strategy)
    return sparse_embedding.embedding_lookup_sparse(table, sp_ids, sp_weights, combiner, max_norm)


@public
def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: Any,
    sparse_weights: Any = None,
    combiner: str | None = "mean",
    default_id: TensorLike = None,
    name: str | None = None,
    partition_strategy: str = "div",
    max_norm: TensorLike = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """As today's op. With "mod", row `i` is in shard `i % len(embedding_weights)`."""
    table = _in_order(embedding_weights, partition_strategy)
    options = sparse_weights, combiner, default_id, max_norm
    return sparse_embedding.safe_embedding_lookup_sparse(table, sparse_ids, *options)


@public
def nce_loss(
    weights: Any,
    biases: Any,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = False,
    partition_strategy: str = "mod",
    name: str | None = "nce_loss",
) -> Tensor:
    """As today's op. With "mod", row `i` is in shard `i % len(weights)`."""
    weights, biases = (_in_order(x, partition_strategy) for x in (weights, biases))
    options = num_sampled, num_classes, num_true, sampled_values, remove_accidental_hits
    return sampled_losses.nce_loss(weights, biases, labels, inputs, *options)


@public
def sampled_softmax_loss(
    weights: Any,
    biases: Any,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int = 1,
    sampled_values: Any = None,
    remove_accidental_hits: bool = True,
    partition_strategy: str = "mod",
    name: str | None = "sampled_softmax_loss",
    seed: int | None = None,
) -> Tensor:
    """As today's op. With "mod", row `i` is in shard `i % len(weights)`."""
    weights, biases = (_in_order(x, partition_strategy) for x in (weights, biases))
    options = num_sampled, num_classes, num_true, sampled_values, remove_accidental_hits, seed
    return sampled_losses.sampled_softmax_loss(weights, biases, labels, inputs, *options)


@public
def relu_layer(x: TensorLike, weights: TensorLike, biases: TensorLike, name: Any = None) -> Tensor:
    """Returns `relu(x @ weights + biases)`."""
    return activations.relu(xw_plus_b(x, weights, biases))


@public
def dilation2d(
    input: TensorLike,
    filter: TensorLike = None,
    strides: Any = None,
    rates: Any = None,
    padding: Any = None,
    name: str | None = None,
    filters: TensorLike = None,
    dilations: Any = None,
) -> Tensor:
    """As today's op, with the channels last."""
    offsets, gaps = filters if filter is None else filter, dilations if rates is None else rates
    return morphology.dilation2d(input, offsets, strides, padding, "NHWC", gaps)


@public
def erosion2d(
    value: TensorLike, kernel: TensorLike, strides: Any, rates: Any, padding: str, name: Any = None
) -> Tensor:
    """As today's op, with the channels last."""
    return morphology.erosion2d(value, kernel, strides, padding, "NHWC", rates)
