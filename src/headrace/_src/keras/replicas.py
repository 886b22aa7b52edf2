"""Makes a model that is spread over replicas train as it does on one device.

Keras gives each replica's loss an equal weight, which is right only if their batches are equal.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

import keras
from keras.src.backend.tensorflow import trainer
from keras.src.losses import loss as losses

from headrace._src.core import dtypes
from headrace._src.distribute.scope import here
from headrace._src.distribute.values import PerReplica
from headrace._src.ops.elementwise import divide_no_nan
from headrace._src.ops.indexing import where
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import cast, convert

_Trainer, _Scaling = trainer.Trainer, keras.optimizers.LossScaleOptimizer
_make_function, _build = _Trainer._make_function, _Trainer._maybe_symbolic_build
_scale, _unscale = losses.scale_loss_for_distribution, losses.unscale_loss_for_distribution
_moments, _check_finite = keras.layers.BatchNormalization._moments, _Scaling.check_finite


class _Replica(threading.local):
    share: Tensor | None = None  # The part of the global batch that this replica has.


_replica = _Replica()


def _step_with_share(step: Callable[[Any], Any], data: Any) -> Any:
    first = next((x for x in keras.tree.flatten(data) if isinstance(x, Tensor)), None)
    if not here.in_step or first is None or not first.ndim:
        return step(data)
    size = cast(shaping.dim_tensor(shaping.dims_of(first)[0]), dtypes.float64)
    _replica.share = divide_no_nan(size, here.strategy._group.sum([size])[0])
    try:
        return step(data)
    finally:
        _replica.share = None


def _with_share(model: Any, step: Callable[[Any], Any]) -> Callable[[Any], Any]:
    if model.distribute_strategy.num_replicas_in_sync == 1:
        return step
    return functools.wraps(step)(lambda data: _step_with_share(step, data))


def _scaled(value: Any) -> Any:
    share = _replica.share
    return _scale(value) if share is None else value * cast(share, convert(value).dtype)


def _unscaled(value: Any) -> Any:
    share = _replica.share
    if share is None:
        return _unscale(value)
    return divide_no_nan(value, cast(share, convert(value).dtype))


@functools.wraps(_moments)
def _moments_if_any(self: Any, inputs: Any, mask: Any) -> Any:
    """An empty batch has no mean. Its NaN would reach every replica's gradient."""
    found = _moments(self, inputs, mask)
    if _replica.share is None or self.synchronized:
        return found
    pairs = zip(found, (self.moving_mean, self.moving_variance), strict=True)
    return tuple(where(_replica.share > 0, x, cast(convert(old), x.dtype)) for x, old in pairs)


@functools.wraps(_check_finite)
def _finite_everywhere(self: Any, grads: Any) -> Any:
    """All replicas must skip the same steps."""
    is_finite = _check_finite(self, grads)
    if not here.in_step:
        return is_finite
    return here.strategy._group.sum([cast(~is_finite, dtypes.int32)])[0] == 0


@functools.wraps(_build)
def _build_on_first_part(self: Any, iterator: Any = None, data_batch: Any = None) -> None:
    """Keras would average the replicas' batches, which fails if they are uneven or are text."""
    if iterator is not None and self.distribute_strategy.num_replicas_in_sync > 1:
        batch = next((next(batches) for _, _, batches in iterator), None)
        iterator, data_batch = (
            None,
            keras.tree.map_structure(lambda x: PerReplica.part(x, 0), batch),
        )
    _build(self, iterator, data_batch)


def install() -> None:
    _Trainer._make_function = lambda self, step: _make_function(self, _with_share(self, step))
    _Trainer._maybe_symbolic_build = _build_on_first_part
    losses.scale_loss_for_distribution, losses.unscale_loss_for_distribution = _scaled, _unscaled
    keras.layers.BatchNormalization._moments = _moments_if_any
    _Scaling.check_finite = _finite_everywhere
    # Keras expects workers to take rows in turn, and here each takes a run of them.
    trainer._multi_worker_concat = lambda value, strategy: strategy.gather(value, axis=0)
