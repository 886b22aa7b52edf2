"""Primitives that are one call of a numeric kernel, which fills arrays that its op has shaped."""

from __future__ import annotations

import importlib
from typing import Any

from headrace._src.ir.nodes import Effect
from headrace._src.ir.primitive import Primitive, register
from headrace._src.ir.types import TensorType
from headrace._src.prims.interfaces import Array, Lowering


class Filling(Primitive):
    """`kernel` is a path in `runtime`. The results are the first `count` operands, as it left them.

    The kernel gets an array's address or a scalar's value for each operand but the last, which is
    an estimate of its work. It trusts the sizes that it is told, so the op checks those first.
    """

    effects = Effect.RAISES  # It must stay behind those checks.
    multiple_results = True
    reads_lazily = True

    def __init__(self, kernel: str, count: int) -> None:
        self.module, _, name = kernel.rpartition(".")
        self.count = count
        register(self, name)

    def result_type(self, *operands: TensorType) -> tuple[TensorType, ...]:
        return operands[: self.count]

    def lower(self, k: Lowering, *operands: Array) -> list[Array]:
        *inputs, work = operands[self.count :]
        results = [k.allocate(x.dims, x.dtype) for x in operands[: self.count]]
        for start, result in zip(operands, results, strict=False):
            k.copy(start, result)
        arguments: list[Any] = [k.dense(x).data if x.dims else x.value for x in inputs]
        module = importlib.import_module(f"headrace._src.runtime.{self.module}")
        k.spend(work.as_dim())
        k.call(getattr(module, self.name), *(x.data for x in results), *arguments)
        return results


AlignLabels = Filling("alignment.align_labels", 3)
CountEdits = Filling("alignment.count_edits", 2)
SuppressBoxes = Filling("boxes.suppress_boxes", 5)
FingerprintRows = Filling("text.fingerprints.fingerprint_rows", 1)
