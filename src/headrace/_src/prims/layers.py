"""Float32 products with packed weights, or a bias and a ReLU fused in. Only passes make these."""

from __future__ import annotations

from typing import Any

from headrace._src.ir.nodes import Effect, Op
from headrace._src.ir.primitive import Primitive, primitive, type_of
from headrace._src.ir.types import TensorType
from headrace._src.prims import convolution, dims
from headrace._src.prims.interfaces import Array, Lowering
from headrace._src.runtime.tiles import WIDEST_PANEL


@primitive
class PackWeights(Primitive):
    """A static matrix in the order in which the CPU's tiles read it."""

    def result_type(self, matrix: TensorType, *, transposed: bool) -> TensorType:
        inner, columns = matrix.dims[::-1] if transposed else matrix.dims
        assert inner is not None and columns is not None
        return matrix.with_shape([inner * -(-columns // WIDEST_PANEL) * WIDEST_PANEL])

    def lower(self, k: Lowering, matrix: Array, *, transposed: bool) -> Array:
        from headrace._src.runtime import products32

        inner, columns = matrix.dims[::-1] if transposed else matrix.dims
        packed, strides = (
            k.allocate(k.op.results[0].shape),
            (1, inner) if transposed else (columns, 1),
        )
        k.spend(packed.size)
        k.call(products32.pack_whole, packed.data, k.dense(matrix).data, inner, columns, *strides)
        return packed


class _Layer(Primitive):
    def effects_of(self, op: Op) -> Effect:
        return dims.raises_unless_static(op)


@primitive
class DenseLayer(_Layer):
    """`x @ weights`, plus a bias if there is one. `layout` is "plain", "transposed" or "packed"."""

    def result_type(
        self, x: TensorType, *others: TensorType, shape: tuple[int, int], **options: Any
    ) -> TensorType:
        return x.with_shape([*x.dims[:-1], shape[1]])

    def lower(
        self,
        k: Lowering,
        x: Array,
        weights: Array,
        *bias: Array,
        shape: tuple[int, int],
        layout: str,
        rectifies: bool,
    ) -> Array:
        dims.require_equal(k, x.dims[-1], shape[0], "Matrix size-incompatible")
        options: dict[str, Any] = {"is_packed": layout == "packed", "rectifies": rectifies}
        options["bias"] = k.dense(bias[0]).data if bias else 0
        extent = [*x.dims[:-1], shape[1]]
        return k.multiply_by_tiles(
            x, weights, extent, shape[0], False, layout == "transposed", options
        )


@primitive
class ConvolutionLayer(_Layer):
    """A convolution that is not depthwise, plus a bias."""

    def result_type(
        self,
        x: TensorType,
        filters: TensorType,
        bias: TensorType,
        *,
        rectifies: bool,
        **geometry: Any,
    ) -> TensorType:
        result: TensorType = type_of(convolution.Convolution, x, filters, **geometry)
        return result

    def lower(
        self,
        k: Lowering,
        x: Array,
        filters: Array,
        bias: Array,
        *,
        rectifies: bool,
        **geometry: Any,
    ) -> Array:
        return convolution.convolve(
            k, x, filters, finish=(k.dense(bias).data, rectifies), **geometry
        )
