"""Several formulas stored by one loop. Only passes make these."""

from __future__ import annotations

from headrace._src.ir.primitive import Primitive, primitive
from headrace._src.ir.types import TensorType
from headrace._src.prims.interfaces import Array, Lowering


@primitive
class Siblings(Primitive):
    """Each operand in a buffer of its own. They have one shape."""

    multiple_results = reads_lazily = True

    def result_type(self, *formulas: TensorType) -> list[TensorType]:
        return list(formulas)

    def lower(self, k: Lowering, *formulas: Array) -> list[Array]:
        return k.copied_together(formulas)
