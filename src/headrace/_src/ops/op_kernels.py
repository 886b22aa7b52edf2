"""The machine code of a hot eager op, and of its gradient."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from headrace._src.autodiff.backward import Backward, Memory
from headrace._src.autodiff.cotangents import Cotangent
from headrace._src.autodiff.recorder import Recorder
from headrace._src.autodiff.steps import Step, key_of
from headrace._src.backends.cpu.program import Program, is_interpreting
from headrace._src.core import trees
from headrace._src.ir.nodes import Effect
from headrace._src.ir.primitive import Primitive
from headrace._src.ir.types import TensorType, role_of
from headrace._src.ops.hot_ops import is_variable
from headrace._src.prims.layout import AsShape
from headrace._src.tensor.binding import bind, value_of
from headrace._src.tensor.box import Tensor, staged
from headrace._src.tensor.conversion import convert
from headrace._src.tensor.trace import Trace, current, suspended

Mask = tuple[bool, ...]


class _Compiled:
    """A function from tensors of some types to a structure of tensors."""

    def __init__(self, name: str, types: Sequence[TensorType], body: Callable[..., Any]) -> None:
        with suspended(), Trace(name, types).active() as trace:
            leaves, self.tree = trees.flatten(body([*map(staged, trace.function.parameters)]))
            trace.function.results = [value_of(leaf) for leaf in leaves]
        effects = [op.effects & ~(Effect.RAISES | Effect.FRESH) for op in trace.function.ops]
        if any(effects) or any(role_of(dtype) for _, dtype in trace.captures):
            raise TypeError(f"`{name}` is not pure.")
        self.types = trace.function.result_types
        captures: Any = [array for array, _ in trace.captures]
        self.gate = Program(trace.function, always_compiled=True).gate(Tensor, captures)


def _compiled(*arguments: Any) -> _Compiled | None:
    """None for what cannot be traced, such as an op that needs the value of a tensor."""
    with contextlib.suppress(Exception):
        return _Compiled(*arguments)
    return None


def kernel_for(
    op: Callable[..., Any], args: Any, kwargs: dict[str, Any], tensors: Sequence[Any]
) -> _OpKernel | None:
    if is_interpreting() or sys.is_finalizing():
        return None
    blanked = _replaced((args, tuple(kwargs.values())), lambda _: Tensor)
    names = tuple(kwargs)

    def apply(operands: Sequence[Tensor]) -> Any:
        remaining = iter(operands)
        positional, named = _replaced(blanked, lambda _: next(remaining))
        return op(*positional, **dict(zip(names, named, strict=True)))

    types = [x._type for x in tensors]
    forward = _compiled(op.__name__, types, apply)
    if forward is None:
        return None
    return _OpKernel(op.__name__, apply, types, forward, any(map(is_variable, tensors)))


def _replaced(value: Any, replace: Callable[[Any], Any]) -> Any:
    """A copy of some arguments with each tensor, or the class that stands for one, replaced."""
    if type(value) in (list, tuple):
        return type(value)([_replaced(item, replace) for item in value])
    is_tensor = value is Tensor or type(value) is Tensor or is_variable(value)
    return replace(value) if is_tensor else value


class _OpKernel(Primitive):
    """A tape records its call as one step, and its gradient repeats what it needs of the op."""

    passes_cotangents_on = True

    def __init__(
        self,
        name: str,
        apply: Callable[[Sequence[Tensor]], Any],
        types: list[TensorType],
        forward: _Compiled,
        has_variables: bool,
    ) -> None:
        self.name, self._apply, self._types = name, apply, types
        self._forward, self._has_variables = forward, has_variables
        self._is_single = forward.tree.kind is None
        self._backwards: dict[tuple[Mask, Mask], _Compiled | None] = {}

    def __call__(self, tensors: list[Any]) -> Any:
        recorders = current.recorders
        for recorder in recorders:
            if type(recorder) is not Recorder:
                return NotImplemented
        if self._has_variables:
            tensors = [convert(x) for x in tensors]
        try:
            results = self._forward.gate(*tensors)
        except Exception:
            return NotImplemented
        if results is NotImplemented:
            return results
        for recorder in recorders:
            recorder.record(self, tensors, results, {})
        return results[0] if self._is_single else self._forward.tree.build(results)

    def gradient(self, emit: Any, step: Step, *upstream: Cotangent | None) -> list[Any]:
        pairs = zip(upstream, step.results, strict=True)
        seeds = [part.as_dense(result) for part, result in pairs if part is not None]
        key = tuple([part is not None for part in upstream]), tuple(step.wanted)
        # A gradient that is itself being recorded takes the op apart, as a cold one is.
        backward = None if current.recorders or current.trace else self._backward(key)
        leaves = NotImplemented if backward is None else backward.gate(*step.operands, *seeds)
        if backward is None or leaves is NotImplemented:
            found = self._pull_back(step.operands, seeds, *key)
        else:
            found = backward.tree.build(leaves)
        return [found.get(place) for place in range(len(step.operands))]

    def _backward(self, key: tuple[Mask, Mask]) -> _Compiled | None:
        if key not in self._backwards:
            count = len(self._types)
            seeds = [t for t, is_given in zip(self._forward.types, key[0], strict=True) if is_given]
            self._backwards[key] = _compiled(
                f"{self.name}_gradient",
                self._types + seeds,
                lambda tensors: self._pull_back(tensors[:count], tensors[count:], *key),
            )
        return self._backwards[key]

    def _pull_back(
        self, operands: Sequence[Tensor], seeds: Sequence[Tensor], given: Mask, wanted: Mask
    ) -> dict[int, Any]:
        """The gradients of the `wanted` operands, by place, from those of the `given` results."""
        sources = {n: _alias(x) for n, x in enumerate(operands) if wanted[n]}
        with _recording() as recorder:
            for source in sources.values():
                recorder.watch(source._value)
            results = self._apply([sources.get(n, x) for n, x in enumerate(operands)])
        outputs = [x for x, has in zip(trees.flatten(results)[0], given, strict=True) if has]
        walk = Backward(Memory())
        for output, seed in zip(outputs, seeds, strict=True):
            walk.add(key_of(output._value), seed)
        keys = {place: key_of(source._value) for place, source in sources.items()}
        walk.run(recorder.steps(), set(keys.values()))
        return {
            place: walk.cotangents[key].as_gradient(sources[place])
            for place, key in keys.items()
            if key in walk.cotangents
        }


def _alias(x: Tensor) -> Tensor:
    """`x` with an identity of its own, as one tensor may be two of the operands."""
    return bind(AsShape, x, shape=x._value.shape)


@contextlib.contextmanager
def _recording() -> Iterator[Recorder]:
    recorder, outer = Recorder(watches_variables=False, is_persistent=False), current.recorders
    current.recorders = (*outer, recorder)
    try:
        yield recorder
    finally:
        current.recorders = outer
