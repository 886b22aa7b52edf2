"""`tf.custom_gradient`, and the decorators made with it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace._src.autodiff.calls import taped_call
from headrace._src.autodiff.cotangents import dims_like
from headrace._src.autodiff.indexed_slices import IndexedSlices
from headrace._src.autodiff.overrides import unrecorded
from headrace._src.autodiff.steps import cotangent_type, has_cotangent, key_of
from headrace._src.autodiff.structures import leaves_of, replace_leaves
from headrace._src.autodiff.tape import GradientTape
from headrace._src.core.sites import explained, public
from headrace._src.function.signature import signature_of
from headrace._src.function.tracing import trace_function
from headrace._src.prims.layout import AsShape
from headrace._src.prims.markers import CustomRule, WithGradient
from headrace._src.pylang import closures
from headrace._src.pylang.conversion import converted
from headrace._src.tensor import random_keys, shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Operand, Tensor
from headrace._src.tensor.conversion import cast, convert
from headrace._src.tensor.trace import current
from headrace._src.tensor.variable import Variable
from headrace._src.tensor.wrappers import unwrapped


class _VariableWatcher:
    """A recorder that notes only which Variables are read."""

    sees_reads = True
    call_compiled = staticmethod(taped_call)

    def __init__(self) -> None:
        self.variables: dict[int, Variable] = {}

    def saw_variable(self, variable: Variable) -> None:
        self.variables[id(variable)] = variable

    def tracks(self, payload: Any) -> bool:
        return False

    def record(self, *step: Any) -> None:
        pass


def _run_and_watch(call: Callable[[], Any]) -> tuple[Any, list[Variable]]:
    """The result of `call`, and the Variables that it read."""
    watcher, trace = _VariableWatcher(), current.trace
    if trace is None:
        current.recorders = (*current.recorders, watcher)
    else:  # A recorder would not see into branches and loops.
        known, trace.variables = trace.variables, watcher.variables
    try:
        return call(), list(watcher.variables.values())
    finally:
        if trace is None:
            current.recorders = tuple(r for r in current.recorders if r is not watcher)
        else:
            trace.variables = known | watcher.variables


def _is_tensor_like(value: Any) -> bool:
    return isinstance(value, Operand | np.ndarray | np.generic | int | float | complex)


def _takes_variables(grad_fn: Callable[..., Any]) -> bool:
    parameters = signature_of(grad_fn).parameters.values()
    return any(p.name == "variables" or p.kind is p.VAR_KEYWORD for p in parameters)


def _fitted(gradient: Any, primal: Tensor) -> Any:
    if gradient is None or not has_cotangent(primal.dtype):
        return None
    if isinstance(gradient, IndexedSlices):
        return gradient
    dtype, type_ = cotangent_type(primal._type).dtype, primal._type
    # Keras's float8 layers give a float32 input a gradient in the precision that they compute in.
    is_float = isinstance(gradient, Tensor) and gradient.dtype.is_floating and dtype.is_floating
    gradient = cast(gradient, dtype) if is_float else convert(gradient, dtype)
    if gradient._type.shape == () != cotangent_type(type_).shape:
        return shaping.broadcast(gradient, dims_like(primal))
    return gradient


def _flat_gradient(
    grad_fn: Callable[..., Any], count: int, variables: list[Variable]
) -> Callable[..., list[Any]]:
    """`grad_fn` as a function to one flat list: for `count` arguments, then for `variables`."""

    def gradients(*upstream: Tensor) -> list[Any]:
        function = grad_fn if current.trace is None else converted(grad_fn)
        if variables:
            by_input, by_variable = function(*upstream, variables=variables)
            if len(by_variable) != len(variables):
                raise ValueError(
                    f"A custom gradient must return a gradient for each of its {len(variables)} "
                    f"`variables`, and returned {len(by_variable)}."
                )
        else:
            by_input, by_variable = function(*upstream), []
        flat = leaves_of(by_input) if count or by_input is not None else []
        if len(flat) != count:
            raise ValueError(
                f"custom_gradient function expected to return {count} gradients, "
                f"but returned {len(flat)} instead."
            )
        return [*flat, *by_variable]

    return gradients


def _staged_rule(gradients: Callable[..., Any], results: list[Tensor]) -> tuple[Any, list[Tensor]]:
    """Traces `gradients` now, as the tensors in its closure will not outlive the trace.

    Returns a function of the upstream gradients and of those tensors, and the tensors.
    """
    try:
        traced = trace_function(gradients, results, "gradient")
    except Exception as error:
        # Eagerly, nothing would happen unless somebody asked for this gradient.
        def fail(upstream: Any, captures: Any, error: Exception = error) -> Any:
            raise error

        return fail, []
    return lambda *tensors: traced.results.build(traced.replay(*tensors)), traced.captures


def _call_with_gradient(f: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    function = f if current.trace is None else converted(f)
    (result, grad_fn), read = _run_and_watch(lambda: function(*args, **kwargs))
    arguments, named = ([unwrapped(x) for x in leaves_of(part)] for part in (args, kwargs))
    given = {key_of(x._handle._value) for x in (*arguments, *named) if isinstance(x, Variable)}
    variables = [v for v in read if v.trainable and key_of(v._handle._value) not in given]
    if variables and not _takes_variables(grad_fn):
        raise TypeError(
            explained(
                "This custom gradient must accept the keyword argument `variables`, as its",
                f"function reads {', '.join(variable.name for variable in variables)}.",
            )
        )
    if current.trace is None and not current.recorders:
        return result
    for variable in read:  # `f` may have hidden its reads from the tapes.
        variable._note_read()
    results = [convert(leaf) for leaf in leaves_of(result) if _is_tensor_like(leaf)]
    primals = [x._handle if isinstance(x, Variable) else x for x in (*arguments, *variables)]
    places = [place for place, x in enumerate(primals) if isinstance(x, Tensor)]
    inputs = [primals[place] for place in places]
    gradients = _flat_gradient(grad_fn, len(arguments), variables)
    captures: list[Tensor]
    require_unchanged = None
    if current.trace is None:
        apply, captures = lambda upstream, captures: gradients(*upstream), []
    else:
        require_unchanged = closures.traced_early(grad_fn)
        apply, captures = _staged_rule(gradients, results)

    def rule(upstream: Sequence[Any], outputs: Sequence[Tensor], others: Sequence[Tensor]) -> Any:
        upstream = [
            shaping.zeros(shaping.dims_of(output), output.dtype) if found is None else found
            for found, output in zip(upstream, outputs, strict=True)
        ]
        if require_unchanged is not None:
            require_unchanged()
        flat = apply([x.__copy__() for x in upstream], others[len(inputs) :])
        return [_fitted(flat[place], x) for place, x in zip(places, others, strict=False)]

    marked = iter(
        bind(WithGradient, *results, *inputs, *captures, count=len(results), rule=CustomRule(rule))
    )
    return replace_leaves(result, lambda leaf: next(marked) if _is_tensor_like(leaf) else leaf)


@public
def custom_gradient(f: Callable[..., Any] | None = None) -> Any:
    """Decorates a function that returns its result and a function for that result's gradient.

    ```python
    @tf.custom_gradient
    def log1pexp(x):
        return tf.math.log(1 + tf.exp(x)), lambda upstream: upstream * tf.sigmoid(x)
    ```

    That function takes a gradient for each result, and returns one for each positional argument.
    If `f` reads trainable Variables, it also takes `variables=`, and returns a pair: the
    arguments' gradients, and a list with the Variables'.
    """
    if f is None:
        return custom_gradient

    @public
    @functools.wraps(f)
    def decorated(*args: Any, **kwargs: Any) -> Any:
        # A method's object is not an input.
        if args and _is_method_of(args[0], f):
            return _call_with_gradient(f.__get__(args[0]), args[1:], kwargs)
        return _call_with_gradient(f, args, kwargs)

    return decorated


def _is_method_of(instance: Any, f: Callable[..., Any]) -> bool:
    attribute = getattr(type(instance), getattr(f, "__name__", ""), None)
    return attribute is not None and inspect.unwrap(attribute) is inspect.unwrap(f)


@public
def grad_pass_through(f: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a function that computes `f`, but has the gradient of the identity."""

    def passing(*args: Any, **kwargs: Any) -> Any:
        def gradient(*upstream: Tensor, variables: Sequence[Variable] = ()) -> Any:
            return (upstream, [None] * len(variables)) if variables else upstream

        return (f if current.trace is None else converted(f))(*args, **kwargs), gradient

    return custom_gradient(passing)


@public
def recompute_grad(f: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a function that computes `f`, and runs it again for its gradient to save memory."""

    def forgetful(*args: Any, **kwargs: Any) -> Any:
        def run(inputs: Any) -> Any:
            return (f if current.trace is None else converted(f))(*inputs, **kwargs)

        def gradient(*upstream: Tensor, variables: Sequence[Variable] = ()) -> Any:
            inputs = replace_leaves(args, _apart)
            leaves = [unwrapped(x) for x in leaves_of(inputs)]
            sources = [x for x in (*leaves, *variables) if isinstance(x, Tensor | Variable)]
            with GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(sources)
                with draws.again():
                    results = [x for x in leaves_of(run(inputs)) if _is_tensor_like(x)]
            found = iter(tape.gradient(results, sources, list(upstream)))
            by_input = [next(found) if isinstance(x, Tensor | Variable) else None for x in leaves]
            return (by_input, list(found)) if variables else by_input

        watchers = tuple(r for r in current.recorders if isinstance(r, _VariableWatcher))
        with unrecorded(watchers), random_keys.noting_draws() as draws:
            return run(args), gradient

    return functools.wraps(f)(custom_gradient(forgetful))


def _apart(leaf: Any) -> Any:
    """A tensor as a new value, so that an argument that is given twice has two gradients."""
    return bind(AsShape, leaf, shape=leaf._type.shape) if isinstance(leaf, Tensor) else leaf
