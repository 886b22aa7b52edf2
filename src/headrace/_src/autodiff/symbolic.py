"""`tf.gradients` and `tf.hessians`, which need no tape, as a trace has recorded everything."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.autodiff.backward import Backward, Memory
from headrace._src.autodiff.cotangents import dims_like, filled_like
from headrace._src.autodiff.jacobians import stacked_gradients
from headrace._src.autodiff.steps import Step, has_cotangent, is_differentiable, key_of, steps_of
from headrace._src.autodiff.tape import UnconnectedGradients, seed_of
from headrace._src.core.sites import explained, public
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import current
from headrace._src.tensor.variable import Variable


def _listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, list | tuple) else [values]


def _tensors(values: Any) -> list[Tensor]:
    return [x._handle if isinstance(x, Variable) else convert(x) for x in _listed(values)]


def _pullback(
    targets: Sequence[Tensor], sources: Sequence[Tensor], constants: Sequence[Tensor] = ()
) -> Callable[[Sequence[Any]], list[Any]]:
    """A function from weights for the targets to the gradients, through what is traced so far."""
    trace = current.trace
    if trace is None:
        raise RuntimeError(
            explained(
                "`tf.gradients` and `tf.hessians` work only in a `tf.function`, as eager ops leave",
                "no record. Use `tf.GradientTape`, which works everywhere.",
            )
        )
    steps = [Step(*fold) for fold in trace.folds if is_differentiable(fold[0])]
    steps += [step for region in trace.regions for step in steps_of(region)]
    stops, memory = {key_of(x._value) for x in constants}, Memory()
    for step in steps:
        step.result_keys = [object() if key in stops else key for key in step.result_keys]
    keys = [key_of(x._value) for x in sources]

    def pull_back(weights: Sequence[Any]) -> list[Any]:
        backward = Backward(memory)
        for target, weight in zip(targets, weights, strict=True):
            if has_cotangent(target.dtype):
                backward.add(key_of(target._value), seed_of(target, weight))
        backward.run(
            steps, {key for key, x in zip(keys, sources, strict=True) if has_cotangent(x.dtype)}
        )
        found = [backward.cotangents.get(key) for key in keys]
        return [each and each.as_gradient(x) for each, x in zip(found, sources, strict=True)]

    return pull_back


@public
def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    stop_gradients: Any = None,
    unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
) -> list[Any]:
    """In a `tf.function`: a list of the gradients of the sum of `ys`, one for each of `xs`.

    `grad_ys` weights the `ys`, and the tensors in `stop_gradients` count as constants.
    """
    wants_zeros = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
    targets, sources = _tensors(ys), _tensors(xs)
    weights = [None] * len(targets) if grad_ys is None else _listed(grad_ys)
    if len(weights) != len(targets):
        raise ValueError(f"There are {len(targets)} `ys`, and {len(weights)} `grad_ys`.")
    constants = () if stop_gradients is None else _tensors(stop_gradients)
    found = zip(_pullback(targets, sources, constants)(weights), sources, strict=True)
    return [filled_like(x, 0) if g is None and wants_zeros else g for g, x in found]


@public
def hessians(
    ys: Any,
    xs: Any,
    gate_gradients: bool = False,
    aggregation_method: Any = None,
    name: str = "hessians",
) -> list[Tensor]:
    """In a `tf.function`: for each of `xs`, the second derivatives of the sum of `ys` by it."""

    def hessian(gradient: Tensor, x: Tensor) -> Tensor:
        pull_back, dims = _pullback([gradient], [x]), dims_like(x)
        (stack,) = stacked_gradients(lambda weights: pull_back([weights]), gradient, 0, [x])
        if stack is None:
            return shaping.zeros([*dims, *dims], gradient.dtype)
        return shaping.reshape(stack, [*dims, *dims])

    first = gradients(ys, xs, unconnected_gradients=UnconnectedGradients.ZERO)
    return [hessian(convert(g), x) for g, x in zip(first, _tensors(xs), strict=True)]
