"""Scales a replica's loss, so that the sum of all replicas' gradients is the whole batch's."""

from __future__ import annotations

from headrace._src.core.sites import explained, public
from headrace._src.distribute import strategy
from headrace._src.ops.elementwise import divide_no_nan
from headrace._src.ops.reductions import reduce_sum
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor, TensorLike
from headrace._src.tensor.checks import check
from headrace._src.tensor.conversion import cast, convert


def _replicas(op: str) -> int:
    if strategy.has_strategy() and strategy.in_cross_replica_context():
        raise RuntimeError(explained(f"`{op}` belongs in a step that `strategy.run` calls."))
    return strategy.get_strategy().num_replicas_in_sync


@public
def compute_average_loss(
    per_example_loss: TensorLike,
    sample_weight: TensorLike = None,
    global_batch_size: TensorLike = None,
) -> Tensor:
    """The weighted sum of a replica's losses, over the number of examples on all replicas."""
    losses = convert(per_example_loss)
    if sample_weight is not None:
        weights = cast(convert(sample_weight), losses.dtype)
        dims = shaping.dims_of(weights)
        # A weight for each example may have a last axis of 1 too many, or too few.
        if len(dims) == losses._type.rank + 1:
            weights = shaping.reshape(weights, dims[:-1])
        elif dims and len(dims) == losses._type.rank - 1:
            weights = shaping.reshape(weights, [*dims, 1])
        losses = losses * weights
    if global_batch_size is None:
        global_batch_size = shaping.dims_of(losses)[0] * _replicas("compute_average_loss")
    count = convert(global_batch_size)
    if not count.dtype.is_integer or count._type.rank:
        raise TypeError("`global_batch_size` must be an integer scalar.")
    check(count >= 0, "`global_batch_size` must not be negative, and is {}.", count)
    return divide_no_nan(reduce_sum(losses), cast(count, losses.dtype))


@public
def scale_regularization_loss(regularization_loss: TensorLike) -> Tensor:
    """The sum of some penalties, over the number of replicas, each of which computes them."""
    return reduce_sum(regularization_loss) / _replicas("scale_regularization_loss")
