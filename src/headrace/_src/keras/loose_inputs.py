"""Inputs that Keras refuses, though eager mode or the release takes them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from headrace._src.control.branches import choose
from headrace._src.core import trees
from headrace._src.ops.callbacks import py_function
from headrace._src.ops.shapes import ensure_shape
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import current


def _lacks_a_rank(arguments: Any) -> bool:
    """A mask would not cross to Python, so with one, Keras's own error stands."""
    if current.trace is None:
        return False
    tensors = [leaf for leaf in trees.flatten(arguments, False)[0] if isinstance(leaf, Tensor)]
    return any(x._type.shape is None for x in tensors) and all(
        getattr(x, "_keras_mask", None) is None for x in tensors
    )


def _in_python(method: Callable[..., Any], args: Any, kwargs: Any, dtypes: Any) -> Any:
    """Calls `method` eagerly when the compiled program gets here, and the ranks are known."""
    leaves, tree = trees.flatten((args, kwargs), composites=False)

    def call(*tensors: Tensor) -> Any:
        given = iter(tensors)
        args, kwargs = tree.build(next(given) if isinstance(x, Tensor) else x for x in leaves)
        result = method(*args, **kwargs)
        return result if dtypes else []

    return py_function(call, [x for x in leaves if isinstance(x, Tensor)], dtypes)


def loss_call(call: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(call)
    def __call__(self: Any, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        if type(y_true) is list and isinstance(y_pred, Tensor) and _is_numbers(y_true):
            y_true = convert(y_true)  # Keras would take it for the labels of several outputs.
        if not _lacks_a_rank((y_true, y_pred, sample_weight)):
            return call(self, y_true, y_pred, sample_weight)
        method = functools.partial(call, self)
        loss = _in_python(method, (y_true, y_pred, sample_weight), {}, self.dtype)
        return loss if self.reduction in (None, "none") else ensure_shape(loss, [])

    return __call__


def _is_numbers(items: list[Any]) -> bool:
    return all(isinstance(leaf, int | float) for leaf in trees.flatten(items)[0])


def metric_update(update: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(update)
    def update_state(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not _lacks_a_rank((args, kwargs)):
            return update(self, *args, **kwargs)
        _in_python(functools.partial(update, self), args, kwargs, [])
        return None

    return update_state


def layer_call(call: Callable[..., Any]) -> Callable[..., Any]:
    """Keras's layers test `training` in Python, so for a tensor they are traced both ways."""

    @functools.wraps(call)
    def call_either_way(*args: Any, **kwargs: Any) -> Any:
        if current.trace is None or not isinstance(kwargs.get("training"), Operand):
            return call(*args, **kwargs)
        training = kwargs.pop("training")
        return choose(
            training,
            lambda: call(*args, training=True, **kwargs),
            lambda: call(*args, training=False, **kwargs),
        )

    return call_either_way
