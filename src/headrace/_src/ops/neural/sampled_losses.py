"""Losses over a sample of the classes, for when there are too many to score them all."""

from __future__ import annotations

from typing import Any

from headrace._src.autodiff.overrides import stop_gradient
from headrace._src.core import dtypes
from headrace._src.core.sites import public
from headrace._src.ops.elementwise import select
from headrace._src.ops.linear.products import matmul
from headrace._src.ops.neural.embedding import embedding_lookup
from headrace._src.ops.neural.losses import (
    sigmoid_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits,
)
from headrace._src.ops.randomness.candidates import log_uniform_candidate_sampler
from headrace._src.ops.reductions import reduce_any, reduce_sum
from headrace._src.ops.transcendental import log
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.shaping import dims_of, expand


def _targets_and_logits(
    weights: Any,
    biases: Any,
    labels: TensorLike,
    inputs: TensorLike,
    num_sampled: int,
    num_classes: int,
    num_true: int,
    sampled_values: Any,
    remove_accidental_hits: bool,
    seed: int | None,
) -> tuple[Tensor, Tensor]:
    """Each row has the true classes, and then the sampled ones."""
    truth = cast(convert(labels), dtypes.int64)
    if sampled_values is None:
        sampled_values = log_uniform_candidate_sampler(
            truth, num_true, num_sampled, True, num_classes, seed
        )
    sampled, true_counts, sampled_counts = (stop_gradient(part) for part in sampled_values)
    truth, sampled = (
        shaping.reshape(truth, [dims_of(truth)[0], num_true]),
        cast(sampled, dtypes.int64),
    )
    x = convert(inputs)

    def offsets(classes: Tensor, counts: Tensor) -> Tensor:
        return cast(embedding_lookup(biases, classes), x.dtype) - log(cast(counts, x.dtype))

    of_true = reduce_sum(expand(x, 1) * cast(embedding_lookup(weights, truth), x.dtype), 2)
    of_sampled = matmul(x, cast(embedding_lookup(weights, sampled), x.dtype), transpose_b=True)
    of_true, of_sampled = (
        of_true + offsets(truth, true_counts),
        of_sampled + offsets(sampled, sampled_counts),
    )
    if remove_accidental_hits:
        is_hit = reduce_any(expand(truth, 2) == sampled, 1)
        of_sampled = select(is_hit, float(x.dtype.min) / 2, of_sampled)
    logits = shaping.concat([of_true, of_sampled], 1)
    targets = cast(shaping.iota(dims_of(logits)[1]) < num_true, x.dtype) / num_true
    return shaping.broadcast(targets, dims_of(logits)), logits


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
    seed: int | None = None,
    name: str | None = "sampled_softmax_loss",
) -> Tensor:
    """The softmax cross-entropy of `inputs @ transpose(weights) + biases`, over the true classes
    `labels[batch, num_true]` and a sample, by default of `log_uniform_candidate_sampler`."""
    sample = num_sampled, num_classes, num_true, sampled_values, remove_accidental_hits, seed
    targets, logits = _targets_and_logits(weights, biases, labels, inputs, *sample)
    return softmax_cross_entropy_with_logits(targets, logits)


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
    name: str | None = "nce_loss",
) -> Tensor:
    """Noise-contrastive estimation: `sampled_softmax_loss` with a logistic loss for each class."""
    sample = num_sampled, num_classes, num_true, sampled_values, remove_accidental_hits, None
    targets, logits = _targets_and_logits(weights, biases, labels, inputs, *sample)
    return reduce_sum(sigmoid_cross_entropy_with_logits(targets, logits), 1)
