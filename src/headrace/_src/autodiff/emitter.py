"""What a gradient rule builds with, so that `prims/` need import nothing above it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.autodiff import cotangents
from headrace._src.core import shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.shapes import Shape
from headrace._src.ir.primitive import AnyPrimitive
from headrace._src.prims.markers import StopGradient
from headrace._src.prims.reductions import Reduce, SumTo
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Tensor
from headrace._src.tensor.conversion import cast, convert


class Emitter:
    """`emit(primitive, *operands, **attrs)` applies a primitive. Tensors have their operators.

    A dimension is a Python int or an int64 scalar, as in `tensor.shaping`.
    """

    dims = staticmethod(shaping.dims_of)
    product = staticmethod(shaping.product)
    reshape = staticmethod(shaping.reshape)
    broadcast = staticmethod(shaping.broadcast)
    transpose = staticmethod(shaping.transpose)
    concat = staticmethod(shaping.concat)
    block = staticmethod(shaping.block)
    with_block = staticmethod(shaping.with_block)
    iota = staticmethod(shaping.iota)
    zeros = staticmethod(shaping.zeros)
    cast = staticmethod(cast)
    # Cotangents that are mostly zero.
    only_block = cotangents.SliceCotangent
    only_rows = cotangents.GatherCotangent

    def __call__(self, primitive: AnyPrimitive, *operands: Tensor, **attrs: Any) -> Any:
        return bind(primitive, *operands, **attrs)

    def constant(self, value: Any, dtype: DType) -> Tensor:
        return convert(value, dtype)

    def zeros_like(self, x: Tensor) -> Tensor:
        return cotangents.filled_like(x, 0)

    def reshape_like(self, x: Tensor, like: Tensor) -> Tensor:
        if like._value.shape is None:
            return _on_host(self.reshape_like, x, like)
        return shaping.reshape(x, shaping.dims_of(like))

    def sum_to(
        self, x: Tensor, like: Tensor, against: Sequence[Shape | None] | None = None
    ) -> Tensor:
        """Undoes the broadcast of `like` to the shape of `x`.

        Given the shapes that it was broadcast `against`, fewer axes are left to check at run time.
        """
        have, want = x._value.shape, like._value.shape
        if against is not None and all(shape == () for shape in against):
            return x
        if have is None or want is None:
            return _on_host(self.sum_to, x, like)
        if have == want and None not in want:
            return x
        extra = len(have) - len(want)
        ones = [axis for axis, dim in enumerate(want, extra) if dim == 1 and have[axis] != 1]
        if extra or ones:
            dims = shaping.dims_of(x)
            x = bind(Reduce, x, axes=(*range(extra), *ones), kind="sum")
            if ones:
                kept = [1 if axis in ones else dim for axis, dim in enumerate(dims)]
                x = shaping.reshape(x, kept[extra:])
        if any(dim is None and _may_stretch(axis, against) for axis, dim in _from_end(want)):
            shape, sizes = shaping.split_dims(shaping.dims_of(like))
            return bind(SumTo, x, *sizes, shape=shape)
        return shaping.as_shape(x, shapes.merge(x._value.shape, want))


def _from_end(shape: Shape) -> Any:
    return enumerate(shape, -len(shape))


def _may_stretch(axis: int, against: Sequence[Shape | None] | None) -> bool:
    return against is None or any(
        shape is None or (len(shape) >= -axis and shape[axis] != 1) for shape in against
    )


def _on_host(function: Callable[[Tensor, Tensor], Tensor], x: Tensor, like: Tensor) -> Tensor:
    """Runs `function` eagerly, when the program gets here and the ranks are known."""
    from headrace._src.autodiff.callbacks import call_python  # It needs a tape, which needs this.

    operands = [x, bind(StopGradient, like)]
    return call_python(lambda x, like: [function(x, like)], operands, [like._type])[0]
