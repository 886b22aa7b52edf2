"""`tf.autodiff.ForwardAccumulator`.

A reverse pass is linear in its seed, so the gradient of that pass by the seed is the forward
derivative. That needs no second set of rules, and serves custom gradients, branches and loops too.
"""

from __future__ import annotations

from typing import Any

from headrace._src.autodiff.cotangents import dims_like, filled_like
from headrace._src.autodiff.overrides import unrecorded
from headrace._src.autodiff.steps import cotangent_type, has_cotangent, key_of
from headrace._src.autodiff.structures import leaves_of, with_leaves
from headrace._src.autodiff.tape import GradientTape, UnconnectedGradients
from headrace._src.core.sites import public
from headrace._src.ir.nodes import Region
from headrace._src.tensor import shaping
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import Tape, current
from headrace._src.tensor.variable import Variable


def _region() -> Region | None:
    return None if current.trace is None else current.trace.region


def _primal(value: Any) -> Tensor:
    if isinstance(value, Variable):
        return value._handle
    if not isinstance(value, Tensor):
        raise ValueError(f"Forward derivatives are of tensors and Variables, not of {value!r}.")
    return value


class ForwardAccumulator:
    """Gives the derivatives of what is computed in its block, along `tangents` of the `primals`.

    ```python
    with tf.autodiff.ForwardAccumulator(x, direction) as accumulator:
        y = f(x)
    slope = accumulator.jvp(y)
    ```

    Like a tape, it keeps the block's intermediate values.
    """

    @public
    def __init__(self, primals: Any, tangents: Any) -> None:
        given, directions = leaves_of(primals), leaves_of(tangents)
        if len(given) != len(directions):
            raise ValueError(f"There are {len(given)} primals, and {len(directions)} tangents.")
        held = [_primal(x) for x in given]
        if len({key_of(x._value) for x in held}) < len(held):
            raise ValueError("A tensor is among the primals twice. Add up its tangents instead.")
        # New boxes, as item assignment may put other values in the user's.
        self._primals = [x if isinstance(x, Variable) else x.__copy__() for x in given]
        self._tangents = [
            shaping.broadcast(convert(direction, cotangent_type(x._type).dtype), dims_like(x))
            for x, direction in zip(held, directions, strict=True)
        ]
        self._tape = GradientTape(persistent=True, watch_accessed_variables=False)
        self._tape._warns_of_zeros = False
        self._tape.watch(self._primals)
        self._outer: tuple[Tape, ...] = ()

    def __enter__(self) -> ForwardAccumulator:
        self._outer, self._region = current.recorders, _region()
        self._tape.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._tape.__exit__()

    @public
    def jvp(
        self,
        primals: Any,
        unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
    ) -> Any:
        """The derivative of each tensor in a structure, or None if it does not depend on any."""
        unconnected = UnconnectedGradients(unconnected_gradients)
        outputs = leaves_of(primals)
        floats = [y for y in outputs if has_cotangent(_primal(y).dtype)]
        # The tapes that were open around the block see this as a part of it, even once closed.
        outer = self._outer if self._outer and self._region is _region() else ()
        watching = [
            r for r in dict.fromkeys([*outer, *current.recorders]) if r is not self._tape._recorder
        ]
        with unrecorded(except_by=tuple(watching)):
            found = iter(self._derivatives(floats, unconnected))
        is_zero = unconnected is UnconnectedGradients.ZERO
        return with_leaves(
            primals,
            [
                next(found) if has_cotangent(y.dtype) else filled_like(y, 0) if is_zero else None
                for y in outputs
            ],
        )

    def _derivatives(self, outputs: list[Any], unconnected: UnconnectedGradients) -> list[Any]:
        seeds = [filled_like(_primal(y), 1) for y in outputs]
        with GradientTape(watch_accessed_variables=False) as transposing:
            transposing._warns_of_zeros = False
            transposing.watch(seeds)
            gradients = self._tape.gradient(outputs, self._primals, seeds)
            pairs = zip(gradients, self._tangents, strict=True)
            used = [
                (convert(gradient), tangent) for gradient, tangent in pairs if gradient is not None
            ]
        found = transposing.gradient([g for g, _ in used], seeds, [t for _, t in used], unconnected)
        return [x if x is None else convert(x) for x in found]
