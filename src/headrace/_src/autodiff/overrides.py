"""Gradients other than the composed ones, for the library's own ops."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

from headrace._src.autodiff.emitter import Emitter
from headrace._src.autodiff.steps import has_cotangent
from headrace._src.core import trees
from headrace._src.core.sites import public
from headrace._src.ir.primitive import Opaque
from headrace._src.prims.markers import StopGradient, WithGradient
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Operand, Tensor, TensorLike
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import current

_F = TypeVar("_F", bound=Callable[..., Any])

# `sum_to(cotangent, like)` undoes a broadcast, for rules given to `with_gradient`.
sum_to = Emitter().sum_to


@public
def stop_gradient(input: TensorLike, name: str | None = None) -> Any:
    """Returns `input` as a value that gradients treat as a constant."""
    if isinstance(input, trees.Composite) and not hasattr(input, "_handle"):
        return trees.map_leaves(lambda x: x if x is None else stop_gradient(x), input)
    x = convert(input)
    return bind(StopGradient, x) if has_cotangent(x.dtype) else x.__copy__()


@contextlib.contextmanager
def unrecorded(except_by: tuple[Any, ...] = ()) -> Iterator[None]:
    """Hides ops from the open tapes."""
    recorders, current.recorders = current.recorders, except_by
    try:
        yield
    finally:
        current.recorders = recorders


def with_gradient(rule: Callable[..., Any]) -> Callable[[_F], _F]:
    """Gives a composition `f(*tensors, **static)` a gradient of its own.

    `rule(upstream, result, *tensors, **static)` returns a sequence with one item for each tensor:
    its cotangent (of its shape, see `sum_to`), a function that makes that if it is wanted, or None.
    If `f` returns a tuple of tensors, `upstream` and `result` are tuples too. The rule may use any
    op, but no tensor other than its arguments, as it may run for a copy of the traced ops.

        @with_gradient(lambda upstream, result, x: [upstream * sigmoid(x)])
        def _softplus(x: Tensor) -> Tensor: ...
    """

    def decorate(forward: Any) -> Any:
        @functools.wraps(forward)
        def call(*tensors: Tensor, **static: Any) -> Any:
            if current.trace is None and not current.recorders:
                return forward(*tensors, **static)
            with unrecorded():
                result = forward(*tensors, **static)
            is_single = isinstance(result, Operand)

            def apply(upstream: Any, results: Any, operands: Any) -> Any:
                if is_single:
                    return rule(upstream[0], results[0], *operands, **static)
                return rule(tuple(upstream), tuple(results), *operands, **static)

            results = [result] if is_single else result
            marked = bind(WithGradient, *results, *tensors, count=len(results), rule=Opaque(apply))
            return marked[0] if is_single else tuple(marked)

        return call

    return cast(Callable[[_F], _F], decorate)
