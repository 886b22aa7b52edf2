"""The sparse gradient of a gather."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.shapes import TensorShape
from headrace._src.core.specs import MakeTensor, TypeSpec
from headrace._src.core.trees import Composite
from headrace._src.ir.types import TensorType
from headrace._src.prims.indexing import Scatter
from headrace._src.tensor import shaping
from headrace._src.tensor.binding import bind
from headrace._src.tensor.box import Operand, Tensor, TensorLike
from headrace._src.tensor.conversion import convert, is_typed, static_value


class IndexedSlices(Operand, Composite):
    """A tensor of zeros to whose row `indices[i]` has been added `values[i]`, for each `i`.

    Any op takes it as that dense tensor, provided that it has a `dense_shape`.
    """

    _index_parts = (1, 2)
    _has_own_dtype = True  # Values from Python or NumPy take that of the Variable they update.

    def __init__(
        self, values: TensorLike, indices: TensorLike, dense_shape: TensorLike = None
    ) -> None:
        self.values = convert(values)
        self._has_own_dtype = is_typed(values)
        self.indices = convert(indices, hint=None if hasattr(indices, "dtype") else dtypes.int32)
        self.dense_shape = None if dense_shape is None else convert(dense_shape)
        self._rows = self._known_rows()

    def _known_rows(self) -> int | None:
        known = None if self.dense_shape is None else static_value(self.dense_shape)
        return None if known is None else int(known[0])

    def _decompose(self) -> tuple[Hashable, tuple[Any, ...]]:
        return self._rows, (self.values, self.indices, self.dense_shape)

    @classmethod
    def _compose(cls, static: Any, parts: tuple[Any, ...]) -> IndexedSlices:
        slices = object.__new__(cls)
        slices.values, slices.indices, slices.dense_shape = parts
        slices._rows = static
        return slices

    @property
    def _type_spec(self) -> IndexedSlicesSpec:
        sized = None if self.dense_shape is None else self.dense_shape.dtype
        shape = [self._rows, *self.values.shape[1:]] if self.values.shape else None
        return IndexedSlicesSpec(shape, self.dtype, self.indices.dtype, sized, self.indices.shape)

    def with_values(self, values: Tensor) -> IndexedSlices:
        """The same rows with other values."""
        return self._compose(self._rows, (values, self.indices, self.dense_shape))

    @property
    def _type(self) -> TensorType:
        values, indices = self.values._type, self.indices._type
        if self.dense_shape is None or values.shape is None or indices.shape is None:
            return values.with_shape(None)
        return values.with_shape((self._rows, *values.dims[indices.rank :]))

    def _as_tensor(self) -> Tensor:
        if self.dense_shape is None:
            raise ValueError("An IndexedSlices needs a `dense_shape` to be used as a tensor.")
        rows = shaping.element_of(self.dense_shape, 0) if self._rows is None else self._rows
        row = shaping.dims_of(self.values)[shaping.rank_of(self.indices) :]
        zeros = shaping.zeros([rows, *row], self.values.dtype)
        return bind(Scatter, zeros, self.values, self.indices, axis=0, combine="sum")

    def __neg__(self) -> Any:
        return self.with_values(-self.values)

    def __repr__(self) -> str:
        shape = "" if self.dense_shape is None else f", dense_shape={self.dense_shape}"
        return f"IndexedSlices(indices={self.indices}, values={self.values}{shape})"


class IndexedSlicesSpec(TypeSpec):
    """Describes an IndexedSlices. Without a `dense_shape_dtype`, it has no `dense_shape`."""

    def __init__(
        self,
        shape: Any = None,
        dtype: Any = dtypes.float32,
        indices_dtype: Any = dtypes.int64,
        dense_shape_dtype: Any = None,
        indices_shape: Any = None,
    ) -> None:
        self._shape, self._indices_shape = (
            TensorShape(shape),
            TensorShape(indices_shape).with_rank(1),
        )
        self._dtypes = [x and dtypes.as_dtype(x) for x in (dtype, indices_dtype, dense_shape_dtype)]

    def _serialize(self) -> tuple[Any, ...]:
        return self._shape, *self._dtypes, self._indices_shape

    def _to_value(self, make_tensor: MakeTensor) -> IndexedSlices:
        (dtype, index_dtype, sized), count = self._dtypes, self._indices_shape[0]
        values = make_tensor(dtype, (count, *self._shape[1:]) if self._shape else None)
        indices = make_tensor(index_dtype, (count,))
        parts = values, indices, sized and make_tensor(sized, (self._shape.rank,))
        return IndexedSlices._compose(self._shape[0] if sized and self._shape else None, parts)

    def _conform(self, value: IndexedSlices) -> tuple[IndexedSlices, TypeSpec]:
        rows = self._shape[0] if self._shape and value.dense_shape is not None else None
        return value._compose(rows, value._decompose()[1]), self
