"""Primitives that are one call of a kernel over whole arrays, as `runtime.text` describes it."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import Any

from headrace._src.core import shapes
from headrace._src.core.dtypes import DType
from headrace._src.ir.nodes import Effect
from headrace._src.ir.primitive import Primitive, register
from headrace._src.ir.types import TensorType
from headrace._src.prims import dims
from headrace._src.prims.interfaces import Array, Lowering

# The work on one string, in the units of `Lowering.spend`: elements of a numeric loop.
_COST = 32


class _KernelCall(Primitive):
    """`kernel` is a path in `runtime`. Its first `arity` operands are broadcast together.

    `error` words an element that is not valid, and may show the first two operands there.
    """

    def __init__(self, kernel: str, *results: DType, arity: int = 1, error: str = "") -> None:
        self.module, _, name = kernel.rpartition(".")
        self.results, self.arity, self.error = results, arity, error
        self.multiple_results = len(results) > 1
        self.effects = Effect.RAISES if error or arity > 1 else Effect.NONE
        register(self, name)

    def _call(
        self, k: Lowering, outputs: Sequence[Array], inputs: Sequence[Array], rest: Sequence[Array]
    ) -> None:
        from headrace._src.runtime.text.pieces import DONE, NO_MEMORY

        kernel = getattr(importlib.import_module(f"headrace._src.runtime.{self.module}"), self.name)
        arguments = [*(x.data for x in (*outputs, *inputs)), inputs[0].size]
        for x in rest:
            arguments += [k.dense(x).data, x.size] if x.dims else [x.value]
        if not self.updates_in_place:
            k.spend(inputs[0].size * _COST)
        status = k.call(kernel, k.context, *arguments)
        k.require(status != NO_MEMORY)
        if self.error:
            with k.code.when(status != DONE, likely=False):
                k.check(False, self.error, *(x.data[status] for x in inputs[:2]))

    def _broadcast(self, k: Lowering, operands: Sequence[Array]) -> list[Array]:
        extent = dims.broadcast(k, *(x.dims for x in operands[: self.arity]))
        return [k.dense(k.broadcast(x, extent)) for x in operands[: self.arity]]


class EachElement(_KernelCall):
    """One result for each element."""

    def result_type(self, *operands: TensorType) -> TensorType:
        known = [x.shape for x in operands[: self.arity] if x.shape is not None]
        shape = shapes.broadcast(*known) if len(known) == self.arity else None
        return TensorType(self.results[0], shape)

    def lower(self, k: Lowering, *operands: Array) -> Array:
        inputs = self._broadcast(k, operands)
        result = k.allocate(inputs[0].dims)
        self._call(k, [result], inputs, operands[self.arity :])
        return result


class Counted(_KernelCall):
    """Vectors whose length is an extra first operand, which must be exactly what it will write."""

    def result_type(self, length: TensorType, *operands: TensorType) -> Any:
        types = [TensorType(dtype, (None,)) for dtype in self.results]
        return types if self.multiple_results else types[0]

    def lower(self, k: Lowering, length: Array, *operands: Array) -> Any:
        extent = [length.as_dim()]
        k.require_valid(extent)
        results = [k.allocate(extent, dtype) for dtype in self.results]
        self._call(k, results, self._broadcast(k, operands), operands[self.arity :])
        return results if self.multiple_results else results[0]


class Update(_KernelCall):
    """Its first operand, changed."""

    updates_in_place = True

    def result_type(self, target: TensorType, *operands: TensorType) -> TensorType:
        return target

    def lower(self, k: Lowering, target: Array, *operands: Array) -> Array:
        result, rest = k.writable(target, operands)
        self._call(k, [], [result], rest)
        return result
