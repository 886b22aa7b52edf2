"""Carries a loss out of the branch or loop on a tensor in which a layer adds it.

Keras needs a list of fixed length, so such losses of one layer are one item of it: their sum.
"""

from __future__ import annotations

import functools
from typing import Any

import keras
from keras.src.backend.common import global_state
from keras.src.backend.common.stateless_scope import in_stateless_scope
from keras.src.layers.layer import CallContext

from headrace._src.core.dtypes import as_dtype
from headrace._src.pylang import mutation_log
from headrace._src.pylang.ledger import note_birth, tick
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.trace import current, suspended

_add, _own_losses = keras.Layer.add_loss, keras.Layer._get_own_losses
_initialize_context = CallContext.__init__


class _Sum:
    """Stands in a layer's list of losses, which Keras empties before each call."""

    def __init__(self) -> None:
        with suspended():
            self.total = convert(0.0, as_dtype(keras.config.floatx()))


@functools.wraps(_initialize_context)
def _note_start(self: Any, *args: Any, **kwargs: Any) -> None:
    _initialize_context(self, *args, **kwargs)
    self._region, self._start = current.trace and current.trace.region, tick()


def _is_in_block(context: Any) -> bool:
    """Whether a staged block has begun since the outermost layer was called."""
    if current.trace is None or context is None or in_stateless_scope():
        return False
    return context._region in current.trace.regions[:-1]


@functools.wraps(_add)
def _add_loss(self: Any, loss: Any) -> None:
    context, parts = global_state.get_global_attribute("current_call_ctx"), keras.tree.flatten(loss)
    if not _is_in_block(context) or not all(isinstance(x, Tensor) and x.ndim == 0 for x in parts):
        _add(self, loss)
        return
    kept = next((x for x in self._losses if isinstance(x, _Sum)), None)
    if kept is None:
        # Blocks inside the call carry it, and a loop around the call does not.
        self._losses.append(kept := note_birth(_Sum(), context._start))
    for part in parts:
        mutation_log.assign(kept, "total", kept.total + cast(part, kept.total.dtype))


@functools.wraps(_own_losses)
def _get_own_losses(self: Any) -> list[Any]:
    return [x.total if isinstance(x, _Sum) else x for x in _own_losses(self)]


def install() -> None:
    CallContext.__init__ = _note_start
    keras.Layer.add_loss, keras.Layer._get_own_losses = _add_loss, _get_own_losses
