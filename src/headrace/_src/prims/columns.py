"""Several sums over the `leading` axes in one pass over memory. Only passes make these."""

from __future__ import annotations

from typing import Any

from headrace._src.ir.primitive import Primitive, primitive
from headrace._src.ir.types import TensorType
from headrace._src.prims import dims
from headrace._src.prims.interfaces import Array, Lowering


@primitive
class ColumnSums(Primitive):
    """The sum of each operand. They are float32, and have the same static columns."""

    multiple_results = reads_lazily = True

    def result_type(self, *terms: TensorType, leading: int) -> list[TensorType]:
        return [x.with_shape(x.dims[leading:]) for x in terms]

    def lower(self, k: Lowering, *terms: Array, leading: int) -> list[Array]:
        return k.sum_columns(terms, leading)


@primitive
class ColumnMoments(Primitive):
    """Of float32 columns: the sums, the means, what rounding took from the means, the sums of
    squared deviations, and the number of rows."""

    multiple_results = True

    def result_type(self, x: TensorType, *, leading: int) -> list[TensorType]:
        return [*[x.with_shape(x.dims[leading:])] * 4, x.with_shape(())]

    def lower(self, k: Lowering, x: Array, *, leading: int) -> list[Any]:
        from headrace._src.runtime import moments

        rows, columns = dims.product(x.dims[:leading]), x.dims[leading:]
        results = [k.allocate(columns) for _ in range(4)]
        k.spend(x.size)
        pointers = [array.data for array in (k.dense(x), *results)]
        k.require(k.call(moments.of_columns, k.context, *pointers, rows, dims.product(columns)))
        return [*results, k.scalar(k.code.value(rows))]
